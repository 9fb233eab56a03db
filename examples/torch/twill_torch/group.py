"""The process group. Its methods have the names and arguments that PyTorch gives them.

Each checks its arguments in the caller's thread, and queues the work for one other thread. So collectives keep their
order, and DDP's overlap with the backward pass.
"""
import atexit
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any, Callable, Iterable, Optional, Sequence

import torch
import torch.distributed as dist
from torch import Tensor

from .library import ANY_RANK, Transport
from .operations import Combination, Operations, check_tensors
from .work import CollectiveWork, TransferWork

Tensors = list[Tensor]


def _only(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise ValueError(f"twill takes one tensor from each rank, not {len(items)}")
    return items[0]


def _each(operation: Callable[..., None], jobs: Sequence[tuple[Any, ...]]) -> Callable[[], None]:
    def run() -> None:
        for arguments in jobs:
            operation(*arguments)

    return run


def _combination(opts: Any, tensor: Tensor) -> Combination:
    return Combination((opts or dist.AllreduceOptions()).reduceOp, tensor.dtype)


def _check_sizes(whole: Tensor, part: Tensor, parts: int) -> None:
    if whole.dtype != part.dtype or whole.numel() != parts * part.numel():
        raise ValueError(f"twill needs {parts * part.numel()} elements of {part.dtype} to go with {part.numel()}, "
                         f"and got {whole.numel()} of {whole.dtype}")


class TwillGroup(dist.ProcessGroup):
    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self._store, self._name, self._description = store, "", ""
        self._transport = Transport(rank, size)
        self._transport.connect(self._trade_cards(store, rank, size))
        self._operations = Operations(self._transport, rank, size, timeout.total_seconds())
        self._executor = ThreadPoolExecutor(1, "twill")
        self._transfers: set[TransferWork] = set()  # keeps their memory, whether or not anyone waits
        self._is_shut_down = False
        atexit.register(self.shutdown)

    def _trade_cards(self, store: dist.Store, rank: int, size: int) -> list[bytes]:
        """A store can outlive a group, so each new group of the same name has keys of its own."""
        generation = store.add(f"twill/groups of {rank}", 1)
        store.set(f"twill/{generation}/{rank}", self._transport.card)
        return [store.get(f"twill/{generation}/{other}") for other in range(size)]

    def _check_open(self) -> None:
        if self._is_shut_down or not self._transport.is_ours():
            raise RuntimeError("twill: the group has been shut down, or was made before a fork")

    def _submit(self, action: Callable[[], object], results: Tensors, sources: Iterable[Tensor] = ()) -> dist.Work:
        check_tensors(*results, *sources)
        self._check_open()
        return CollectiveWork(self._executor, self._transport, torch.inference_mode()(action), results)

    def _by_rank(self, tensors: Sequence[Tensor]) -> dict[int, Tensor]:
        if len(tensors) != self.size():
            raise ValueError(f"twill needs one tensor for each of {self.size()} ranks, and got {len(tensors)}")
        return dict(enumerate(tensors))

    def _root(self, opts: Any) -> int:
        if not 0 <= opts.rootRank < self.size():
            raise ValueError(f"twill: the root {opts.rootRank} is not a rank of the group")
        return int(opts.rootRank)

    def _exchange(self, outputs: dict[int, Tensor], sources: dict[int, Tensor]) -> dist.Work:
        if self.rank() in outputs:
            _check_sizes(outputs[self.rank()], sources[self.rank()], 1)
        return self._submit(lambda: self._operations.exchange(outputs, sources), [*outputs.values()], sources.values())

    # Collectives

    def barrier(self, opts: Any = None) -> dist.Work:
        return self._submit(self._operations.barrier, [])

    def broadcast(self, tensors: Tensors, opts: Any) -> dist.Work:
        tensor, root = _only(tensors), self._root(opts)
        return self._submit(lambda: self._operations.broadcast(tensor, root), [tensor])

    def allreduce(self, tensors: Tensors, opts: Any = None) -> dist.Work:
        return self.allreduce_coalesced([_only(tensors)], opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> dist.Work:
        jobs = [(tensor, _combination(opts, tensor)) for tensor in tensors]
        return self._submit(_each(self._operations.all_reduce, jobs), list(tensors))

    def reduce(self, tensors: Tensors, opts: Any) -> dist.Work:
        tensor, root = _only(tensors), self._root(opts)
        how = _combination(opts, tensor)
        return self._submit(lambda: self._operations.reduce(tensor, how, root), [tensor])

    def allgather(self, outputs: list[Tensors], sources: Tensors, opts: Any = None) -> dist.Work:
        return self._exchange(self._by_rank(_only(outputs)), self._by_rank([_only(sources)] * self.size()))

    def all_gather_single(self, output: Tensor, source: Tensor, opts: Any = None) -> dist.Work:
        return self.all_gather_single_coalesced([output], [source], opts)

    def all_gather_single_coalesced(self, outputs: Tensors, sources: Tensors, opts: Any = None) -> dist.Work:
        jobs = list(zip(outputs, sources, strict=True))
        for output, source in jobs:
            _check_sizes(output, source, self.size())
        return self._submit(_each(self._operations.all_gather, jobs), list(outputs), sources)

    def reduce_scatter(self, outputs: Tensors, sources: list[Tensors], opts: Any = None) -> dist.Work:
        output, parts = _only(outputs), self._by_rank(_only(sources))
        _check_sizes(output, parts[self.rank()], 1)
        how = _combination(opts, output)

        def reduce_each() -> None:  # the parts may differ in size
            for root, part in parts.items():
                ours = output.copy_(part.reshape_as(output)) if root == self.rank() else part
                self._operations.reduce(ours, how, root)

        return self._submit(reduce_each, [output], parts.values())

    def reduce_scatter_single(self, output: Tensor, source: Tensor, opts: Any = None) -> dist.Work:
        return self.reduce_scatter_single_coalesced([output], [source], opts)

    def reduce_scatter_single_coalesced(self, outputs: Tensors, sources: Tensors, opts: Any = None) -> dist.Work:
        jobs = [(output, source, _combination(opts, output)) for output, source in zip(outputs, sources, strict=True)]
        for output, source, _ in jobs:
            _check_sizes(source, output, self.size())
        return self._submit(_each(self._operations.reduce_scatter, jobs), list(outputs), sources)

    def alltoall(self, outputs: Tensors, sources: Tensors, opts: Any = None) -> dist.Work:
        return self._exchange(self._by_rank(outputs), self._by_rank(sources))

    def all_to_all_single(self, output: Tensor, source: Tensor, output_rows: list[int], source_rows: list[int],
                          opts: Any = None) -> dist.Work:
        outputs, sources = self._split(output, output_rows), self._split(source, source_rows)
        _check_sizes(outputs[self.rank()], sources[self.rank()], 1)
        return self._submit(lambda: self._operations.exchange(outputs, sources), [output], [source])

    def _split(self, tensor: Tensor, rows: list[int]) -> dict[int, Tensor]:
        if not rows and len(tensor) % self.size() != 0:
            raise ValueError(f"twill cannot share {len(tensor)} rows evenly among {self.size()} ranks")
        return self._by_rank(tensor.detach().split(rows or [len(tensor) // self.size()] * self.size()))

    def gather(self, outputs: list[Tensors], sources: Tensors, opts: Any) -> dist.Work:
        root = self._root(opts)
        return self._exchange(self._by_rank(_only(outputs)) if root == self.rank() else {}, {root: _only(sources)})

    def gather_single(self, output: Tensor, source: Tensor, opts: Any) -> dist.Work:
        if self._root(opts) != self.rank():
            return self.gather([], [source], opts)
        _check_sizes(output, source, self.size())
        return self.gather([list(output.detach().view(self.size(), source.numel()))], [source], opts)

    def scatter(self, outputs: Tensors, sources: list[Tensors], opts: Any) -> dist.Work:
        root = self._root(opts)
        return self._exchange({root: _only(outputs)}, self._by_rank(_only(sources)) if root == self.rank() else {})

    # Point to point

    def _forget_finished(self) -> None:
        self._transfers.difference_update([work for work in self._transfers.copy() if work.is_completed()])

    def _transfer(self, is_send: bool, tensors: Tensors, rank: Optional[int], tag: int) -> dist.Work:
        tensor = _only(tensors)
        check_tensors(tensor)
        self._check_open()
        if tag < 0 or (rank is not None and (rank == self.rank() or not 0 <= rank < self.size())):
            raise ValueError(f"twill needs another rank of the group and a tag of 0 or more, not {rank} and {tag}")
        self._forget_finished()
        work = TransferWork(self._transport, is_send, ANY_RANK if rank is None else rank, tag, tensor,
                            self._operations.timeout_s)
        self._transfers.add(work)
        return work

    def send(self, tensors: Tensors, rank: int, tag: int) -> dist.Work:
        return self._transfer(True, tensors, rank, tag)

    def recv(self, tensors: Tensors, rank: int, tag: int) -> dist.Work:
        return self._transfer(False, tensors, rank, tag)

    def recv_anysource(self, tensors: Tensors, tag: int) -> dist.Work:
        return self._transfer(False, tensors, None, tag)

    recvAnysource = recv_anysource

    # Its life and its names

    def counters(self) -> dict[str, int]:
        """Packets so far: sent, resent, received, and dropped on purpose."""
        return self._transport.counters()

    def set_timeout(self, timeout: timedelta) -> None:
        self._operations.timeout_s = timeout.total_seconds()

    def abort(self) -> None:
        if self._transport.is_ours():
            self._transport.abort("the group was aborted")
        self.shutdown()

    def shutdown(self) -> None:
        if self._is_shut_down or not self._transport.is_ours():
            return
        self._is_shut_down = True
        atexit.unregister(self.shutdown)
        self._executor.shutdown()
        self._transport.leave()
        self._forget_finished()
        if os.environ.get("TWILL_TORCH_STATS"):
            counts = ", ".join(f"{count} {name}" for name, count in self.counters().items())
            sys.stderr.write(f"twill: group {self._name}, rank {self.rank()} of {self.size()}: packets {counts}\n")

    def _get_backend(self, device: torch.device) -> "TwillGroup":
        """PyTorch asks a group's backend what it supports. This group is its own."""
        if device.type != "cpu":
            raise RuntimeError(f"twill has no backend for {device.type}")
        return self

    def get_group_store(self) -> dist.Store:
        return self._store

    def getBackendName(self) -> str:
        return "twill"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description
