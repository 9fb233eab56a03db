"""The module `twill` against the outside vectors, and against bad input. python.sh runs this."""
import unittest
from pathlib import Path

import numpy as np

import twill
from twill import cc, code8b10b, code64b66b, code256b257b, fecstats, firecode, hamming, pam4, pcs, prbs, rates, rsfec

DATA = Path(__file__).parents[1] / "data"
RANDOM = np.random.default_rng(1)
same = np.testing.assert_array_equal


def lines(path):
    return [line.split() for line in (DATA / path).read_text().splitlines() if line and line[0] != "#"]


def packed(digits):
    return np.packbits([int(digit) for digit in digits], bitorder="little")


def random_bytes(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def block_vectors():
    rows = lines("phy/64b66b_all_block_types.txt")
    txc, txd, payloads, scrambled = ([int(row[i], 16) for row in rows] for i in (0, 1, 3, 4))
    return txc, txd, [int(row[2][::-1], 2) for row in rows], payloads, scrambled


class LineCodes(unittest.TestCase):
    def test_8b10b(self):
        for _, byte, k, before, _, group, after in lines("phy/8b10b_codes.txt"):
            encoder, decoder = code8b10b.Encoder(before == "+"), code8b10b.Decoder(before == "+")
            same(encoder.encode([int(byte, 16)], [int(k)]), [int(group, 16)])
            same(decoder.decode([int(group, 16)]), [[int(byte, 16)], [int(k)]])
            self.assertEqual((encoder.positive, decoder.positive), (after == "+",) * 2)
        groups = code8b10b.Encoder().encode(b"\xbcwoven!!", [1] + [0] * 7)
        late = packed("101" + "".join(f"{group:010b}"[::-1] for group in groups))
        same(code8b10b.pack(groups), packed("".join(f"{group:010b}"[::-1] for group in groups)))
        same(code8b10b.unpack(late, 3), groups)
        aligner = code8b10b.Aligner()
        same(aligner.align(late), groups)
        self.assertTrue(aligner.aligned and aligner.counters["commas"] == 1)

    def test_64b66b_blocks(self):
        txc, txd, headers, payloads, scrambled = block_vectors()
        blocks = code64b66b.Encoder().encode(txc, txd)
        self.assertEqual((blocks.headers.tolist(), blocks.payloads.tolist()), (headers, payloads))
        self.assertEqual(code64b66b.Scrambler().scramble(payloads).tolist(), scrambled)
        words = code64b66b.Decoder().decode(headers, payloads)
        self.assertEqual((words.controls.tolist()[1:], words.data.tolist()[1:]), (txc[:-1], txd[:-1]))
        wire = "".join(f"{word << 2 | header:066b}"[::-1] for header, word in zip(headers, scrambled))
        same(code64b66b.pack(headers, scrambled), packed(wire))
        same(code64b66b.Transmitter().send(headers, payloads), packed(wire)[:-1])
        self.assertEqual(code64b66b.unpack(packed(wire), 66).payloads.tolist(), scrambled[1:])
        receiver = code64b66b.Receiver()
        self.assertEqual(receiver.receive(packed(wire)).payloads.tolist()[100:], payloads[100:])
        self.assertTrue(receiver.locked and not receiver.high_ber)

    def test_a_scrambler_joins_a_running_phy(self):
        _, _, headers, payloads, scrambled = block_vectors()
        scrambler = code64b66b.Scrambler.after(scrambled[99])
        seed = scrambler.state
        self.assertEqual(scrambler.scramble(payloads[100:]).tolist(), scrambled[100:])
        self.assertEqual(code64b66b.Scrambler(seed).descramble(scrambled[100:]).tolist(), payloads[100:])
        line = code64b66b.Transmitter(scrambler_seed=seed).send(headers[100:108], payloads[100:108])
        self.assertEqual(code64b66b.unpack(line).payloads.tolist(), scrambled[100:108])
        plain, wanted = (np.array(words[100:], "<u8").tobytes() for words in (payloads, scrambled))
        self.assertEqual(code64b66b.Scrambler(seed).scramble_bits(plain).tobytes(), wanted)
        self.assertEqual(code64b66b.Scrambler(seed).descramble_bits(wanted, 72).tobytes(), plain[:9])

    def test_frames(self):
        frames = [random_bytes(size).tobytes() for size in (0, 1, 7, 8, 64, 1518)]
        for gap_bytes in (1, 12, 500):
            blocks = code64b66b.Framer("40G", gap_bytes=gap_bytes).frame(frames)
            deframer = code64b66b.Deframer("40G", max_frame_bytes=100)
            found = deframer.deframe(*blocks) + deframer.deframe(*code64b66b.idle(1))
            self.assertEqual(found, [(frame, "good") for frame in frames[:-1]] + [(frames[-1][:100], "too long")])
        self.assertEqual(blocks.payloads[0], 0xD555555555555578)
        ack = [0x563412015C]
        same(code64b66b.Encoder("40G", ctlos=True).encode([1], ack).payloads, [0x563412014B])
        same(code64b66b.Decoder("40G", ctlos=True).decode([1, 1], [0x563412014B, 0x1E]).data[1:], ack)

    def test_256b257b(self):
        _, _, headers, payloads, scrambled = (column[:408] for column in block_vectors())
        data = RANDOM.integers(0, 2**63, 4).tolist()
        same(code256b257b.encode([2] * 4, data), packed("1" + "".join(f"{word:064b}"[::-1] for word in data)))
        self.assertEqual(code256b257b.decode(code256b257b.encode(headers, payloads)).payloads.tolist(), payloads)
        groups = code256b257b.encode(headers, scrambled, clause=91)
        back = code256b257b.decode(groups, clause=91, first_bit=257, previous=scrambled[3])
        self.assertEqual((back.headers.tolist(), back.payloads.tolist()), (headers[4:], scrambled[4:]))


class Fec(unittest.TestCase):
    def test_reed_solomon(self):
        for n, k in ((544, 514), (528, 514), (272, 258), (271, 257)):
            code, rows = rsfec.Code(n), lines(f"phy/rs_{n}_{k}.txt")
            codewords = np.array([[int(symbol, 16) for symbol in row[3:]] for row in rows if row[0] == "cw"])
            same(code.encode(codewords[:, :k]), codewords)
            same(code.encode(codewords[0, :k].tolist()), codewords[0])
            for _, index, count, *errors in (row for row in rows if row[0] == "err"):
                damaged = codewords[int(index)].copy()
                for position, flips in (error.split(":") for error in errors):
                    damaged[int(position)] ^= int(flips, 16)
                mended, result = code.decode(damaged)
                same(mended, damaged if count == "fail" else codewords[int(index)])
                self.assertEqual(result["corrected_symbols"], 0 if count == "fail" else int(count))
                self.assertEqual(result["status"] == rsfec.UNCORRECTABLE, count == "fail")

    def test_only_in_place_writes_its_input(self):
        code = rsfec.Code()
        sent = code.encode_packed(random_bytes(3, 680))
        damaged = sent.copy()
        damaged[1, 5] ^= 0x81
        decoded = code.decode_packed(damaged)
        same(decoded.codewords, sent)
        self.assertEqual((decoded.results["positions"][1, 0], decoded.results["flips"][1, 0]), (4, 0x81))
        self.assertNotEqual(damaged[1, 5], sent[1, 5])
        for unfit in (damaged.tobytes(), damaged[::2], damaged.astype(int), np.frombuffer(damaged.tobytes(), "u1")):
            self.assertRaises(ValueError, code.decode_packed, unfit, in_place=True)
        code.decode_packed(damaged.reshape(-1), in_place=True)
        same(damaged, sent)

    def test_fire_code(self):
        blocks = code64b66b.pack(*(column[:32 * 12] for column in block_vectors()[2:4])).reshape(12, 264)
        line = firecode.encode(blocks)
        line[7, 7:9] ^= np.array([0xA0, 0x81], np.uint8)
        decoded = firecode.decode(line)
        same(decoded.blocks, blocks)
        self.assertEqual(decoded.results[7].tolist(), (firecode.CORRECTED, 4, 61, 0x40D))
        receiver = firecode.Receiver(lock_codewords=1)
        same(receiver.receive(line), blocks)
        self.assertTrue(receiver.locked and receiver.counters["corrected_bits"] == 4)

    def test_hamming(self):
        rows = lines("phy/inner_128_120.txt")
        messages, codewords = (np.array([packed("".join(row[:n])) for row in rows]) for n in (1, 2))
        same(hamming.Code().encode(messages), codewords)
        samples = pam4.modulate(codewords).reshape(-1, 64)
        for symbol in (3, 40):  # two symbols slip just past a threshold
            samples[:, symbol] -= np.sign(samples[:, symbol]) * 18
        decoded = hamming.Code().decode(samples)
        same(decoded.messages, messages)
        same(decoded.results["positions"], 1 << 3 | 1 << 40)
        same(hamming.Code(chase_symbols=0).decode(samples).results["status"], hamming.UNCORRECTABLE)
        mixed = hamming.Interleaver(2).interleave(messages)
        same(mixed[4:], np.hstack([messages[:-4, :5], messages[2:-2, 5:10], messages[4:, 10:]]))
        same(hamming.Interleaver(2, inverse=True).interleave(mixed)[4:], messages[:-4])

    def test_histograms(self):
        for row in lines("phy/flr_histograms.txt")[:2]:
            prediction = fecstats.predict([int(count) for count in row[2:18]])
            self.assertAlmostEqual(prediction.frame_loss_ratio / float(row[18]), 1, 3)
            self.assertAlmostEqual(prediction.r_squared, float(row[19]), 4)
            self.assertLess(prediction.optimistic_frame_loss_ratio, prediction.frame_loss_ratio)
        self.assertRaises(ValueError, fecstats.predict, [10**9, 500] + [0] * 14)


class Signals(unittest.TestCase):
    def test_pam4(self):
        (_, plain), (_, coded) = lines("phy/pam4_precode.txt")[:2]
        same(pam4.Precoder().precode(list(map(int, plain))), list(map(int, coded)))
        same(pam4.Precoder().unprecode(list(map(int, coded))), list(map(int, plain)))
        gray = packed("00011110")
        same(pam4.encode(gray), [0, 1, 2, 3])
        same(pam4.decode([0, 1, 2, 3]), gray)
        same(pam4.slice_samples([-33, -32, 31, 32]), gray)
        self.assertEqual(pam4.mean_levels([-30, -8, 10, 30, -30, -9, 10, 30], [gray[0]] * 2), [-30, -8.5, 10, 30])
        self.assertAlmostEqual(pam4.rlm([-0.3, -0.09, 0.1, 0.3]), 0.9, 5)

    def test_patterns(self):
        for name, _, digits in lines("phy/prbs_binary.txt"):
            order = int(name[4:])
            same(prbs.Generator(order, inverted=False).generate(64), packed(digits))
            generator = prbs.Generator(order, inverted=False)
            generator.jump(80)
            same(prbs.Generator(order, generator.seed, inverted=False).generate(54), packed(digits[80:]))
        line, checker = prbs.Generator().generate(1000), prbs.Checker()
        line[500] ^= 5
        checker.check(line)
        self.assertTrue(checker.locked and checker.counters["bit_errors"] == 2)
        ssprq, pattern = "".join(row[0] for row in lines("phy/ssprq.txt")), prbs.Pattern("ssprq")
        pattern.jump(9)
        same(pattern.generate(pattern.period_symbols - 9), list(map(int, ssprq[9:])))

    def test_rates(self):
        link = rates.Link("EDR")
        self.assertEqual((link.name, link.lane_bps, link.coding), ("4xEDR", 25781250000, "64b/66b"))
        self.assertEqual((link.time_ps(64), link.bytes_within(5120)), (5120, 64))
        self.assertEqual(rates.Link.from_verbs(64, 2).data_bps, 200 * 10**9)


class Pcs(unittest.TestCase):
    def test_markers(self):
        for rate, lane, *octets in lines("phy/alignment_markers.txt"):
            self.assertEqual(pcs.marker(rate.replace("1.6T", "1600G"), int(lane))[:len(octets)].hex(), "".join(octets))

    def test_every_rate_carries_frames_over_a_bad_cable(self):
        frames = [random_bytes(size).tobytes() for size in (64, 3000, 65)]
        for rate in pcs.RATES:
            tx, rx = (end(rate, marker_period_steps=8) for end in (pcs.Transmitter, pcs.Receiver))
            cable = pcs.Channel(tx.lanes, source_lane=range(tx.lanes)[::-1], delay_bits=[9])
            lanes = cable.carry(np.hstack([tx.idle(400), tx.send(frames), tx.idle(8)]))
            found = rx.receive(lanes[:, :1001]) + rx.receive(lanes[:, 1001:])
            self.assertEqual(found, [(frame, "good") for frame in frames], rate)
            self.assertTrue(rx.link_up and rx.counters["good_frames"] == 3)
            cable.slip(0, -1)
            rx.receive(cable.carry(tx.idle(200)))
            self.assertTrue(rx.counters["errored_blocks"] + rx.counters["losses"] + rx.counters["local_faults"], rate)

    def test_stages_and_blocks(self):
        tx, rx = (end("400G", 4, marker_period_steps=4, scrambler_seed=77) for end in (pcs.Transmitter, pcs.Receiver))
        rx.receive(tx.idle(13))
        blocks = code64b66b.Framer("40G").frame([random_bytes(1500)])
        tx.inject(1, 3, 0x2A5)
        lanes = tx.send_blocks(*blocks)
        stages = tx.stages
        same(stages.blocks.payloads, blocks.payloads[:160])
        same(stages.transcoded[0], code256b257b.encode(*stages.blocks))
        self.assertEqual(rsfec.Code().decode_packed(stages.codewords).results["flips"][:, 0].tolist(), [0, 0x2A5])
        self.assertRaises(ValueError, tx.send, [b"out of turn"])
        received = rx.receive_blocks(np.hstack([lanes, tx.idle(4)]))
        self.assertIn(blocks.payloads.tobytes(), received.payloads.tobytes())
        self.assertEqual(rx.counters["symbol_error_histogram"][1], 1)


class Controllers(unittest.TestCase):
    def test_dcqcn_halves_its_rate_at_the_first_cnp(self):
        flow = cc.Controller("dcqcn:paper", 100 * 10**9, 4000)
        self.assertEqual(flow.decision[:2], (100 * 10**9, cc.NO_WINDOW))
        self.assertEqual(flow.on_event(9000, "notify").rate_bps, 50 * 10**9)
        flow = cc.Controller("dcqcn:paper", 100 * 10**9, 4000, min_bps=6e10, limit_window=True)
        self.assertEqual(flow.on_event(9000, "ack", bytes=1024, marked=True)[:2], (60 * 10**9, 30000))
        self.assertEqual((flow.counters["cuts"], flow.parameters["limit_window"]), (1, "1"))

    def test_a_trace_gives_what_its_events_do(self):
        times, rtts, marks = np.arange(200) * 90000, RANDOM.integers(4000, 900000, 200), RANDOM.random(200) < 0.2
        for name in ("dcqcn", "timely", "swift", "dctcp", "nscc", "ibcca"):
            one, whole = (cc.Controller(name, 100 * 10**9, 4000) for _ in range(2))
            wanted = [one.on_event(now, "ack", bytes=4096, rtt_ns=rtt, marked=mark)
                      for now, rtt, mark in zip(times, rtts, marks)]
            self.assertEqual(whole.on_events(times, "ack", bytes=4096, rtt_ns=rtts, marked=marks).tolist(), wanted)
            self.assertGreater(len({decision[:2] for decision in wanted}), 1, name)

    def test_hpcc_reads_telemetry(self):
        windows = []
        for queue_bytes in (0, 10**6):
            flow = cc.Controller("hpcc", 100 * 10**9, 4000)
            for i in range(1, 40):
                flow.on_event(1000 * i, "ack", [cc.Hop(1000 * i, 10000 * i, queue_bytes, 100000)], bytes=10000)
            windows.append(flow.decision.window_bytes)
        self.assertGreater(windows[0], 10 * windows[1])


class BadInput(unittest.TestCase):
    def test_each_is_a_value_error_that_says_why(self):
        rs, scrambler, tx = rsfec.Code(), code64b66b.Scrambler(), pcs.Transmitter("400G")
        flow = cc.Controller("swift", 10**11, 4000)
        for words, call in [
            ("0 to 1023, not 1024", lambda: rs.encode([1024] * 514)),
            ("0 to 1023, not -1", lambda: rs.decode(np.full(544, -1))),
            ("rows of 514", lambda: rs.encode([0] * 513)),
            ("rows of 680", lambda: rs.decode_packed(np.zeros((680, 2), np.uint8))),
            ("one of 544", lambda: rsfec.Code(255)),
            ("integers", lambda: scrambler.scramble([0.5])),
            ("integers", lambda: scrambler.scramble(np.zeros(3))),
            ("integers", lambda: scrambler.scramble("text")),
            ("integers", lambda: scrambler.scramble(7)),
            ("integers", lambda: scrambler.scramble(None)),
            ("integers", lambda: scrambler.scramble([[1, 2], [3]])),
            ("not 18446744073709551616", lambda: scrambler.scramble([1, 2**64])),
            ("bits must be from 0 to 8", lambda: scrambler.scramble_bits(b"a", 9)),
            ("seed", lambda: code64b66b.Scrambler(2**58)),
            ("58 bits", lambda: code64b66b.Transmitter(scrambler_seed=2**58)),
            ("no setting 'sed'", lambda: code64b66b.Transmitter(sed=1)),
            ("2 headers and 1 payloads", lambda: code64b66b.pack([1, 1], [0])),
            ("first_bit", lambda: code64b66b.unpack(b"ab", 17)),
            ("multiple of 4", lambda: code256b257b.encode([1], [0])),
            ("1 controls", lambda: code8b10b.Encoder().encode(b"ab", [1])),
            ("-128 to 127", lambda: pam4.slice_samples([200] * 4)),
            ("ascend", lambda: hamming.Code([3, 2, 1, 0])),
            ("depth", lambda: hamming.Interleaver(0)),
            ("16 bins", lambda: fecstats.predict([1, 2])),
            ("seed", lambda: prbs.Generator(7, 0x80)),
            ("byte_count", lambda: prbs.Generator().generate(-1)),
            ("'QXR'", lambda: rates.Link("QXR")),
            ("lanes", lambda: pcs.Transmitter("400G", 3)),
            ("length of lane_order", lambda: pcs.Transmitter("400G", lane_order=range(33))),
            ("16 rows", lambda: pcs.Receiver("400G").receive(np.zeros((4, 10), np.uint8))),
            ("symbol", lambda: tx.inject(0, 544, 1)),
            ("lane must be from 0 to 7", lambda: pcs.marker("200G", 8)),
            ("'reno'", lambda: cc.Controller("reno", 10**11, 4000)),
            ("min_bps='fast'", lambda: cc.Controller("dcqcn", 10**11, 4000, min_bps="fast")),
            ("rate", lambda: cc.Controller("dcqcn", 10**11, 4000, min_bps="200G")),
            ("no field 'telemetry'", lambda: flow.on_events([1], "ack", telemetry=8)),
            ("2 times and 3 of bytes", lambda: flow.on_events([1, 2], "ack", bytes=[1, 2, 3])),
            ("hops of four", lambda: flow.on_event(1, "ack", [(1, 2, 3)])),
        ]:
            with self.subTest(words), self.assertRaisesRegex(ValueError, words):
                call()
        self.assertEqual((scrambler.state, flow.counters["events"]), (code64b66b.ALL_ONES, 0))

    def test_any_layout_of_an_array_will_do(self):
        words = RANDOM.integers(0, 2**63, 16).astype(np.uint64)
        wanted = code64b66b.Scrambler().scramble(words)
        unaligned = np.frombuffer(b"x" + words.tobytes(), np.uint64, offset=1)
        for given in (words.astype(">u8"), words.repeat(2)[::2], unaligned, words.tolist(), memoryview(words)):
            same(code64b66b.Scrambler().scramble(given), wanted)
        self.assertEqual(twill.rsfec.Code().decode([]).codewords.shape, (0, 544))


unittest.main()
