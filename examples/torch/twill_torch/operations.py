"""The operations on tensors. Each collective returns when it is done; group.py runs them in the background."""
import contextlib
from typing import Iterator, Optional

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from .library import Collective, Operation, Reduction, Transport, Type

_EXCHANGE_TAG = -2  # group_run has -1, and the user's are not negative

_TYPES = {
    torch.bool: Type.U8, torch.int8: Type.I8, torch.uint8: Type.U8, torch.int16: Type.I16, torch.uint16: Type.U16,
    torch.int32: Type.I32, torch.uint32: Type.U32, torch.int64: Type.I64, torch.uint64: Type.U64,
    torch.float16: Type.F16, torch.bfloat16: Type.BF16, torch.float32: Type.F32, torch.float64: Type.F64,
}
_REDUCTIONS = {
    "SUM": Reduction.SUM, "AVG": Reduction.SUM, "PRODUCT": Reduction.PRODUCT, "MIN": Reduction.MIN,
    "MAX": Reduction.MAX, "BAND": Reduction.AND, "BOR": Reduction.OR, "BXOR": Reduction.XOR,
}


def check_tensors(*tensors: Tensor) -> None:
    for tensor in tensors:
        if tensor.device.type != "cpu" or tensor.layout != torch.strided:
            raise ValueError(f"twill takes dense tensors on the CPU, not {tensor.layout} on {tensor.device}")


class Combination:
    """A ReduceOp on a type of tensor, in the terms of reduce.h. Raises ValueError if there is no such thing."""

    def __init__(self, op: ReduceOp, dtype: torch.dtype) -> None:
        name = op.op.name
        self.averages = name == "AVG"
        if (name not in _REDUCTIONS or dtype not in _TYPES or (self.averages and not dtype.is_floating_point)
                or (name.startswith("B") and dtype.is_floating_point)):
            raise ValueError(f"twill has no {name} of {dtype}")
        self.type = _TYPES[dtype]
        self.reduction = Reduction.MAX if dtype == torch.bool and name == "SUM" else _REDUCTIONS[name]


def plain(tensor: Tensor) -> Tensor:
    """The tensor, or a copy if its memory does not hold its values in order."""
    return tensor.resolve_conj().resolve_neg().contiguous()


@contextlib.contextmanager
def _written(tensor: Tensor) -> Iterator[Tensor]:
    memory = plain(tensor)
    yield memory
    if memory is not tensor:
        tensor.copy_(memory)


def _apart(source: Tensor, target: Tensor) -> Tensor:
    """The source as an input, which must not change while the target is written."""
    shares = source.untyped_storage().data_ptr() == target.untyped_storage().data_ptr()
    return plain(source.clone() if shares else source)


class Operations:
    def __init__(self, transport: Transport, rank: int, ranks: int, timeout_s: float) -> None:
        self.transport, self.rank, self.ranks, self.timeout_s = transport, rank, ranks, timeout_s

    def _run(self, operation: Operation, count: int, output: Optional[Tensor], source: Optional[Tensor] = None,
             how: Optional[Combination] = None, root: int = 0) -> None:
        """Without `how`, the count is in bytes."""
        self.transport.run(Collective(
            operation, how.type if how else Type.U8, how.reduction if how else 0, self.rank, self.ranks, root, count,
            None if source is None else source.data_ptr(), None if output is None else output.data_ptr(),
            self.timeout_s))
        if how and how.averages and output is not None:
            output.div_(self.ranks)

    def barrier(self) -> None:
        self._run(Operation.BARRIER, 0, None)

    def broadcast(self, tensor: Tensor, root: int) -> None:
        with _written(tensor) as memory:
            self._run(Operation.BROADCAST, memory.nbytes, memory, root=root)

    def all_reduce(self, tensor: Tensor, how: Combination) -> None:
        with _written(tensor) as memory:
            self._run(Operation.ALL_REDUCE, memory.numel(), memory, how=how)

    def reduce(self, tensor: Tensor, how: Combination, root: int) -> None:
        with _written(tensor if self.rank == root else tensor.clone()) as memory:
            self._run(Operation.REDUCE, memory.numel(), memory, how=how, root=root)

    def reduce_scatter(self, output: Tensor, source: Tensor, how: Combination) -> None:
        with _written(output) as memory:
            self._run(Operation.REDUCE_SCATTER, memory.numel(), memory, _apart(source, memory), how)

    def all_gather(self, output: Tensor, source: Tensor) -> None:
        with _written(output) as memory:
            self._run(Operation.ALL_GATHER, source.nbytes, memory, _apart(source, memory))

    def exchange(self, outputs: dict[int, Tensor], sources: dict[int, Tensor]) -> None:
        """Gather, scatter and all-to-all, even or not: a tensor straight from and to each of these ranks."""
        with contextlib.ExitStack() as stack:
            landings = {rank: stack.enter_context(_written(tensor)) for rank, tensor in outputs.items()}
            written = {landing.untyped_storage().data_ptr() for landing in landings.values()}
            inputs = {rank: plain(tensor.clone() if tensor.untyped_storage().data_ptr() in written else tensor)
                      for rank, tensor in sources.items()}
            if self.rank in landings:
                landings[self.rank].view(-1).copy_(inputs[self.rank].view(-1))
            transfers = [self.transport.start(is_send, rank, _EXCHANGE_TAG, tensor.data_ptr(), tensor.nbytes)
                         for is_send, tensors in ((False, landings), (True, inputs))
                         for rank, tensor in tensors.items() if rank != self.rank]
            for transfer in transfers:
                self.transport.wait(transfer, self.timeout_s)
