"""cc.h: every congestion controller behind one kind of event and one kind of decision."""
from __future__ import annotations

import itertools
from typing import Any, NamedTuple, Sequence

import numpy as np

from ._checks import Array, Integers, choice, integers, number, stream
from ._native import LAYOUTS, Counted, Struct, call, must, terminated, text

EVENTS = ("send", "ack", "notify", "trim", "loss", "timeout", "timer")
NO_WINDOW = NEVER_NS = 2**64 - 1


class Decision(NamedTuple):
    rate_bps: int
    window_bytes: int  # or NO_WINDOW
    deadline_ns: int  # when to pass "timer", or NEVER_NS


class Hop(NamedTuple):
    """What one switch stamps on a packet, for HPCC."""

    time_ns: int
    tx_bytes: int
    queue_bytes: int
    line_mbps: int


def _spelt(value: str | float) -> str:
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-")
    return str(int(value) if isinstance(value, bool) else value)


def _decision(found: Struct) -> Decision:
    return Decision(found["rate_bps"], found["window_bytes"], found["deadline_ns"])


def _telemetry(hops: Sequence[Sequence[int]]) -> Struct:
    telemetry = Struct("hpcc_telemetry")
    stamps = integers(hops, "telemetry", np.uint32)
    room = telemetry["hops"].view(LAYOUTS["hpcc_hop"])
    if stamps.shape[1:] != (4,) or len(stamps) > len(room):
        raise ValueError(f"telemetry must be up to {len(room)} hops of four numbers each")
    for field, column in zip(Hop._fields, stamps.T):
        room[field][:len(stamps)] = column
    return telemetry.update(hop_count=len(stamps))


class Controller(Counted):
    """One flow, under "dcqcn", "timely:paper" and so on. A parameter is a number, or text such as "60G"."""

    def __init__(self, name: str, line_bps: int, base_rtt_ns: int, mtu_bytes: int = 1024,
                 **parameters: str | float) -> None:
        self._config, self._state = Struct("cc_config"), Struct("cc")
        path = Struct("cc_path", line_bps=line_bps, base_rtt_ns=base_rtt_ns, mtu_bytes=mtu_bytes)
        must("cc_config_init", self._config, terminated(name), path, about=repr(name))
        for key, value in parameters.items():
            must("cc_config_set", self._config, terminated(key), terminated(_spelt(value)), about=f"{key}={value!r}")
        if call("cc_init", self._state, self._config):
            raise ValueError(text(call("cc_config_cause", self._config)))

    @property
    def parameters(self) -> dict[str, str]:
        """Every parameter, as text that sets it to the same bits."""
        values, room = {}, np.zeros(1024, np.uint8)
        for address in itertools.takewhile(bool, (call("cc_parameter_at", self._config, i) for i in itertools.count())):
            name = Struct.copied("cc_parameter", address)["name"]
            must("cc_config_get", self._config, room, room.size, name)
            values[text(name)] = text(room.ctypes.data)
        return values

    @property
    def decision(self) -> Decision:
        return _decision(Struct.returned("cc_decision", "cc_last_decision", self._state, self._config))

    def on_event(self, now_ns: int, kind: str, telemetry: Sequence[Sequence[int]] = (), **fields: int) -> Decision:
        """`kind` is one of EVENTS. The fields are bytes, in_flight_bytes, rtt_ns, endpoint_ns, hops, marked and
        app_limited."""
        stamps = _telemetry(telemetry) if len(telemetry) else None
        event = Struct("cc_event", kind=choice(kind, "kind", EVENTS), **fields)
        event.update(telemetry=stamps.memory.ctypes.data if stamps else 0)
        now_ns = number(now_ns, "now_ns", 0, 2**63 - 1)
        return _decision(Struct.returned("cc_decision", "cc_on_event", self._state, self._config, now_ns, event))

    def on_events(self, times_ns: Integers, kinds: str | Sequence[str], **fields: int | Integers) -> Array:
        """A whole trace, without telemetry. A kind or a field is one value for all events, or one for each.

        Gives the decision after each event, with the columns "rate_bps", "window_bytes" and "deadline_ns".
        """
        times = stream(times_ns, "times_ns", np.uint64, 2**63 - 1)
        events = np.zeros(times.size, LAYOUTS["cc_event"])
        names = [kinds] if isinstance(kinds, str) else kinds
        codes = {name: choice(name, "a kind", EVENTS) for name in set(names)}
        columns: dict[str, Any] = {**fields, "kind": [codes[name] for name in names]}
        for name, values in columns.items():
            if name == "telemetry" or name not in (events.dtype.names or ()):
                raise ValueError(f"an event has no field {name!r}")
            is_flag = events[name].dtype == bool
            column = stream(values if np.ndim(values) else [values], name, np.uint8 if is_flag else events[name].dtype,
                            1 if is_flag else None)
            if column.size not in (1, times.size):
                raise ValueError(f"there are {times.size} times and {column.size} of {name}")
            events[name] = column
        decisions = np.zeros(times.size, LAYOUTS["cc_decision"])
        call("cc_on_events", decisions, self._state, self._config, times, events, times.size)
        return decisions
