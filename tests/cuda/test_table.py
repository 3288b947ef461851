"""The GPU benchmark runs, and never passes off another path's times as the kernels'."""

import sys

import pytest
import torch

from benchmarks.gpu import table
from segacil_ext.ops import devices, fallback


def test_a_rehearsal_fills_the_table_and_says_what_it_is(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["table", "--rehearse"])
    table.main()
    lines = capsys.readouterr().out.splitlines()
    assert "not GPU times" in lines[0]
    ours = [line for line in lines if line.startswith(("| kernels", "| fit_step"))]
    errors = [float(line.split("|")[-2]) for line in ours]
    assert len(errors) == 10
    assert all(error < 1e-9 for error in errors)


@pytest.mark.parametrize("present", [False, True])
def test_nothing_is_timed_without_the_kernels(monkeypatch, present):
    monkeypatch.setattr(sys, "argv", ["table"])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: present)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(devices, "backend", lambda _: fallback)
    with pytest.raises(SystemExit, match="no GPU runs the CUDA kernels"):
        table.main()
