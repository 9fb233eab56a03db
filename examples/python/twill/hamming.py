"""hamming.h: the inner (128,120) code. A message is a row of 15 bytes, a codeword of 16, or of 64 PAM4 samples."""
from __future__ import annotations

from typing import NamedTuple

import numpy as np

from . import pam4
from ._checks import Array, Integers, like, rows
from ._native import LAYOUTS, Struct, call, must

CLEAN, CORRECTED, UNCORRECTABLE = 0, 1, 2


class Decoded(NamedTuple):
    messages: Array
    results: Array  # for each: "status", "corrected_symbols" and "positions", which has a bit for each symbol


class Code:
    """Decodes samples that were sent at these levels. With `chase_symbols` at 0 the decoding is hard."""

    def __init__(self, levels: Integers = pam4.LEVELS, chase_symbols: int = 6) -> None:
        self._tables = Struct("hamming")
        config = Struct("hamming_config", thresholds=pam4.thresholds_between(levels), chase_symbols=chase_symbols)
        must("hamming_init", self._tables, config)

    def encode(self, messages: Integers) -> Array:
        given = rows(messages, "messages", 15)
        codewords = like(given, 16)
        call("hamming_encode", self._tables, codewords, given, given.size // 15)
        return codewords

    def decode(self, samples: Integers) -> Decoded:
        given = rows(samples, "samples", 64, np.int8)
        decoded = Decoded(like(given, 15), np.zeros(given.shape[:-1], LAYOUTS["hamming_result"]))
        call("hamming_decode", self._tables, decoded.results, decoded.messages, given, decoded.results.size)
        return decoded


class Interleaver:
    """The convolutional interleaver, or its inverse. The two together delay by 2 * depth messages."""

    def __init__(self, depth: int = 192, inverse: bool = False) -> None:
        config = Struct("hamming_interleaver_config", depth=depth, inverse=inverse)
        self._lines = np.zeros(call("hamming_interleaver_size", config), np.uint8)
        self._state = Struct("hamming_interleaver")
        must("hamming_interleaver_init", self._state, self._lines, self._lines.size, config)

    def interleave(self, messages: Integers) -> Array:
        given = rows(messages, "messages", 15)
        out = like(given, 15)
        call("hamming_interleave", self._state, out, given, given.size // 15)
        return out
