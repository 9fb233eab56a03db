"""The Python side of python.c. A request is a line of two numbers, calls and bytes, and then so many new bytes."""
import sys

import numpy as np

import twill

code = twill.rsfec.Code(544)
for request in sys.stdin.buffer:
    calls, new_bytes = map(int, request.split())
    if new_bytes:
        received = np.frombuffer(sys.stdin.buffer.read(new_bytes), np.uint8).reshape(-1, code.codeword_bytes)
    for _ in range(calls):
        results = code.decode_packed(received).results
    print(results["corrected_symbols"].sum(), flush=True)
