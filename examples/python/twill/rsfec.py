"""rsfec.h. Every call takes one row or a table of rows, and gives the same."""
from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ._checks import Array, Integers, choice, like, rows
from ._native import LAYOUTS, Struct, call, must

CLEAN, CORRECTED, UNCORRECTABLE = 0, 1, 2


class Decoded(NamedTuple):
    """An uncorrectable codeword is given as received."""

    codewords: Array
    results: Array  # for each: "status", "corrected_symbols", "corrected_bits", "positions" and "flips"


class Code:
    """RS(544,514), RS(528,514), RS(272,258) or RS(271,257), named by its length."""

    def __init__(self, n: int = 544) -> None:
        self._tables = Struct("rsfec")
        must("rsfec_init", self._tables, choice(n, "n", (544, 528, 272, 271)))
        self.n: int = self._tables["codeword_symbols"]
        self.k: int = self._tables["message_symbols"]
        self.t: int = self._tables["correctable_symbols"]
        self.codeword_bytes: int = self._tables["codeword_bytes"]

    def encode(self, messages: Integers) -> Array:
        """Rows of k symbols, first sent first, to rows of n."""
        given = rows(messages, "messages", self.k, np.uint16, 1023)
        codewords = like(given, self.n, np.uint16)
        codewords[..., :self.k] = given
        return self.unpack(self.encode_packed(self.pack(codewords)))

    def decode(self, codewords: Integers) -> Decoded:
        """Rows of n symbols."""
        packed, results = self._correct(self.pack(codewords))
        return Decoded(self.unpack(packed), results)

    def encode_packed(self, codewords: Integers) -> Array:
        """Rows of codeword_bytes, with their messages in place. Gives a copy with the parity."""
        out = rows(codewords, "codewords", self.codeword_bytes).copy()
        call("rsfec_encode", self._tables, out, out.size // self.codeword_bytes)
        return out

    def decode_packed(self, codewords: Integers, in_place: bool = False) -> Decoded:
        """Rows of codeword_bytes: the fastest form. `in_place` needs a contiguous, writable array of uint8."""
        given = rows(codewords, "codewords", self.codeword_bytes)
        is_callers = isinstance(codewords, np.ndarray) and (np.may_share_memory(given, codewords) or not given.size)
        if in_place and not (is_callers and given.flags.writeable):
            raise ValueError("in_place needs a contiguous, writable numpy array of uint8")
        return self._correct(given if in_place else given.copy())

    def pack(self, codewords: Integers) -> Array:
        """Rows of n symbols to rows of codeword_bytes."""
        symbols = rows(codewords, "codewords", self.n, np.uint16, 1023)
        packed = like(symbols, self.codeword_bytes)
        call("rsfec_pack_rows", packed, symbols, symbols.size // self.n, self.n)
        return packed

    def unpack(self, codewords: Integers) -> Array:
        packed = rows(codewords, "codewords", self.codeword_bytes)
        symbols = like(packed, self.n, np.uint16)
        call("rsfec_unpack_rows", symbols, packed, symbols.size // self.n, self.n)
        return symbols

    def _correct(self, packed: Array) -> Decoded:
        results = np.zeros(packed.shape[:-1], LAYOUTS["rsfec_result"])
        call("rsfec_decode", self._tables, results, packed, results.size)
        return Decoded(packed, results)
