"""What the runner replaces, as far as it can be tried without a GPU: streams and launch errors."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

from segacil_ext.ops import devices
from segacil_ext.ops.cuda import Kernels
from tests.cuda import machine_code


def test_a_launch_takes_its_own_devices_current_stream_under_a_guard(monkeypatch):
    device, events = torch.device("cuda", 3), []

    @contextmanager
    def guard(selected):
        events.append(selected)
        yield
        events.append("restored")

    module = SimpleNamespace(
        slice_bytes=64,
        float64=None,
        Queue=lambda *queue: queue,
        Operand=lambda *_: None,
        downdate=lambda queue, *_: events.append(queue),
    )
    monkeypatch.setattr(torch.cuda, "device", guard)
    monkeypatch.setattr(torch.cuda, "current_stream", {device: SimpleNamespace(cuda_stream=77)}.get)
    Kernels(module, device, 5, False).downdate(torch.eye(8).double(), torch.eye(8).double())
    assert events == [device, (3, 77, 5, False), "restored"]


def test_the_shipped_binary_raises_when_it_cannot_launch():
    """The cause is the missing driver or, where there is one, the device's number."""
    machine_code.binary()
    module = devices._module()
    with pytest.raises(RuntimeError, match=r"^cudaError(InsufficientDriver|\w+Device|StubLibrary)"):
        module.downdate(module.Queue(9999, 0, 1, False), module.Operand(0, 1, 1, False), 0)


def test_a_panel_that_could_overflow_an_int32_is_refused(runner):
    panel = runner.Operand(0, 1, 132_104 // 64 + 1, True)
    with pytest.raises(ValueError, match="too many rows"):
        runner.int8.add_gram(runner.Queue(0, 0, 1, False), panel, 0, 0)
