"""The shared object: its calls (calls.c), and the layouts of its structs (layouts.c)."""
from __future__ import annotations

import ctypes
import functools
import itertools
from pathlib import Path
from typing import Any

import numpy as np

from ._checks import Array, number, stream

_library = ctypes.CDLL(str(Path(__file__).with_name("libtwill_py.so")))


class _Row(ctypes.Structure):
    _fields_ = [("type", ctypes.c_char_p), ("field", ctypes.c_char_p), ("offset", ctypes.c_size_t),
                ("bytes", ctypes.c_size_t), ("element_bytes", ctypes.c_size_t), ("kind", ctypes.c_char)]


def _read_layouts() -> dict[str, np.dtype[Any]]:
    table = ctypes.pointer(_Row.in_dll(_library, "twill_py_layouts"))
    layouts: dict[str, Any] = {}
    for row in itertools.takewhile(lambda row: row.type, (table[i] for i in itertools.count())):
        layout = layouts.setdefault(row.type.decode(), dict(names=[], formats=[], offsets=[], itemsize=row.bytes))
        if row.field:
            element, count = f"{row.kind.decode()}{row.element_bytes}", row.bytes // row.element_bytes
            layout["names"].append(row.field.decode())
            layout["formats"].append(element if count == 1 else (element, count))
            layout["offsets"].append(row.offset)
    return {name: np.dtype(layout) for name, layout in layouts.items()}


LAYOUTS = _read_layouts()


class Struct:
    """A zeroed `struct twill_TYPE`, whose public fields are read and set by name."""

    def __init__(self, type_name: str, **fields: Any) -> None:
        self._layout = LAYOUTS[type_name]
        self.memory = np.zeros(self._layout.itemsize // 8 + 1, np.uint64).view(np.uint8)[:self._layout.itemsize]
        self.update(**fields)

    @classmethod
    def copied(cls, type_name: str, source: int | Array) -> Struct:
        """A copy of the struct at that address, or in those bytes."""
        struct = cls(type_name)
        ctypes.memmove(_word(struct), _word(source), struct.memory.size)
        return struct

    @classmethod
    def returned(cls, type_name: str, function: str, *arguments: Any) -> Struct:
        struct = cls(type_name)
        call(function, struct, *arguments)
        return struct

    def __getitem__(self, field: str) -> Any:
        """A number, or an array that is a view."""
        value = self.memory.view(self._layout)[field][0]
        return value if value.ndim else value.item()

    def update(self, **fields: Any) -> Struct:
        """Sets fields, those of inner structs by their own names. An array may be given only its first elements."""
        known = {path.rpartition(".")[2]: path for path in self._layout.names or ()}
        for name, value in fields.items():
            if name not in known:
                raise ValueError(f"there is no setting {name!r}; there are {', '.join(known)}")
            place = self.memory.view(self._layout)[known[name]]
            if place.ndim > 1:
                values = stream(value, name, place.dtype)
                place[0, :number(values.size, f"the length of {name}", 0, place.size)] = values
            elif place.dtype == bool:
                place[0] = number(int(value) if isinstance(value, np.bool_) else value, name, 0, 1)
            else:
                limits = np.iinfo(place.dtype)
                place[0] = number(value, name, limits.min, limits.max)
        return self

    def counters(self) -> dict[str, Any]:
        paths = [path for path in self._layout.names or () if "counters." in path]
        return {path.rpartition(".")[2]: np.asarray(self[path]).tolist() for path in paths}


class Counted:
    """An object around one struct that counts what happens."""

    _state: Struct

    @property
    def counters(self) -> dict[str, Any]:
        """The header's counters, by name."""
        return self._state.counters()


def _word(argument: Any) -> int:
    if isinstance(argument, Struct):
        argument = argument.memory
    return int(argument.ctypes.data) if isinstance(argument, np.ndarray) else int(argument or 0) % 2**64


@functools.lru_cache(maxsize=None)
def _function(name: str) -> Any:
    function = _library["twill_py_" + name]
    function.restype = ctypes.c_uint64
    return function


def call(name: str, *arguments: Struct | Array | int | None) -> int:
    """Calls twill_NAME. Nothing is checked here: the caller has made sure of every size."""
    return int(_function(name)((ctypes.c_uint64 * len(arguments))(*map(_word, arguments))))


def must(name: str, *arguments: Struct | Array | int | None, about: str = "") -> None:
    """The same for a function that returns its module's error."""
    error = call(name, *arguments)
    if error:
        raise ValueError((about and about + ": ") + text(call(name.partition("_")[0] + "_strerror", error)))


def text(address: int) -> str:
    return ctypes.string_at(address).decode()


def terminated(value: Any) -> Array:
    """The value as a C string."""
    encoded = str(value).encode(errors="replace")
    if b"\0" in encoded:
        raise ValueError(f"{value!r} holds a null character")
    return np.frombuffer(encoded + b"\0", np.uint8)
