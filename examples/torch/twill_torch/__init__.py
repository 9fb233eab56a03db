"""The torch.distributed backend "twill". PyTorch finds it by the entry points in the folder beside this package."""
import os


def register() -> None:
    """Makes the name "twill" known. PyTorch calls this when it first meets that name."""
    import torch.distributed as dist

    from .group import TwillGroup

    if "TWILL" not in dist.Backend._plugins:
        dist.Backend.register_backend("twill", TwillGroup, devices=["cpu"])


def autoload() -> None:
    """Runs at the end of `import torch`."""
    if os.environ.get("TWILL_TORCH_REPLACE_GLOO"):
        import torch.distributed as dist

        register()
        dist.Backend._plugins["GLOO"] = dist.Backend._plugins["TWILL"]
