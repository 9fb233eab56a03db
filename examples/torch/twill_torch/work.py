"""The handles that asynchronous calls return."""
import concurrent.futures
import threading
import time
from datetime import timedelta
from typing import Callable, Optional

import torch
import torch.distributed as dist
from torch import Tensor

from .library import Transport
from .operations import plain

_NO_TIMEOUT = timedelta(0)


def _call_and_settle(action: Callable[[], object], promise: torch.futures.Future, results: list[Tensor]) -> None:
    try:
        action()
    except Exception as error:
        promise.set_exception(error)
        raise
    promise.set_result(results)


def _visible_from_cxx(promise: torch.futures.Future) -> torch.futures.Future:
    """C++, and so DDP, sees an exception only if a callback raised it."""
    return promise.then(lambda settled: settled.value())


class CollectiveWork(dist.Work):
    def __init__(self, executor: concurrent.futures.Executor, transport: Transport, action: Callable[[], object],
                 results: list[Tensor]) -> None:
        super().__init__()
        self._transport, self._results = transport, results
        self._promise = torch.futures.Future()
        self._job = executor.submit(_call_and_settle, action, self._promise, results)

    def wait(self, timeout: Optional[timedelta] = _NO_TIMEOUT) -> bool:
        cause = "interrupted"
        try:
            concurrent.futures.wait([self._job], timeout.total_seconds() if timeout else None)
            cause = "timed out"
        finally:
            if not self._job.done():
                self._transport.abort(cause)
        self._job.result()
        return True

    def is_completed(self) -> bool:
        return self._job.done()

    def is_success(self) -> bool:
        return not self._job.done() or self._job.exception() is None

    def result(self) -> list[Tensor]:
        return self._results

    def get_future(self) -> torch.futures.Future:
        return _visible_from_cxx(self._promise)


class TransferWork(dist.Work):
    """A send or a receive. It goes on by itself, beside the collectives."""

    def __init__(self, transport: Transport, is_send: bool, rank: int, tag: int, tensor: Tensor,
                 timeout_s: float) -> None:
        super().__init__()
        self._transport, self._timeout_s, self._is_send = transport, timeout_s, is_send
        self._tensor, self._memory = tensor, plain(tensor)
        self._lock = threading.Lock()
        self._peer, self._error = rank, ""
        self._transfer: Optional[int] = transport.start(is_send, rank, tag, self._memory.data_ptr(), tensor.nbytes)

    def _finish(self) -> None:
        """Needs the lock. A transfer that has not ended has timed out."""
        transfer, self._transfer = self._transfer, None
        if transfer is None:
            return
        try:
            self._peer = self._transport.wait(transfer, 0)
        except RuntimeError as error:
            self._error = str(error)
            return
        if not self._is_send and self._memory is not self._tensor:
            with torch.inference_mode():
                self._tensor.copy_(self._memory)

    def wait(self, timeout: Optional[timedelta] = _NO_TIMEOUT) -> bool:
        deadline = time.monotonic() + (timeout.total_seconds() if timeout else self._timeout_s)
        with self._lock:
            # In slices, between which Python handles its signals.
            while self._transfer and not self._transport.ends_within(self._transfer, 0.1):
                if time.monotonic() > deadline:
                    break
            self._finish()
        if self._error:
            raise RuntimeError(self._error)
        return True

    def is_completed(self) -> bool:
        if not self._lock.acquire(blocking=False):
            return False  # another thread is waiting for it
        try:
            if self._transfer and self._transport.ends_within(self._transfer, 0):
                self._finish()
            return self._transfer is None
        finally:
            self._lock.release()

    def is_success(self) -> bool:
        return not self._error

    def result(self) -> list[Tensor]:
        return [self._tensor]

    def _source_rank(self) -> int:
        return self._peer

    source_rank = _source_rank

    def get_future(self) -> torch.futures.Future:
        promise = torch.futures.Future()
        threading.Thread(target=_call_and_settle, args=(self.wait, promise, self.result()), daemon=True).start()
        return _visible_from_cxx(promise)
