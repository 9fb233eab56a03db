"""64b66b.h. Blocks are two arrays, of headers and payloads; words are two, of controls (txc) and data (txd).

A `rate` is "10G", "25G" or "40G", which stands for every faster one too. Further settings are the fields of
twill_64b66b_config: scrambler_seed, gap_bytes, deficit_bytes, ber_window_blocks and ber_bad_headers.
"""
from __future__ import annotations

from typing import Iterable, NamedTuple

import numpy as np

from ._checks import Array, Integers, choice, number, pair, stream, whole_units
from ._native import Counted, Struct, call, must

HEADER_DATA, HEADER_CONTROL = 2, 1
ALL_ONES = 2**58 - 1


class Blocks(NamedTuple):
    headers: Array
    payloads: Array


class Words(NamedTuple):
    controls: Array
    data: Array


class Frame(NamedTuple):
    data: bytes
    status: str  # "good", "bad" or "too long"


def _room(count: int) -> Blocks:
    return Blocks(np.zeros(count, np.uint8), np.zeros(count, np.uint64))


def _blocks(headers: Integers, payloads: Integers, unit: int = 1) -> Blocks:
    return Blocks(*pair(headers, payloads, ("headers", "payloads"), 3, unit))


def _frame(found: Struct, buffer: Array) -> Frame:
    return Frame(buffer[:found["bytes"]].tobytes(), ("good", "bad", "too long")[found["status"]])


def _start(stage: str, rate: str, settings: dict[str, int], *buffer: Array | int) -> Struct:
    preset = ("10g", "25g", "40g")[choice(rate, "rate", ("10G", "25G", "40G"))]
    config = Struct.returned("64b66b_config", "64b66b_config_" + preset).update(**settings)
    state = Struct("64b66b_" + stage)
    must(f"64b66b_{stage}_init", state, *buffer, config)
    return state


class Encoder(Counted):
    """Words to unscrambled blocks. With `ctlos`, Ultra Ethernet's control ordered sets pass."""

    def __init__(self, rate: str = "10G", *, ctlos: bool = False) -> None:
        self._state = _start("encoder", rate, {})
        if ctlos:
            call("64b66b_encoder_pass_ctlos", self._state)

    def encode(self, controls: Integers, data: Integers) -> Blocks:
        words = Words(*pair(controls, data, ("controls", "data words"), 255))
        blocks = _room(words.data.size)
        call("64b66b_encoder_bulk", self._state, *blocks, *words, words.data.size)
        return blocks


class Decoder(Counted):
    """The reverse. Its output runs one block behind its input, and opens with Local Fault."""

    def __init__(self, rate: str = "10G", *, ctlos: bool = False) -> None:
        self._state = _start("decoder", rate, {})
        if ctlos:
            call("64b66b_decoder_pass_ctlos", self._state)

    def decode(self, headers: Integers, payloads: Integers) -> Words:
        blocks = _blocks(headers, payloads)
        words = Words(*_room(blocks.headers.size))
        call("64b66b_decoder_bulk", self._state, *words, *blocks, blocks.headers.size)
        return words


