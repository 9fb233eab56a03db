"""A cocotb bench: the RTL of a 10GBASE-R transmitter beside the module `twill`."""
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge

from twill.code64b66b import Blocks, Decoder, Deframer, Encoder, Framer, Scrambler, Words, idle

RANDOM = np.random.default_rng(1)


async def transmit(dut: Any, words: Words) -> tuple[Blocks, Scrambler]:
    """The RTL's blocks for these words, and a scrambler that is in step with the first, whatever the RTL's seed."""
    cocotb.start_soon(Clock(dut.clock, 2).start())
    lead_in = [(0xFF, 0x0707070707070707)] * 8
    headers, payloads = [], []
    for cycle, (txc, txd) in enumerate(lead_in + list(zip(words.controls.tolist(), words.data.tolist()))):
        dut.reset.value, dut.txc.value, dut.txd.value = cycle < 4, txc, txd
        await FallingEdge(dut.clock)
        if cycle >= len(lead_in) - 1:
            headers.append(int(dut.header.value))
            payloads.append(int(dut.payload.value))
    return Blocks(np.array(headers[1:], np.uint8), np.array(payloads[1:], np.uint64)), Scrambler.after(payloads[0])


def words_of(blocks: Blocks) -> Words:
    """A decoder runs one block behind."""
    controls, data = Decoder().decode(*map(np.concatenate, zip(blocks, idle(1))))
    return Words(controls[1:], data[1:])


def every_kind_of_word(count: int) -> Words:
    """Halves of idles, starts, ordered sets and data in any order, between frames of every length."""
    frames = words_of(Framer(gap_bytes=1).frame(RANDOM.bytes(size) for size in RANDOM.integers(0, 24, count // 8)))
    kinds = RANDOM.integers(0, 5, (count - frames.data.size, 2))
    first_byte = np.array([0x07, 0xFB, 0x9C, 0x5C, 0x00], np.uint32)[kinds]
    halves = np.where(kinds == 0, 0x07070707, RANDOM.integers(0, 2**24, kinds.shape) << 8 | first_byte).astype("<u4")
    controls = np.array([15, 1, 1, 1, 0])[kinds] @ [1, 16]
    return Words(np.append(frames.controls, controls), np.append(frames.data, halves.view("<u8")))


@cocotb.test()
async def every_block_matches(dut: Any) -> None:
    words = every_kind_of_word(2000)
    sent, scrambler = await transmit(dut, words)
    headers, plain = Encoder().encode(*words)
    wanted = scrambler.scramble(plain)
    for i in np.flatnonzero((sent.headers != headers) | (sent.payloads != wanted))[:1]:
        raise AssertionError(f"word {i} differs: txc {words.controls[i]:02x} txd {words.data[i]:016x} gives "
                             f"{sent.headers[i]} {sent.payloads[i]:016x}, not {headers[i]} {wanted[i]:016x}")
    types = set((plain[headers == 1] % 256).tolist())
    dut._log.info(f"{wanted.size} blocks match, with {len(types)} of the 15 block types")


@cocotb.test()
async def frames_arrive(dut: Any) -> None:
    frames = [RANDOM.bytes(size) for size in range(60, 80)]
    sent, scrambler = await transmit(dut, words_of(Framer().frame(frames)))
    received = Deframer().deframe(sent.headers, scrambler.descramble(sent.payloads))
    assert received == [(frame, "good") for frame in frames]
