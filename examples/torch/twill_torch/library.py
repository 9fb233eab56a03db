"""The C side, group.h, through ctypes. Nothing here or there is compiled against PyTorch."""
import ctypes
import enum
import os
import weakref
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int64, c_uint32, c_uint64, c_void_p
from typing import Any

ANY_RANK = 0xFFFFFFFF


class Operation(enum.IntEnum):
    """enum twill_coll_operation"""
    ALL_REDUCE, BROADCAST, REDUCE, REDUCE_SCATTER, ALL_GATHER, ALL_TO_ALL, BARRIER = range(7)


class Type(enum.IntEnum):
    """enum twill_reduce_type"""
    I8, U8, I16, U16, I32, U32, I64, U64, F32, F16, BF16, F64 = range(12)


class Reduction(enum.IntEnum):
    """enum twill_reduce_operation"""
    SUM, MIN, MAX, AND, OR, XOR, PRODUCT = range(7)


class _Card(ctypes.Structure):
    _fields_ = [("address", c_uint32), ("udp_port", c_uint32), ("first_psn", c_uint32)]


class _Counters(ctypes.Structure):
    _fields_ = [("sent", c_uint64), ("resent", c_uint64), ("received", c_uint64), ("dropped", c_uint64)]


class Collective(ctypes.Structure):
    _fields_ = [("operation", c_uint32), ("type", c_uint32), ("reduction", c_uint32),
                ("rank", c_uint32), ("ranks", c_uint32), ("root", c_uint32), ("count", c_uint64),
                ("input", c_void_p), ("output", c_void_p), ("timeout_s", c_double)]


_SIGNATURES: dict[str, list[Any]] = {  # the result, and then the arguments
    "group_new": [c_void_p, c_uint32, c_uint32, c_char_p, c_double, POINTER(_Card)],
    "group_connect": [c_bool, c_void_p, c_char_p],
    "group_error": [c_char_p, c_void_p],
    "group_count": [None, c_void_p, POINTER(_Counters)],
    "group_abort": [None, c_void_p, c_char_p],
    "group_leave": [None, c_void_p],
    "group_free": [None, c_void_p],
    "group_start": [c_void_p, c_void_p, c_bool, c_uint32, c_int64, c_void_p, c_uint64],
    "group_ends_within": [c_bool, c_void_p, c_void_p, c_double],
    "group_wait": [c_bool, c_void_p, c_void_p, c_double, POINTER(c_uint32)],
    "group_run": [c_bool, c_void_p, POINTER(Collective)],
}


def _load() -> ctypes.CDLL:
    path = os.environ.get("TWILL_TORCH_LIBRARY")
    if not path:
        raise RuntimeError("twill: TWILL_TORCH_LIBRARY is not set; start the program with `examples/run torch --`")
    library = ctypes.CDLL(path)
    for name, (result, *arguments) in _SIGNATURES.items():
        getattr(library, name).restype = result
        getattr(library, name).argtypes = arguments
    return library


def _loss() -> float:
    text = os.environ.get("TWILL_TORCH_LOSS", "0")
    try:
        if 0 <= float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise ValueError(f"twill: TWILL_TORCH_LOSS is '{text}', and not a share from 0 to below 1")


class Transport:
    """A struct group. It belongs to the process that made it: a forked child has no thread for it."""

    def __init__(self, rank: int, ranks: int) -> None:
        self._c = _load()
        self._rank, self._pid = rank, os.getpid()
        address, card = os.environ.get("TWILL_TORCH_ADDRESS", "127.0.0.1"), _Card()
        self._group = self._c.group_new(rank, ranks, address.encode(), _loss(), card)
        if not self._group:
            raise MemoryError
        weakref.finalize(self, self._free, self._c, self._group, self._pid).atexit = False
        self._check(not self._c.group_error(self._group))
        self.card = bytes(card)

    @staticmethod
    def _free(library: ctypes.CDLL, group: int, pid: int) -> None:
        if os.getpid() == pid:
            library.group_free(group)

    def is_ours(self) -> bool:
        return os.getpid() == self._pid

    def _check(self, succeeded: object) -> None:
        if not succeeded:
            raise RuntimeError(f"twill, rank {self._rank}: {self._c.group_error(self._group).decode()}")

    def connect(self, cards: list[bytes]) -> None:
        if any(len(card) != len(self.card) for card in cards):
            self.abort("another rank has a different release of the backend")
        self._check(self._c.group_connect(self._group, b"".join(cards)))

    def start(self, is_send: bool, rank: int, tag: int, address: int, size: int) -> int:
        transfer: int = self._c.group_start(self._group, is_send, rank, tag, address, size)
        self._check(transfer)
        return transfer

    def ends_within(self, transfer: int, wait_s: float) -> bool:
        return bool(self._c.group_ends_within(self._group, transfer, wait_s))

    def wait(self, transfer: int, timeout_s: float) -> int:
        """Returns the peer's rank. Call it once for each transfer."""
        rank = c_uint32()
        self._check(self._c.group_wait(self._group, transfer, timeout_s, rank))
        return rank.value

    def run(self, collective: Collective) -> None:
        self._check(self._c.group_run(self._group, collective))

    def counters(self) -> dict[str, int]:
        counters = _Counters()
        self._c.group_count(self._group, counters)
        return {field[0]: getattr(counters, field[0]) for field in counters._fields_}

    def leave(self) -> None:
        self._c.group_leave(self._group)

    def abort(self, cause: str) -> None:
        self._c.group_abort(self._group, cause.encode())
