"""prbs.h. An `order` is 7, 9, 11, 13, 15, 23 or 31.

Further settings are the fields of twill_prbs_config: taps and inverted, and for a checker lock_bytes, window_bytes and
loss_errors.
"""
from __future__ import annotations

import numpy as np

from ._checks import Array, Integers, choice, number, stream
from ._native import Counted, Struct, call, must


def _config(order: int, settings: dict[str, int]) -> Struct:
    choice(order, "order", (7, 9, 11, 13, 15, 23, 31))
    return Struct.returned("prbs_config", "prbs_config_standard", int(order)).update(**settings)


class Generator:
    def __init__(self, order: int = 31, seed: int = 2**32 - 1, **settings: int) -> None:
        self._state = Struct("prbs")
        must("prbs_init", self._state, _config(order, settings), number(seed, "seed"))

    @property
    def seed(self) -> int:
        """The shift register: a generator with this seed goes on from here."""
        return call("prbs_seed", self._state)

    def generate(self, byte_count: int) -> Array:
        """The next bits, packed."""
        out = np.zeros(number(byte_count, "byte_count"), np.uint8)
        call("prbs_generate", self._state, out, out.size)
        return out

    def jump(self, bits: int) -> None:
        call("prbs_jump", self._state, number(bits, "bits", 0, 2**64 - 1))


class Checker(Counted):
    """Locks to a line, and counts its wrong bits."""

    def __init__(self, order: int = 31, **settings: int) -> None:
        self._state = Struct("prbs_checker")
        must("prbs_checker_init", self._state, _config(order, settings))

    @property
    def locked(self) -> bool:
        return bool(call("prbs_checker_locked", self._state))

    def check(self, line: Integers) -> None:
        bits = stream(line, "line")
        call("prbs_check", self._state, bits, bits.size)


class Pattern:
    """PAM4 symbols of "PRBS13Q", "PRBS31Q", "SSPRQ", "JP03A" or "JP03B". A seed of 0 is that of IEEE's example."""

    def __init__(self, name: str, seed: int = 0) -> None:
        kind = choice(name, "name", ("PRBS13Q", "PRBS31Q", "SSPRQ", "JP03A", "JP03B"))
        self._state = Struct("prbs_pattern")
        must("prbs_pattern_init", self._state, kind, number(seed, "seed"))
        self.period_symbols: int = self._state["period_symbols"]

    def generate(self, count: int) -> Array:
        symbols = np.zeros(number(count, "count"), np.uint8)
        call("prbs_pattern_generate", self._state, symbols, symbols.size)
        return symbols

    def jump(self, count: int) -> None:
        call("prbs_pattern_jump", self._state, number(count, "count", 0, 2**64 - 1))
