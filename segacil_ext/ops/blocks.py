"""How work is cut up, so that memory does not grow with the rows and Ctrl-C gets its turn."""

from collections.abc import Iterator

import torch
from torch import Tensor

# Each panel reads and writes all of G, which is a small cost from about this many rows on.
PANEL_ROWS = 2048

CPU_PANEL_ROWS = 2 * PANEL_ROWS  # of the int8 sums

# The float64 kernel takes as many bytes at a time, so that the same blocks fit the caches.
FLOAT64_PANEL_ROWS = PANEL_ROWS // 8

# A GPU adds rows so much faster than it moves G that its panels must be longer: at width 8192 this
# is 65,536 rows in int8. The most rows are half of what an int32 sum can take.
_GPU_PANEL_BYTES = 2**29
_GPU_PANEL_ROWS = range(128, 2**16 + 1, 128)

# Rows of a triangle that go to one BLAS call. The waste above the diagonal is BAND / width.
BAND = 512


def panel_rows(projection: Tensor, device: torch.device) -> int:
    """The rows that `device` should be given at a time."""
    return gpu_panel_rows(projection) if device.type == "cuda" else CPU_PANEL_ROWS


def gpu_panel_rows(projection: Tensor) -> int:
    fit = _GPU_PANEL_BYTES // (max(projection.shape) * projection.element_size())
    rows = _GPU_PANEL_ROWS
    return max(rows[0], min(rows[-1], fit - fit % rows.step))


def spans(count: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
