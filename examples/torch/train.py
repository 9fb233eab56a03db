"""An ordinary data-parallel training script. Start it with torchrun; nothing in it knows of twill."""
import argparse
import hashlib
import sys

import torch
import torch.distributed as dist
from torch import Tensor, nn


def wrap(model: nn.Module, style: str) -> nn.Module:
    if style == "ddp":
        return nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
    from torch.distributed.fsdp import fully_shard

    mesh = dist.device_mesh.init_device_mesh("cpu", (dist.get_world_size(),))
    for layer in model.children():
        if isinstance(layer, nn.Linear):
            fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def train(style: str, steps: int) -> tuple[float, float, Tensor]:
    """Returns the first and the last loss, and all the weights."""
    torch.manual_seed(0)
    teacher = torch.randn(256, 10)
    model = wrap(nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)),
                 style)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    torch.manual_seed(1 + dist.get_rank())  # each rank sees other data
    losses = []
    for _ in range(steps):
        inputs = torch.randn(64, 256)
        loss = nn.functional.cross_entropy(model(inputs), (inputs @ teacher).argmax(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    whole = [weights.full_tensor() if style == "fsdp" else weights for weights in model.parameters()]
    return losses[0], losses[-1], torch.cat([weights.detach().flatten() for weights in whole])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="gloo")
    parser.add_argument("--style", choices=["ddp", "fsdp"], nargs="+", default=["ddp"])
    parser.add_argument("--steps", type=int, default=20)
    arguments = parser.parse_args()
    dist.init_process_group(arguments.backend)
    for style in arguments.style:
        first, last, weights = train(style, max(arguments.steps, 1))
        digest = hashlib.sha256(weights.numpy().tobytes()).hexdigest()[:16]
        sys.stdout.write(f"{style}, rank {dist.get_rank()}: loss {first:.3f} to {last:.3f}, weights {digest}\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
