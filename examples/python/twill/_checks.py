"""Turns a caller's values into those that C may be given, or raises ValueError."""
from __future__ import annotations

import operator
from typing import Any, Sequence, Union

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Integers = Union[bytes, bytearray, memoryview, Sequence[int], Sequence[Sequence[int]], Array]


def number(value: Any, name: str, lowest: int = 0, highest: int = 2**32 - 1) -> int:
    try:
        whole = operator.index(value)
    except TypeError:
        raise ValueError(f"{name} must be an integer, not {value!r}") from None
    if not lowest <= whole <= highest:
        raise ValueError(f"{name} must be from {lowest} to {highest}, not {whole}")
    return whole


def choice(value: Any, name: str, choices: Sequence[Any]) -> int:
    """The place of the value among the choices, which is that of a C enum."""
    for index, known in enumerate(choices):
        if str(known).lower() == str(value).lower():
            return index
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def integers(values: Any, name: str, dtype: DTypeLike, highest: int | None = None) -> Array:
    """A contiguous array of that type. It is the caller's own if that will do, so it must not be written."""
    if isinstance(values, (bytes, bytearray, memoryview)):
        values = np.asarray(memoryview(values))
    elif not isinstance(values, np.ndarray):
        # numpy would turn a list with integers both below and above 2^63 into floats.
        values = np.array(values, dtype=object)
    if values.ndim == 0 or not (values.dtype.kind in "iub" or values.size == 0 or _are_integers(values)):
        raise ValueError(f"{name} must be a sequence of integers")
    limits = np.iinfo(np.dtype(dtype).type)
    if values.size and (values.dtype != dtype or highest is not None):
        for extreme in (values.min(), values.max()):
            number(int(extreme), f"each of {name}", limits.min, limits.max if highest is None else highest)
    return np.require(values, dtype, ["C", "A"])


def _are_integers(values: Array) -> bool:
    return values.dtype == object and all(isinstance(value, (int, np.integer)) for value in values.flat)


def stream(values: Any, name: str, dtype: DTypeLike = np.uint8, highest: int | None = None, unit: int = 1) -> Array:
    """The same in one dimension, and a whole number of units long."""
    flat = integers(values, name, dtype, highest).reshape(-1)
    if flat.size % unit:
        raise ValueError(f"{name} has {flat.size} elements, which is no multiple of {unit}")
    return flat


def rows(values: Any, name: str, width: int, dtype: DTypeLike = np.uint8, highest: int | None = None) -> Array:
    """Rows of that width: one, a table of them, or several end to end, which become a table."""
    array = integers(values, name, dtype, highest)
    if array.shape[-1] == width:
        return array
    if array.ndim > 1 or array.size % width:
        raise ValueError(f"{name} must have rows of {width} elements, not the shape {array.shape}")
    return array.reshape(-1, width)


def like(array: Array, width: int, dtype: DTypeLike = np.uint8) -> Array:
    """Room for as many rows, of another width."""
    return np.zeros(array.shape[:-1] + (width,), dtype)


def pair(small: Any, large: Any, names: tuple[str, str], highest: int, unit: int = 1) -> tuple[Array, Array]:
    """Parallel arrays of bytes and of 64-bit words."""
    first, second = stream(small, names[0], np.uint8, highest, unit), stream(large, names[1], np.uint64)
    if first.size != second.size:
        raise ValueError(f"there are {first.size} {names[0]} and {second.size} {names[1]}")
    return first, second


def whole_units(line: Array, first_bit: int, unit_bits: int) -> int:
    """How many units of so many bits a packed line holds from that bit on."""
    return (8 * line.size - number(first_bit, "first_bit", 0, 8 * line.size)) // unit_bits
