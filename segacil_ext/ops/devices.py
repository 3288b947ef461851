"""Chooses, on the first use of each GPU, between the CUDA kernels and plain torch."""

import os
import threading
import warnings
from dataclasses import dataclass
from functools import cache
from types import ModuleType

import torch
from torch import Tensor

from segacil_ext.ops import cpu, fallback, native, reference, trial
from segacil_ext.ops.backend import Backend
from segacil_ext.ops.cuda import Kernels

# For `cp.async`, and for these shapes of `mma`.
_MIN_CAPABILITY = (8, 0)


@dataclass(frozen=True)
class Choice:
    backend: Backend
    cause: str | None = None  # why it is not the kernels


_choices: dict[torch.device, Choice] = {}
_warned: set[torch.device] = set()
_choosing = threading.Lock()


def backend(device: torch.device) -> Backend:
    """Who runs the operators on `device`, where the CPU kernels do not."""
    if device.type != "cuda":
        return reference
    choice = _choice(device)
    if choice.cause and device not in _warned:
        _warned.add(device)
        message = f"segacil_ext runs on {device} in plain torch, which is slower: {choice.cause}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return choice.backend


def build_info() -> dict[str, object]:
    """What is in use: "cpu" names the instruction set; "cuda" is None without CUDA kernels."""
    return {"cpu": cpu.instruction_set(), "cuda": _cuda_build()}


def describe_devices() -> dict[str, str]:
    """For each device, which path is in use and, for a fallback, why. It tries each GPU."""
    paths = {"cpu": f"{cpu.instruction_set()} kernels"}
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        device = torch.device("cuda", index)
        try:
            name, cause = torch.cuda.get_device_name(device), _choice(device).cause
        except RuntimeError as error:  # such as a GPU that another process has filled
            paths[str(device)] = f"not usable now: {_first_line(error)}"
        else:
            paths[f"{device} ({name})"] = f"plain torch: {cause}" if cause else "CUDA kernels"
    return paths


def _cuda_build() -> dict[str, object] | None:
    """What the CUDA kernels were compiled with and for, or None if they cannot be loaded."""
    try:
        module = _module()
    except ImportError:
        return None
    return {"toolkit": module.toolkit, "architectures": module.architectures.split()}


def has_bfloat16(device: torch.device) -> bool:
    """Whether it multiplies bfloat16 in hardware."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= _MIN_CAPABILITY
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def with_float64(device: torch.device) -> torch.device:
    """Where all but the encoder works. Apple's GPUs have no float64."""
    return torch.device("cpu") if device.type == "mps" else device


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor.to(device)`, but an upload does not wait for the GPU's queue.

    It goes through a pinned copy of its own, which torch keeps until the GPU has read it.
    """
    if not tensor.is_cpu or device.type != "cuda":
        return tensor.to(device)
    return torch.empty_like(tensor, pin_memory=True).copy_(tensor).to(device, non_blocking=True)


@cache
def _module() -> ModuleType:
    return native.load("cuda")


def _choice(device: torch.device) -> Choice:
    with _choosing:
        if device not in _choices:
            _choices[device] = _choose(device)
        return _choices[device]


def _choose(device: torch.device) -> Choice:
    kernels = _kernels(device)
    if isinstance(kernels, str):
        cause = kernels
    elif fault := _fault(kernels, device):
        cause = f"the CUDA kernels {fault}"
    else:
        return Choice(kernels)
    if fault := _fault(fallback, device):
        return Choice(reference, f"{cause}; and torch's int8 products {fault}, so all is float64")
    return Choice(fallback, cause)


def _kernels(device: torch.device) -> Kernels | str:
    """The kernels, or why they are not worth a trial."""
    if os.environ.get("SEGACIL_CUDA") == "0":
        return "SEGACIL_CUDA is 0"
    if torch.version.hip:
        return "the kernels are for NVIDIA GPUs"
    gpu = torch.cuda.get_device_properties(device)
    if (gpu.major, gpu.minor) < _MIN_CAPABILITY:
        return f"the kernels need compute capability 8.0, and this GPU has {gpu.major}.{gpu.minor}"
    try:
        hopper = (gpu.major, gpu.minor) == (9, 0) and "sm_90a" in _module().architectures.split()
        return Kernels(_module(), device, gpu.multi_processor_count, hopper)
    except ModuleNotFoundError:
        return "it was built without CUDA; put nvcc on PATH and install it again"
    except ImportError as error:
        return str(error)


def _fault(candidate: Backend, device: torch.device) -> str | None:
    try:
        mismatch = trial.first_mismatch(candidate, device)
    except torch.OutOfMemoryError:
        raise  # says nothing of the candidate, so the next use tries again
    except RuntimeError as error:  # such as a driver that is older than the build's toolkit
        return f"could not run ({_first_line(error)})"
    return mismatch and f"got the {mismatch} wrong in a trial"


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
