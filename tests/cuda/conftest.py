"""A test that takes `device` runs the CUDA kernels on the host runner, and on any GPU.

SEGACIL_TEST_TARGET=runner or gpu picks one, and then a missing GPU is a failure.
"""

import os
from unittest import mock

import pytest
import torch

from segacil_ext.head import inverse
from segacil_ext.ops import devices, library, trial
from segacil_ext.ops.cuda import Kernels
from tests.cuda import toolchain
from tests.cuda.targets import RunnerKernels, load_runner

CHOSEN = os.environ.get("SEGACIL_TEST_TARGET")
TARGETS = [CHOSEN] if CHOSEN else ["runner", *["gpu"] * torch.cuda.is_available()]


@pytest.fixture(scope="session")
def runner():
    """The module `_cuda`, built for the host."""
    return load_runner(os.environ.get("SEGACIL_TEST_RUNNER") or toolchain.build_runner())


@pytest.fixture
def gpu():
    """A GPU that runs the kernels. On one that has fallen back, a test would prove nothing.

    The large trial has a test of its own: compute-sanitizer would take minutes over it.
    """
    if CHOSEN == "runner" or (CHOSEN is None and not torch.cuda.is_available()):
        pytest.skip("needs a GPU")
    assert torch.cuda.is_available(), "torch finds no GPU"
    device = torch.device("cuda", torch.cuda.current_device())
    with mock.patch.object(trial, "LARGE", trial.SMALL):
        assert isinstance(devices.backend(device), Kernels), devices.describe_devices()
    return device


@pytest.fixture(params=TARGETS)
def device(request, monkeypatch):
    """A device whose tensors the operators give to the CUDA kernels."""
    if request.param == "gpu":
        return request.getfixturevalue("gpu")
    assert request.param == "runner", "SEGACIL_TEST_TARGET must be runner or gpu"
    kernels = RunnerKernels(request.getfixturevalue("runner"))
    monkeypatch.setattr(library, "_backend", lambda _: kernels)
    monkeypatch.setattr(devices, "backend", lambda _: kernels)
    monkeypatch.setattr(inverse, "_stays_whole", lambda _: True)
    return torch.device("cpu")


@pytest.fixture
def kernels(device):
    return devices.backend(device)


def use_loop(request, monkeypatch, hopper):
    """int8 has two main loops. The runner has both, and so has an H100."""
    if name := next((n for n in ("device", "gpu") if n in request.fixturenames), None):
        kernels = devices.backend(request.getfixturevalue(name))
        if hopper and kernels.device.type == "cuda" and not kernels.hopper:
            pytest.skip("needs a GPU of compute capability 9.0")
        monkeypatch.setattr(kernels, "hopper", hopper)


@pytest.fixture(params=["mma", "hopper"])
def loop(request, monkeypatch):
    use_loop(request, monkeypatch, request.param == "hopper")


@pytest.fixture(params=["int8", "int8-hopper", "float64"])
def precision(request, monkeypatch):
    use_loop(request, monkeypatch, request.param == "int8-hopper")
    return request.param.removesuffix("-hopper")


@pytest.fixture(autouse=True)
def _poisoned_allocations(monkeypatch):
    """A new buffer could hold the right answer by chance, left there by the call before."""
    new_empty = torch.Tensor.new_empty

    def poisoned(*arguments, **options):
        tensor = new_empty(*arguments, **options)
        return tensor.fill_(torch.nan if tensor.is_floating_point() else 113)

    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned)
