"""256b257b.h. Clause 119 transcodes plain blocks, and Clause 91 scrambled ones."""
from __future__ import annotations

import numpy as np

from ._checks import Array, Integers, choice, number, stream, whole_units
from ._native import call
from .code64b66b import Blocks, _blocks, _room

_CLAUSES = (119, 91)


def encode(headers: Integers, payloads: Integers, clause: int = 119) -> Array:
    """Each four blocks become a group of 257 packed bits."""
    blocks = _blocks(headers, payloads, unit=4)
    groups = blocks.headers.size // 4
    out = np.zeros((257 * groups + 7) // 8, np.uint8)
    call(f"256b257b_encode_{_CLAUSES[choice(clause, 'clause', _CLAUSES)]}", out, *blocks, groups)
    return out


def decode(packed: Integers, clause: int = 119, first_bit: int = 0, previous: int = 0) -> Blocks:
    """The blocks of every whole group; those of an invalid one have invalid headers.

    Clause 91 needs the scrambled payload that came before the first, as `previous`.
    """
    bits = stream(packed, "packed")
    groups = whole_units(bits, first_bit, 257)
    blocks = _room(4 * groups)
    if choice(clause, "clause", _CLAUSES):
        state = np.array([number(previous, "previous", 0, 2**64 - 1)], np.uint64)
        call("256b257b_decode_91", state, *blocks, bits, first_bit, groups)
    else:
        call("256b257b_decode_119", *blocks, bits, first_bit, groups)
    return blocks