class Scrambler:
    """1 + x^39 + x^58, for one direction. The state is the last 58 bits on the line, the newest in bit 57."""

    def __init__(self, seed: int = ALL_ONES) -> None:
        self._state = np.array([number(seed, "seed", 0, ALL_ONES)], np.uint64)

    @classmethod
    def after(cls, scrambled_payload: int) -> Scrambler:
        """One in step with a PHY whose seed is unknown, and which has just sent this payload."""
        return cls(number(scrambled_payload, "scrambled_payload", 0, 2**64 - 1) >> 6)

    @property
    def state(self) -> int:
        return int(self._state[0])

    def scramble(self, payloads: Integers) -> Array:
        return self._words("64b66b_scramble_bulk", payloads)

    def descramble(self, payloads: Integers) -> Array:
        return self._words("64b66b_descramble_bulk", payloads)

    def scramble_bits(self, packed: Integers, bits: int | None = None) -> Array:
        """The first `bits` of a packed stream, or all."""
        return self._bits("64b66b_scramble_bits", packed, bits)

    def descramble_bits(self, packed: Integers, bits: int | None = None) -> Array:
        return self._bits("64b66b_descramble_bits", packed, bits)

    def _words(self, function: str, payloads: Integers) -> Array:
        words = stream(payloads, "payloads", np.uint64)
        out = np.zeros(words.size, np.uint64)
        call(function, self._state, out, words, words.size)
        return out

    def _bits(self, function: str, packed: Integers, bits: int | None) -> Array:
        line = stream(packed, "packed")
        count = 8 * line.size if bits is None else number(bits, "bits", 0, 8 * line.size)
        out = np.zeros((count + 7) // 8, np.uint8)
        call(function, self._state, out, line, count)
        return out


class Framer:
    """Frames straight to unscrambled blocks, each with its preamble and the gap after it."""

    def __init__(self, rate: str = "10G", **settings: int) -> None:
        self._state = _start("framer", rate, settings)
        self._gap_bytes = max(12, int(settings.get("gap_bytes", 0)))

    def frame(self, frames: Iterable[Integers]) -> Blocks:
        checked = [stream(frame, "a frame") for frame in frames]
        headers, payloads = _room(sum((frame.size + self._gap_bytes) // 8 + 4 for frame in checked))
        count = 0
        for frame in checked:
            call("64b66b_framer_start", self._state, frame, frame.size)
            count += call("64b66b_framer_blocks", self._state, headers[count:], payloads[count:], headers.size - count)
        return Blocks(headers[:count], payloads[:count])


class Deframer(Counted):
    """The reverse. A frame comes out with the block after its terminate."""

    def __init__(self, rate: str = "10G", max_frame_bytes: int = 16384) -> None:
        self._buffer = np.zeros(number(max_frame_bytes, "max_frame_bytes"), np.uint8)
        self._state = _start("deframer", rate, {}, self._buffer, self._buffer.size)

    def deframe(self, headers: Integers, payloads: Integers) -> list[Frame]:
        blocks, found, position = _blocks(headers, payloads), Struct("64b66b_frame"), np.zeros(1, np.uintp)
        frames = []
        while call("64b66b_deframe", self._state, found, *blocks, blocks.headers.size, position):
            frames.append(_frame(found, self._buffer))
        return frames


class Transmitter:
    """Scrambles blocks and packs them. Up to 6 bits wait for the next call."""

    def __init__(self, rate: str = "10G", **settings: int) -> None:
        self._state = _start("tx", rate, settings)

    def send(self, headers: Integers, payloads: Integers) -> Array:
        blocks = _blocks(headers, payloads)
        line = np.zeros((66 * blocks.headers.size + 7) // 8, np.uint8)
        return line[:call("64b66b_tx_blocks", self._state, line, *blocks, blocks.headers.size)]


class Receiver(Counted):
    """Finds the blocks at any bit, and descrambles them. Without lock, or in hi-BER, they are Local Fault."""

    def __init__(self, rate: str = "10G", **settings: int) -> None:
        self._state = _start("rx", rate, settings)

    @property
    def locked(self) -> bool:
        return bool(self._state["lock.locked"])

    @property
    def high_ber(self) -> bool:
        return bool(self._state["ber.high"])

    def receive(self, line: Integers) -> Blocks:
        bits = stream(line, "line")
        headers, payloads = _room((bits.size // 33 + 1) * 4)
        count = call("64b66b_rx_blocks", self._state, headers, payloads, bits, bits.size)
        return Blocks(headers[:count], payloads[:count])


def idle(count: int) -> Blocks:
    blocks = _room(number(count, "count"))
    call("64b66b_idle", *blocks, count)
    return blocks


def pack(headers: Integers, payloads: Integers) -> Array:
    blocks = _blocks(headers, payloads)
    line = np.zeros((66 * blocks.headers.size + 7) // 8, np.uint8)
    call("64b66b_pack", line, *blocks, blocks.headers.size)
    return line


def unpack(line: Integers, first_bit: int = 0) -> Blocks:
    bits = stream(line, "line")
    blocks = _room(whole_units(bits, first_bit, 66))
    call("64b66b_unpack", *blocks, bits, first_bit, blocks.headers.size)
    return blocks
