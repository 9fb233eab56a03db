"""Runs a function on several ranks. They are forked, since importing PyTorch is most of a test's time."""
import multiprocessing
import os
import tempfile
import traceback
from datetime import timedelta

import torch
import torch.distributed as dist

torch.set_num_threads(1)
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
DIED = "died"


def _be_rank(function, backend, rank, size, folder, environment):
    os.environ.update(environment)
    try:
        dist.init_process_group(backend, f"file://{folder}/store", timedelta(seconds=120), size, rank)
        outcome = (True, function(rank, size))
        if dist.is_initialized():
            dist.destroy_process_group()
    except BaseException:
        outcome = (False, traceback.format_exc())
    torch.save(outcome, f"{folder}/{rank}")


def on_ranks(function, size, backend="twill", **environment):
    """Returns what function(rank, size) returned on each rank, or DIED. Raises if it raised on any."""
    with tempfile.TemporaryDirectory() as folder:
        context = multiprocessing.get_context("fork")
        processes = [context.Process(target=_be_rank, args=(function, backend, rank, size, folder, environment))
                     for rank in range(size)]
        try:
            for process in processes:
                process.start()
            for process in processes:
                process.join(300)
                assert not process.is_alive(), "a rank hangs"
        finally:
            for process in processes:
                process.kill()
        paths = [f"{folder}/{rank}" for rank in range(size)]
        outcomes = [torch.load(path, weights_only=False) if os.path.exists(path) else (True, DIED) for path in paths]
    assert all(passed for passed, _ in outcomes), "\n".join(text for passed, text in outcomes if not passed)
    return [value for _, value in outcomes]
