"""Collects the memory benchmark's figures, and prints them at the end."""

import pytest
import torch

from segacil_ext.bench.machine import describe

_PEAKS = pytest.StashKey[dict]()


@pytest.fixture
def peaks(request):
    return request.config.stash.setdefault(_PEAKS, {})


def pytest_terminal_summary(terminalreporter, config):
    write = terminalreporter.write_line
    write(f"\n{describe(torch.device('cpu'))}")
    if peaks := config.stash.get(_PEAKS, {}):
        write(f"\n{'peak memory above the imports':<48}{'GiB':>6}")
        for name, size in peaks.items():
            write(f"{name:<48}{size / 2**30:>6.2f}")
