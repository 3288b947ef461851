"""Checks each call of the operators of pixel rows, and chooses who runs it."""

import torch
from torch import Tensor

from segacil_ext.ops.checks import dense
from segacil_ext.ops.pixels import cpu, reference
from segacil_ext.ops.pixels.axis import Axis


def filter_bank(channels: Tensor, gains: reference.Gains) -> Tensor:
    """`reference.filter_bank`, to the bit."""
    dense("channels", channels, torch.float32, (None, None, None), channels)
    if min(channels.shape[1:]) <= 2 * reference.REACH:
        raise ValueError(f"the channels must have a margin of {reference.REACH} pixels")
    if len(gains) != 1 + reference.SCALES:
        raise ValueError("the channel and each scale must have their gains")
    return (cpu.filter_bank if channels.is_cpu else reference.filter_bank)(channels, gains)


def score(
    cells: Tensor, filters: Tensor, down: Axis, across: Axis, projection: Tensor, weight: Tensor
) -> Tensor:
    """`reference.score` within float32's rounding, for tensors on the CPU. It makes no row."""
    if not cells.is_cpu:
        raise ValueError("only the CPU scores pixels without making their rows")
    dense("cells", cells, torch.float32, (None, None, None), cells)
    dense("filters", filters, torch.int8, (None, len(down), len(across)), cells)
    dense("projection", projection, torch.int8, (cells.shape[2] + len(filters), None), cells)
    dense("weight", weight, torch.float64, (projection.shape[1], None), cells)
    for axis, count in zip((down, across), cells.shape[:2], strict=True):
        dense("an axis", axis.before, torch.int64, (len(axis.share),), cells)
        if not len(axis) or not 0 <= axis.before.min() <= axis.before.max() < count:
            raise ValueError("there must be pixels, and they must lie among the cells")
    return cpu.score(cells, filters, down, across, projection, weight)


def smooth(scores: Tensor, picture: Tensor) -> Tensor:
    """`reference.smooth`, to the bit."""
    scores, picture = scores.contiguous(), picture.contiguous()
    dense("scores", scores, torch.float32, (None, None, None), scores)
    dense("picture", picture, torch.float32, (3, *scores.shape[1:]), scores)
    return cpu.smooth(scores, picture) if scores.is_cpu else reference.smooth(scores, picture)
