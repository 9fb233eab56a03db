"""pcs.h: frames to lanes and back. Lanes are a table, with a row of packed bits for each physical lane.

A `rate` is one of RATES, and `lanes` 0 means one physical lane for each PCS lane. Further settings are the fields of
twill_pcs_config and of its `coding`, such as marker_period_steps, lane_order, scrambler_seed and pad_seeds.
"""
from __future__ import annotations

from typing import Any, Iterable, NamedTuple

import numpy as np

from . import code64b66b
from ._checks import Array, Integers, choice, integers, number, stream
from ._native import Counted, Struct, call, must
from .code64b66b import Blocks, Frame, _blocks, _frame, _room

RATES = ("10G", "25G", "40G", "100G", "100G-RS528", "100G-RS544", "200G", "400G", "800G", "1600G")


class Stages(NamedTuple):
    """One step at every stage, as in twill_pcs_stages. What the rate lacks is empty."""

    has_markers: bool
    blocks: Blocks
    scrambled: Array
    transcoded: Array
    pairs: Array
    codewords: Array
    pcs_lanes: Array


def _geometry(rate: int) -> Struct:
    return Struct.copied("pcs_geometry", call("pcs_geometry_of", rate))


def _lane_table(lanes: Integers, count: int) -> Array:
    table = integers(lanes, "lanes", np.uint8)
    if table.shape[:-1] != (count,) and (table.ndim, count) != (1, 1):
        raise ValueError(f"lanes must have {count} rows, not the shape {table.shape}")
    return np.atleast_2d(table)


class _End:
    def __init__(self, end: str, rate: str, lanes: int, settings: dict[str, Any], *buffer: Array | int) -> None:
        index = choice(rate, "rate", RATES)
        config = Struct.returned("pcs_config", "pcs_config_ethernet", index, number(lanes, "lanes")).update(**settings)
        self._geometry, self._state = _geometry(index), Struct("pcs_" + end)
        must(f"pcs_{end}_init", self._state, *buffer, config)
        self.lanes: int = config["physical_lanes"]
        self.step_bytes = call("pcs_step_bytes", config)

    @property
    def stages(self) -> Stages:
        """Those of the last step."""
        step, shape = Struct.copied("pcs_stages", self._state["stages"]), self._geometry
        count, flows = step["blocks"], shape["flows"] if shape["clause"] >= 119 else 0

        def table(field: str, rows: int, width: int) -> Array:
            return np.reshape(step[field][:rows * width], (rows, width))

        return Stages(
            step["has_markers"], Blocks(step["headers"][:count], step["payloads"][:count]),
            step["scrambled"][:0 if flows else count], table("transcoded", flows, 1285), table("pairs", flows, 1285),
            table("codewords", shape["codewords"], shape["codeword_bytes"]),
            table("lanes", shape["lanes"], shape["lane_bytes"]))


class Transmitter(_End):
    """Each call gives the steps that it has filled. What is left of one waits for the next call."""

    def __init__(self, rate: str, lanes: int = 0, **settings: Any) -> None:
        super().__init__("tx", rate, lanes, settings)
        self._waiting = _room(0)

    def send(self, frames: Iterable[Integers]) -> Array:
        """Frames, each from its destination address to its check sequence."""
        checked, steps = [stream(frame, "a frame") for frame in frames], []
        if self._waiting.headers.size:
            raise ValueError("blocks are waiting: finish their step, with idle or more blocks")
        for frame in checked:
            call("pcs_tx_start", self._state, frame, frame.size)
            while call("pcs_tx_frame_step", self._state, step := self._step(), self.step_bytes):
                steps.append(step)
        return self._joined(steps)

    def send_blocks(self, headers: Integers, payloads: Integers) -> Array:
        """Unscrambled blocks, as from code64b66b.Encoder."""
        blocks = Blocks(*map(np.concatenate, zip(self._waiting, _blocks(headers, payloads))))
        steps = []
        while (due := call("pcs_tx_due_blocks", self._state)) <= blocks.headers.size:
            steps.append(self._step())
            call("pcs_tx_block_step", self._state, steps[-1], self.step_bytes, *blocks)
            blocks = Blocks(blocks.headers[due:], blocks.payloads[due:])
        self._waiting = blocks
        return self._joined(steps)

    def idle(self, count: int = 1) -> Array:
        """So many steps, filled with idles after what waits."""
        steps = []
        for _ in range(number(count, "count")):
            if self._waiting.headers.size:
                due = call("pcs_tx_due_blocks", self._state) - self._waiting.headers.size
                steps.append(self.send_blocks(*code64b66b.idle(due)))
            else:
                steps.append(self._step())
                call("pcs_tx_idle_step", self._state, steps[-1], self.step_bytes)
        return self._joined(steps)

    def inject(self, codeword: int, symbol: int, flips: int) -> None:
        """Flips bits of one symbol of the next step, after its parity is made."""
        must("pcs_tx_inject", self._state, number(codeword, "codeword"), number(symbol, "symbol"),
             number(flips, "flips"))

    def _step(self) -> Array:
        return np.zeros((self.lanes, self.step_bytes), np.uint8)

    def _joined(self, steps: list[Array]) -> Array:
        return np.concatenate(steps, axis=1) if steps else self._step()[:, :0]


