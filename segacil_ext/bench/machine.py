"""The hardware, to stand beside every figure."""

import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from segacil_ext import __version__
from segacil_ext.ops.devices import describe_devices, has_bfloat16


def describe(device: torch.device) -> dict[str, Any]:
    paths = describe_devices()
    return {
        "processor": _processor(),
        "threads": torch.get_num_threads(),
        "device": next(name for name in paths if name.split()[0] == str(device)),
        "kernels": next(path for name, path in paths.items() if name.split()[0] == str(device)),
        "bfloat16": has_bfloat16(device),
        "torch": str(torch.__version__),
        "segacil_ext": __version__,
    }


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
