"""The backend "twill" against Gloo, and what it does when things go wrong. torch.sh runs it."""
import os
import signal
import socket
import struct
import subprocess
import threading
import time
import unittest
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed.fsdp  # once here, and not in each rank
import torch._dynamo  # noqa: F401 (likewise: the optimizers import it)
import train
from ranks import DIED, on_ranks
from torch.distributed import ReduceOp

INTEGERS = [torch.int8, torch.uint8, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
expect = unittest.TestCase()


def values(rank, *shape, dtype=torch.float32):
    """Small whole numbers, so that the order of a sum or a product does not matter."""
    generator = torch.Generator().manual_seed(rank)
    return torch.randint(0 if dtype == torch.uint8 else -3, 4, shape, generator=generator).to(dtype)


def reductions(rank, size):
    for dtype in INTEGERS + FLOATS:
        bitwise = [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR] if dtype in INTEGERS else []
        for op in [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX] + bitwise:
            tensor = values(rank, 1001, dtype=dtype)
            dist.all_reduce(tensor, op)
            yield f"{op} of {dtype}", tensor
    for count in 0, 1, 2, 1025, 700001:  # each algorithm, and fewer elements than ranks
        tensor = values(rank, count)
        dist.all_reduce(tensor)
        yield f"sum of {count}", tensor
        tensor, root = values(rank, count), count % size
        dist.reduce(tensor, root, ReduceOp.MAX)
        yield f"reduce of {count}", tensor if rank == root else None
        if count:
            part = torch.empty(count)
            dist.reduce_scatter_single(part, values(rank, size * count), ReduceOp.AVG)
            yield f"reduce-scatter of {count}", part
    for tensor in values(rank, 99) > 2, torch.complex(values(rank, 9), values(rank + 1, 9)), values(rank, 1)[0]:
        dist.all_reduce(tensor)
        yield f"sum of {tensor.dtype}", tensor
    part = torch.empty(5)
    dist.reduce_scatter(part, list(values(rank, size, 5)))
    yield "reduce-scatter of a list", part


def movements(rank, size):
    for count in 1, 300001:
        tensor = values(rank, count, dtype=torch.int8)
        dist.broadcast(tensor, size - 1)
        yield f"broadcast of {count}", tensor
        whole = torch.empty(size * count)
        dist.all_gather_single(whole, values(rank, count))
        yield f"all-gather of {count}", whole
        whole = torch.empty(size * count)
        dist.all_to_all_single(whole, values(rank, size * count))
        yield f"all-to-all of {count}", whole
    parts = list(torch.empty(size, 7))
    dist.all_gather(parts, values(rank, 7))
    yield "all-gather to a list", torch.stack(parts)
    rows = [(rank + other) % 3 for other in range(size)]
    whole = torch.empty(sum(rows), 2)
    dist.all_to_all_single(whole, values(rank, sum(rows), 2), rows, rows)
    yield "uneven all-to-all", whole
    parts = list(torch.empty(size, 4)) if rank == size - 1 else None
    dist.gather(values(rank, 4), parts, size - 1)
    yield "gather", parts and torch.stack(parts)
    part = torch.empty(4)
    dist.scatter(part, list(values(rank, size, 4)) if rank == 0 else None, 0)
    yield "scatter", part
    objects = [None] * size
    dist.all_gather_object(objects, {"rank": "r" * rank})
    yield "objects", torch.tensor([len(item["rank"]) for item in objects])
    dist.barrier()


def messages(rank, size):
    after, before = (rank + 1) % size, (rank - 1) % size
    sends = [dist.isend(values(rank + tag, 5000 * tag + 1), after, tag=tag % 50) for tag in range(100)]
    for tag in [*range(49, -1, -1), *range(50, 100)]:
        tensor = torch.empty(5000 * tag + 1)
        dist.recv(tensor, before, tag=tag % 50)
        yield f"message {tag}", tensor.sum()
    for work in sends:
        work.wait()
    tensor = torch.empty(3)
    for work in dist.batch_isend_irecv([dist.P2POp(dist.isend, values(rank, 3), after),
                                        dist.P2POp(dist.irecv, tensor, before)]):
        work.wait()
    yield "batch", tensor.clone()
    dist.barrier()
    if rank == 0:
        heard = {dist.recv(tensor): tensor.clone() for _ in range(1, size)}
        yield "from any rank", torch.stack([heard[other] for other in range(1, size)])
    else:
        dist.send(values(rank, 3), 0)


def subgroups(rank, size):
    groups = [dist.new_group(members) for members in ([0, size - 1], [size - 2, size - 1], [0])]
    tensors = [values(rank + i, 50000) for i in range(3)]
    works = [dist.all_reduce(tensor, group=group, async_op=True) for tensor, group in zip(tensors, groups)
             if group != dist.GroupMember.NON_GROUP_MEMBER]
    for work in works:
        yield f"future of {len(works)}, {works.index(work)}", work.get_future().wait()[0]
    yield "subgroups", torch.stack(tensors)


def everything(rank, size):
    results = {name: value for part in (reductions, movements, messages, subgroups) for name, value in part(rank, size)}
    return results, counters()


def counters():
    return dist.group.WORLD.counters() if dist.get_backend() == "twill" else None


def meet_without_packets(rank, size):
    store = dist.group.WORLD.get_group_store()
    store.set(f"here {rank}", "")
    store.wait([f"here {other}" for other in range(size)])


def training(rank, size):
    return {style: train.train(style, 8) for style in ("ddp", "fsdp")}, counters()


class AgainstGloo(unittest.TestCase):
    def compare(self, function, size, least_packets, losses=(0, 0.01), tolerance=0):
        over_gloo = [results for results, _ in on_ranks(function, size, "gloo")]
        for loss in losses:
            over_twill = on_ranks(function, size, TWILL_TORCH_LOSS=str(loss))
            torch.testing.assert_close([results for results, _ in over_twill], over_gloo, rtol=0, atol=tolerance)
            for _, packets in over_twill:
                self.assertGreater(packets["received"], least_packets)
                self.assertAlmostEqual(packets["dropped"] / packets["sent"], loss, delta=loss / 2)
        return over_gloo

    def test_collectives_messages_and_subgroups(self):
        self.compare(everything, 3, 20000)
        self.compare(everything, 4, 20000, [0])

    def test_training_ends_with_the_same_bits(self):
        first, second = self.compare(training, 2, 8 * 2 * 1300)
        torch.manual_seed(0)
        torch.randn(256, 10)
        at_the_start = torch.nn.Linear(256, 1024).weight.flatten()
        for style in "ddp", "fsdp":
            self.assertTrue(torch.equal(first[style][2], second[style][2]))
            self.assertNotEqual(first[style][1], second[style][1])  # the ranks saw different data
            self.assertTrue(0 < (first[style][2][:len(at_the_start)] - at_the_start).abs().max() < 0.05)

    def test_training_on_three_ranks_differs_by_rounding_only(self):
        self.compare(training, 3, 8 * 2 * 1300, [0], 1e-5)


class ByItself(unittest.TestCase):
    def test_tensors_that_are_strided_shared_or_very_large(self):
        def run(rank, size):
            matrix = values(rank, 6, 8)
            dist.all_reduce(matrix[:, 2])
            wanted = values(rank, 6, 8)
            wanted[:, 2] = values(0, 6, 8)[:, 2] + values(1, 6, 8)[:, 2]
            assert torch.equal(matrix, wanted)
            if rank == 0:
                dist.send(matrix.t(), 1)
            else:
                dist.recv(matrix.view(6, 8).t(), 0)
                assert torch.equal(matrix[:, 3], values(0, 6, 8)[:, 3])

            whole = values(rank, 2, 9000)
            dist.all_gather_single(whole.view(-1), whole[rank])
            assert all(torch.equal(whole[i], values(i, 2, 9000)[i]) for i in range(2))
            whole = values(rank, 2, 90000)
            dist.all_to_all_single(whole, whole)
            assert all(torch.equal(whole[i], values(i, 2, 90000)[rank]) for i in range(2))
            parts = [torch.empty(1), torch.empty(2)]
            dist.all_gather(parts, values(rank, rank + 1))
            assert torch.equal(parts[1], values(1, 2))
            whole = torch.empty(2, 3)
            dist.gather_single(values(rank, 3), whole if rank == 1 else None, 1)
            assert rank == 0 or torch.equal(whole[0], values(0, 3))

            large = torch.arange(17000000, dtype=torch.int32) * (rank == 0)  # more than one WRITE
            (dist.send if rank == 0 else dist.recv)(large, 1 - rank)
            return torch.equal(large, torch.arange(17000000, dtype=torch.int32))
        self.assertEqual(on_ranks(run, 2), [True, True])

    def test_a_refused_call_leaves_the_group_working(self):
        def run(rank, size):
            for pattern, call in [
                ("no BAND of torch.float32", lambda: dist.all_reduce(torch.ones(1), ReduceOp.BAND)),
                ("no AVG of torch.int64", lambda: dist.all_reduce(torch.tensor([1]), ReduceOp.AVG)),
                ("dense", lambda: dist.all_reduce(torch.ones(1).to_sparse())),
                ("needs 4 elements", lambda: dist.all_gather_single(torch.ones(3), torch.ones(2))),
                ("3 rows", lambda: dist.all_to_all_single(torch.ones(3), torch.ones(3))),
                ("tag", lambda: dist.isend(torch.ones(1), 1 - rank, tag=-1)),
                ("another rank", lambda: dist.isend(torch.ones(1), rank)),
            ]:
                expect.assertRaisesRegex(ValueError, pattern, call)
            tensor = torch.ones(1)
            dist.all_reduce(tensor)
            return tensor.item()
        self.assertEqual(on_ranks(run, 2), [2, 2])

    def test_bad_settings_are_named(self):
        for name, value, pattern in [("LOSS", "1", "TWILL_TORCH_LOSS"), ("ADDRESS", "here", "'here' is not")]:
            with self.assertRaisesRegex(AssertionError, pattern):
                on_ranks(lambda rank, size: None, 1, **{f"TWILL_TORCH_{name}": value})

    def test_sizes_that_differ_fail_on_both_ranks(self):
        def run(rank, size):
            with expect.assertRaisesRegex(RuntimeError, "rank 0 sent 8 bytes where 12" if rank else "rank 1 has gone"):
                dist.broadcast(torch.ones(2 + rank), 0)
        self.assertEqual(on_ranks(run, 2), [None, None])

    def test_a_killed_rank_fails_the_others(self):
        def run(rank, size):
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
            meet_without_packets(rank, size)
            if rank == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            with expect.assertRaisesRegex(RuntimeError, "has gone"):
                model(torch.ones(4)).sum().backward() if rank == 0 else dist.recv(torch.ones(1), 1)
        self.assertEqual(on_ranks(run, 3), [None, DIED, None])

    def test_a_timeout_and_an_interrupt_end_a_wait(self):
        def run(rank, size):
            groups = [dist.new_group(timeout=timedelta(seconds=60)) for _ in range(4)]
            groups[0].set_timeout(timedelta(seconds=0.1))
            if rank == 0:
                expect.assertRaisesRegex(RuntimeError, "timed out, waiting for rank 1", dist.barrier, groups[0])
                expect.assertRaisesRegex(RuntimeError, "timed out", dist.barrier, groups[0])  # and for good
                work = dist.irecv(torch.ones(1), 1, groups[1])
                expect.assertRaisesRegex(RuntimeError, "timed out", work.wait, timedelta(seconds=0.1))
                for call in lambda: dist.barrier(groups[2]), lambda: dist.recv(torch.ones(1), 1, groups[3]):
                    with expect.assertRaises(KeyboardInterrupt):
                        threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
                        call()
                groups[3].abort()
            dist.barrier()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
        self.assertEqual(on_ranks(run, 2), [None, None])

    def test_a_stopped_rank_is_waited_for(self):
        def run(rank, size):
            if rank == 1:  # for longer than seven retries take
                subprocess.run(f"kill -STOP {os.getpid()}; sleep 2.5; kill -CONT {os.getpid()}", shell=True, check=True)
            tensor = torch.ones(100000)
            dist.all_reduce(tensor)
            return tensor.sum().item()
        self.assertEqual(on_ranks(run, 2), [200000, 200000])

    def test_an_idle_group_sends_nothing_and_strays_harm_nothing(self):
        def run(rank, size):
            before = counters()
            udp_port = struct.unpack("=3I", dist.group.WORLD._transport.card)[1]
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as stray:
                for length in 0, 5, 16, 100, 9000:
                    stray.sendto((b"\x04\x00\xff\xff\0\0\0" + bytes([3 - rank]) + bytes(9000))[:length],
                                 ("127.0.0.1", udp_port))
            time.sleep(0.6)
            expect.assertEqual(counters(), before)
            meet_without_packets(rank, size)
            dist.barrier()
        self.assertEqual(on_ranks(run, 2), [None, None])

    def test_a_rank_may_leave_at_once_under_heavy_loss(self):
        def run(rank, size):
            for _ in range(12):
                group = dist.new_group()
                (dist.send if rank == 0 else dist.recv)(torch.ones(3000), 1 - rank, group)
                dist.destroy_process_group(group)
                dist.barrier()
        self.assertEqual(on_ranks(run, 2, TWILL_TORCH_LOSS="0.25"), [None, None])


if __name__ == "__main__":
    unittest.main()