class Receiver(_End, Counted):
    """Takes lanes that are cut anywhere. The end of a frame comes out a few steps after it went in."""

    def __init__(self, rate: str, lanes: int = 0, max_frame_bytes: int = 16384, **settings: Any) -> None:
        self._buffer = np.zeros(number(max_frame_bytes, "max_frame_bytes"), np.uint8)
        super().__init__("rx", rate, lanes, settings, self._buffer, self._buffer.size)

    @property
    def link_up(self) -> bool:
        return bool(call("pcs_rx_link_up", self._state))

    def receive(self, lanes: Integers) -> list[Frame]:
        table, found, position = _lane_table(lanes, self.lanes), Struct("64b66b_frame"), np.zeros(1, np.uintp)
        frames = []
        while call("pcs_rx_frame", self._state, found, table, table.shape[1], position):
            frames.append(_frame(found, self._buffer))
        return frames

    def receive_blocks(self, lanes: Integers) -> Blocks:
        """The descrambled blocks instead."""
        table, position, steps = _lane_table(lanes, self.lanes), np.zeros(1, np.uintp), [_room(0)]
        while call("pcs_rx_step", self._state, table, table.shape[1], position):
            steps.append(self.stages.blocks)
        return Blocks(*map(np.concatenate, zip(*steps)))


class Channel(Counted):
    """A cable. Its settings are source_lane and delay_bits, by output lane; bit_errors_ppb, burst_ppb and seed."""

    def __init__(self, lanes: int, *, burst_ppb: int = 0, **settings: Any) -> None:
        self.lanes = number(lanes, "lanes", 1, 32)
        config = Struct.returned("pcs_channel_config", "pcs_channel_config_straight", self.lanes).update(**settings)
        self._state = Struct("pcs_channel")
        must("pcs_channel_init", self._state, config)
        must("pcs_channel_set_bursts", self._state, number(burst_ppb, "burst_ppb"))

    def carry(self, lanes: Integers) -> Array:
        table = _lane_table(lanes, self.lanes)
        out = np.zeros(table.shape, np.uint8)
        call("pcs_channel_pass", self._state, out, table, table.shape[1])
        return out

    def slip(self, lane: int, bits: int) -> None:
        """An output lane repeats its last bits, or with a negative count skips some."""
        must("pcs_channel_slip", self._state, number(lane, "lane"), number(bits, "bits", -2**31, 2**31 - 1))


def marker(rate: str, lane: int, bip3: int = 0) -> bytes:
    """The alignment marker of a PCS lane, in wire order: 8 bytes at 40G and 100G, and 15 from 200G up."""
    index = 2 + choice(rate, "rate", RATES[2:])
    if index < RATES.index("200G"):
        lane = number(lane, "lane", 0, 3 if RATES[index] == "40G" else 19)
        return call("pcs_marker_82", index, lane, number(bip3, "bip3", 0, 255)).to_bytes(8, "little")
    octets = np.zeros(15, np.uint8)
    call("pcs_marker_119", index, octets, number(lane, "lane", 0, _geometry(index)["lanes"] - 1))
    return octets.tobytes()
