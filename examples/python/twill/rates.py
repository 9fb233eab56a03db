"""rates.h: the rates of InfiniBand and Ethernet links."""
from __future__ import annotations

from ._checks import number
from ._native import Struct, call, must, terminated


def _name_of(link: Struct) -> str:
    return bytes(link["name"]).partition(b"\0")[0].decode()


class Link:
    """From a name such as "4xEDR", "HDR100", "400G-4" or "1.6T"."""

    def __init__(self, name: str) -> None:
        self._link = link = Struct("rates_link")
        letters = terminated(name)
        must("rates_parse", link, letters, letters.size - 1, about=repr(name))
        self.name = _name_of(link)
        self.lanes: int = link["lanes"]
        self.lane_bps: int = link["lane_bps"]
        self.lane_baud: int = link["lane_baud"]
        self.data_bps: int = link["data_bps"]
        self.modulation: str = ("unknown", "NRZ", "PAM4")[link["modulation"]]
        self.coding: str = ("unknown", "8b/10b", "64b/66b", "256b/257b")[link["coding"]]
        self.fec: str = ("unknown", "none", "Fire code", "RS(528,514)", "RS(544,514)")[link["fec"]]
        self.basis: str = ("established", "unconfirmed", "roadmap")[link["basis"]]

    @classmethod
    def from_verbs(cls, active_speed: int, active_width: int) -> Link:
        link = Struct("rates_link")
        must("rates_from_verbs", link, number(active_speed, "active_speed"), number(active_width, "active_width"))
        return cls(_name_of(link))

    def time_ps(self, byte_count: int) -> int:
        return call("rates_time_ps", self._link, number(byte_count, "byte_count", 0, 2**64 - 1))

    def bytes_within(self, time_ps: int) -> int:
        return call("rates_bytes_within", self._link, number(time_ps, "time_ps", 0, 2**64 - 1))

    def __repr__(self) -> str:
        return f"Link({self.name!r})"
