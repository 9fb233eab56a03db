"""A plain model of max-min sharing on a star of 1000 bytes a microsecond. Fails if a --flows file disagrees with it."""
import csv
import sys


def rates_of(flows):
    rates, spare = {}, {link: 1000.0 for flow in flows.values() for link in flow["links"]}
    while len(rates) < len(flows):
        users = {link: [i for i in flows if i not in rates and link in flows[i]["links"]] for link in spare}
        level, full = min((spare[link] / len(users[link]), link) for link in spare if users[link])
        for i in users[full]:
            rates[i] = level
            for link in flows[i]["links"]:
                spare[link] -= level
    return rates


rows = sorted(csv.DictReader(open(sys.argv[1])), key=lambda row: float(row["start_us"]))
starts = [float(row["start_us"]) for row in rows] + [float("inf")]
now, started, running, most = 0.0, 0, {}, 0
while started < len(rows) or running:
    rates = rates_of(running)
    step = min([starts[started] - now] + [running[i]["left"] / rates[i] for i in running])
    now += step
    for i in list(running):
        running[i]["left"] -= step * rates[i]
        if running[i]["left"] < 1e-6:
            del running[i]
            got = float(rows[i]["fct_us"]) - 1.003  # a packet's time in the switch, and the ACK's
            assert abs(got - (now - starts[i])) < 0.05, (rows[i], now - starts[i])
    if starts[started] <= now + 1e-9:
        row = rows[started]
        size = int(row["bytes"])
        running[started] = {"left": size + -(-size // 1000), "links": ("from " + row["src"], "to " + row["dst"])}
        started += 1
    most = max(most, len(running))
assert most >= 10, "the flows hardly met"
