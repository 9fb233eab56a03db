"""8b10b.h. A group is ten bits, of which bit 0 goes first."""
from __future__ import annotations

import numpy as np

from ._checks import Array, Integers, stream, whole_units
from ._native import Counted, Struct, call

# The flags of a character.
CONTROL, DISPARITY_ERROR, CODE_ERROR = 1, 2, 4

_TABLES = Struct.returned("8b10b", "8b10b_init")


class _Coder(Counted):
    @property
    def positive(self) -> bool:
        """The running disparity."""
        return bool(self._state["positive"])


class Encoder(_Coder):
    def __init__(self, positive: bool = False) -> None:
        self._state = Struct("8b10b_encoder", positive=positive)

    def encode(self, data: Integers, controls: Integers | None = None) -> Array:
        """The groups of these bytes. `controls` has a 1 for each that is a K character."""
        values = stream(data, "data")
        flags = None if controls is None else stream(controls, "controls", highest=1)
        if flags is not None and flags.size != values.size:
            raise ValueError(f"there are {values.size} bytes and {flags.size} controls")
        groups = np.zeros(values.size, np.uint16)
        call("8b10b_encode_bulk", self._state, _TABLES, groups, values, flags, values.size)
        return groups


class Decoder(_Coder):
    def __init__(self, positive: bool = False) -> None:
        self._state = Struct("8b10b_decoder", positive=positive)

    def decode(self, groups: Integers) -> tuple[Array, Array]:
        """The bytes, and the flags of each."""
        values = stream(groups, "groups", np.uint16, 1023)
        data, flags = np.zeros(values.size, np.uint8), np.zeros(values.size, np.uint8)
        call("8b10b_decode_bulk", self._state, _TABLES, data, flags, values, values.size)
        return data, flags


class Aligner(Counted):
    """Finds the groups of a line that starts at any bit, by its commas."""

    def __init__(self, lock_commas: int = 1, move_commas: int = 3) -> None:
        config = Struct("8b10b_aligner_config", lock_commas=lock_commas, move_commas=move_commas)
        self._state = Struct.returned("8b10b_aligner", "8b10b_aligner_init", config)

    @property
    def aligned(self) -> bool:
        return bool(self._state["aligned"])

    def align(self, line: Integers) -> Array:
        bits = stream(line, "line")
        groups = np.zeros(2 * bits.size, np.uint16)
        return groups[:call("8b10b_align", self._state, groups, bits, bits.size)]


def pack(groups: Integers) -> Array:
    values = stream(groups, "groups", np.uint16, 1023)
    line = np.zeros((10 * values.size + 7) // 8, np.uint8)
    call("8b10b_pack", line, values, values.size)
    return line


def unpack(line: Integers, first_bit: int = 0) -> Array:
    bits = stream(line, "line")
    groups = np.zeros(whole_units(bits, first_bit, 10), np.uint16)
    call("8b10b_unpack", groups, bits, first_bit, groups.size)
    return groups
