"""Refuses work that cannot fit, before the system kills the process for it."""

from pathlib import Path

import torch

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available(device: torch.device) -> int | None:
    """The bytes that could be allocated now, where the device tells."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if device.type != "cpu":
        return None
    import psutil

    memory = psutil.virtual_memory()  # the other systems make room by swapping, and kill nobody
    bounds = [memory.available if psutil.LINUX else memory.total]
    bounds += [int(text) for text in map(_read, _CONTAINER_LIMITS) if text.isdecimal()]
    return min(bounds)


def require(size: int, device: torch.device, purpose: str) -> None:
    free = available(device)
    if free is not None and size > free:
        raise ValueError(
            f"{purpose} needs {size / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB is "
            f"available on {device}; the need grows with the square of the width"
        )


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
