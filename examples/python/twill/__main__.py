"""A short tour: a frame through a noisy 400G link, and Reed-Solomon on a numpy array."""
import numpy as np

import twill

tx = twill.pcs.Transmitter("400G", lanes=4, marker_period_steps=4)
rx = twill.pcs.Receiver("400G", lanes=4, marker_period_steps=4)
cable = twill.pcs.Channel(4, source_lane=[2, 0, 3, 1], delay_bits=[0, 40, 13, 300], bit_errors_ppb=300_000)
lanes = np.hstack([tx.idle(12), tx.send([b"woven from small parts"]), tx.idle(500)])
for frame in rx.receive(cable.carry(lanes)):
    print(f"400G on 4 crossed lanes: a {frame.status} frame, {frame.data!r}")
print("codewords by corrected symbols:", rx.counters["symbol_error_histogram"][:8])
prediction = twill.fecstats.predict(rx.counters["symbol_error_histogram"], interleave=2)
print(f"frames lost: {prediction.optimistic_frame_loss_ratio:.0e} to {prediction.frame_loss_ratio:.0e}")

code = twill.rsfec.Code(544)
sent = code.encode(np.random.default_rng(1).integers(0, 1024, (18, code.k)))
decoded = code.decode(sent ^ np.tri(18, code.n, -1, np.uint16))  # row i has i wrong symbols
print("RS(544,514) with 0 to 17 errors mends:", (decoded.codewords == sent).all(axis=1).sum(), "of 18")
