"""firecode.h: Clause 74's FEC. A row of 264 bytes is a codeword, or 32 packed blocks."""
from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ._checks import Array, Integers, choice, like, rows, stream
from ._native import LAYOUTS, Counted, Struct, call, must

BYTES = 264
CLEAN, CORRECTED, UNCORRECTABLE = 0, 1, 2


class Decoded(NamedTuple):
    blocks: Array
    results: Array  # for each: "status", "corrected_bits", "position" and "burst"


def encode(blocks: Integers) -> Array:
    given = rows(blocks, "blocks", BYTES)
    codewords = like(given, BYTES)
    call("firecode_encode", codewords, given, given.size // BYTES)
    return codewords


def decode(codewords: Integers) -> Decoded:
    given = rows(codewords, "codewords", BYTES)
    decoded = Decoded(like(given, BYTES), np.zeros(given.shape[:-1], LAYOUTS["firecode_result"]))
    call("firecode_decode", decoded.results, decoded.blocks, given, decoded.results.size)
    return decoded


class Receiver(Counted):
    """Finds the codewords of a line that starts at any bit. `marking` is "all", "five" or "none"."""

    def __init__(self, marking: str = "all", lock_codewords: int = 4, loss_codewords: int = 8) -> None:
        config = Struct("firecode_config", marking=choice(marking, "marking", ("all", "five", "none")),
                        lock_codewords=lock_codewords, loss_codewords=loss_codewords)
        self._state = Struct("firecode_rx")
        must("firecode_rx_init", self._state, config)

    @property
    def locked(self) -> bool:
        return bool(call("firecode_rx_locked", self._state))

    def receive(self, line: Integers) -> Array:
        """A row of blocks for each codeword that ended in lock."""
        bits = stream(line, "line")
        blocks = np.zeros((bits.size // BYTES + 1, BYTES), np.uint8)
        return blocks[:call("firecode_rx_feed", self._state, blocks, bits, bits.size) // BYTES]
