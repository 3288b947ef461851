"""Where the work runs: the device and, under torchrun, the team."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist

from segacil_ext.errors import about
from segacil_ext.team import Team

_TIMEOUT = "1800"  # seconds that a worker waits for the slowest


def choose_device(name: str | None) -> torch.device:
    """Under torchrun, "cuda" is the GPU of the worker's local rank."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        device = None
    if (
        device is None
        or device.type not in ("cpu", "cuda", "mps")
        or name not in (None, "", str(device))
    ):
        raise about(
            ValueError(f"the device must be cpu, cuda, cuda:N or mps, not {name!r}"), "device"
        )
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise ValueError("there is no device mps: torch finds no GPU of Apple's")
    if device.type == "cuda":
        if device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        if device.index >= (found := torch.cuda.device_count()):
            raise ValueError(f"there is no device {device}: torch finds {found} GPUs")
    return device


@contextmanager
def joined(device: torch.device) -> Iterator[Team]:
    """The workers that torchrun has started, or this process alone. They fail together."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Team()
        return
    seconds = os.environ.get("SEGACIL_TIMEOUT") or _TIMEOUT
    if not seconds.isdecimal() or len(seconds) > 9 or not int(seconds):
        raise ValueError(f"SEGACIL_TIMEOUT must be a whole number of seconds, not {seconds!r}")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, timeout=timedelta(seconds=int(seconds)))
    try:
        team = Team(dist.group.WORLD)
        with team.together():
            yield team
    finally:
        dist.destroy_process_group()
