"""pam4.h. A symbol is 0 to 3, from the lowest level up; a sample is an int8."""
from __future__ import annotations

from typing import Sequence

import numpy as np

from ._checks import Array, Integers, number, stream
from ._native import Struct, call

LEVELS = (-48, -16, 16, 48)


def _exactly(count: int, values: Integers, name: str, dtype: type = np.int8) -> Array:
    array = stream(values, name, dtype)
    if array.size != count:
        raise ValueError(f"there must be {count} {name}, not {array.size}")
    return array


def encode(bits: Integers) -> Array:
    """Packed bits to Gray-coded symbols, four a byte."""
    return modulate(bits, (0, 1, 2, 3)).view(np.uint8)


def decode(symbols: Integers) -> Array:
    return slice_samples(stream(symbols, "symbols", highest=3, unit=4).view(np.int8), (1, 2, 3))


def modulate(bits: Integers, levels: Integers = LEVELS) -> Array:
    """Packed bits to samples."""
    packed = stream(bits, "bits")
    samples = np.zeros(4 * packed.size, np.int8)
    call("pam4_map", samples, packed, packed.size, Struct("pam4_levels", level=_exactly(4, levels, "levels")))
    return samples


def thresholds_between(levels: Integers) -> Array:
    given = _exactly(4, levels, "levels")
    if any(given[1:] <= given[:-1]):
        raise ValueError("the levels must ascend")
    found = Struct.returned("pam4_thresholds", "pam4_thresholds_between", Struct("pam4_levels", level=given))
    return np.array(found["threshold"])


def slice_samples(samples: Integers, thresholds: Integers | None = None) -> Array:
    """Samples to packed bits. A sample's symbol is the number of thresholds that it reaches."""
    given = stream(samples, "samples", np.int8, unit=4)
    limits = thresholds_between(LEVELS) if thresholds is None else _exactly(3, thresholds, "thresholds")
    bits = np.zeros(given.size // 4, np.uint8)
    call("pam4_slice", bits, given, bits.size, Struct("pam4_thresholds", threshold=limits))
    return bits


class Precoder:
    """1/(1 + D) precoding of symbols, for one direction."""

    def __init__(self, previous: int = 0) -> None:
        self._state = Struct("pam4_precoder", previous=number(previous, "previous", 0, 3))

    def precode(self, symbols: Integers) -> Array:
        return self._pass("pam4_precode_symbols", symbols)

    def unprecode(self, symbols: Integers) -> Array:
        return self._pass("pam4_unprecode_symbols", symbols)

    def _pass(self, function: str, symbols: Integers) -> Array:
        given = stream(symbols, "symbols", highest=3)
        out = np.zeros(given.size, np.uint8)
        call(function, self._state, out, given, given.size)
        return out


def mean_levels(samples: Integers, sent_bits: Integers) -> list[float]:
    """The mean sample of each symbol."""
    sent = stream(sent_bits, "sent_bits")
    meter, levels = Struct("pam4_meter"), np.zeros(4, np.int32)
    call("pam4_meter_add", meter, _exactly(4 * sent.size, samples, "samples"), sent, sent.size)
    if not call("pam4_meter_levels", meter, levels):
        raise ValueError("not every symbol was sent")
    return [int(level) / 65536 for level in levels]


def rlm(levels: Sequence[float]) -> float:
    """The level mismatch ratio of four levels, in any unit: 1 for even spacing."""
    given = np.asarray(levels, float)
    if given.shape != (4,) or not np.isfinite(given).all():
        raise ValueError("there must be 4 finite levels")
    scaled = np.round(given / (np.abs(given).max() or 1) * 2**30).astype(np.int32)
    return call("pam4_rlm_ppm", scaled) / 1e6
