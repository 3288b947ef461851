"""Checks what callers hand to a head, and turns it into labelled rows."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from segacil_ext.ops.blocks import spans
from segacil_ext.ops.checks import FEATURE_DTYPES
from segacil_ext.ops.devices import moved

MAX_CLASSES = 4096
IGNORED = -1  # what `grid_labels` makes of the ignore index

# The float64 precision squares its features; below this no sum can overflow.
_MAX_FLOAT64_FEATURE = 1e100

# Mask pixels that are checked together. Each check copies them as int64, and waits for a GPU.
_CHECKED_PIXELS = 2**23


def check_features(features: object, projection: Tensor, constant: float = 0) -> Tensor:
    """The features, detached, if they are (N, d) or (B, d, h, w) and finite.

    A constant other than zero is put after them, as one more feature.
    """
    features = _dense("features", features).detach()
    if features.dtype not in FEATURE_DTYPES:
        raise TypeError(
            f"features must be float16, bfloat16, float32 or float64, not {features.dtype}"
        )
    shape, size = tuple(features.shape), len(projection) - bool(constant)
    if len(shape) not in (2, 4):
        raise ValueError(f"features must have shape (N, {size}) or (B, {size}, h, w), not {shape}")
    if shape[1] != size:
        raise ValueError(
            f"the feature size is {shape[1]} (shape {shape}), but the head has in_features={size}"
        )
    if features.numel():
        largest = float(_largest(features))
        if not math.isfinite(largest):
            raise ValueError(
                f"features contain {'NaN' if math.isnan(largest) else 'infinite'} values"
            )
        if projection.is_floating_point() and largest > _MAX_FLOAT64_FEATURE:
            raise ValueError(f"features as large as {largest:g} would overflow the float64 sums")
    return with_constant(features, constant)


def with_constant(features: Tensor, constant: float) -> Tensor:
    if not constant:
        return features
    wide = features.to(torch.promote_types(features.dtype, torch.float32))
    column = torch.full_like(wide[:, :1], constant, dtype=torch.float32)  # one value for any dtype
    return torch.cat([wide, column.to(wide.dtype)], 1)


def check_labels(labels: object, ignore_index: int | None) -> Tensor:
    """The labels as int64, with IGNORED for the ignore index, if every other one is a class id."""
    labels = _dense("labels", labels)
    if labels.is_floating_point() or labels.is_complex() or labels.dtype == torch.bool:
        raise TypeError(f"labels must be integer class ids, not {labels.dtype}")
    labels = labels.long()
    ignored = (
        torch.zeros_like(labels, dtype=torch.bool)
        if ignore_index is None
        else labels == ignore_index
    )
    if labels.numel():
        low, high = torch.stack(labels.masked_fill(ignored, 0).aminmax()).tolist()
        if low < 0:
            raise ValueError(f"label {low} is negative, and ignore_index is {ignore_index}")
        if high >= MAX_CLASSES:
            raise ValueError(
                f"label {high} is past the limit of {MAX_CLASSES} classes, "
                f"and ignore_index is {ignore_index}"
            )
    return labels.masked_fill(ignored, IGNORED)


def grid_labels(labels: object, features: Tensor, ignore_index: int | None) -> Tensor:
    """One checked label for each feature row: (N,), or (B, h, w) from masks of any size."""
    labels = _dense("labels", labels)
    maps = features.ndim == 4
    labels = labels.squeeze(1) if maps and labels.ndim == 4 else labels
    if labels.ndim != features.ndim - 1 or len(labels) != len(features):
        wanted = f"({len(features)}, H, W)" if maps else f"({len(features)},)"
        raise ValueError(
            f"features of shape {tuple(features.shape)} need labels of shape {wanted}, "
            f"not {tuple(labels.shape)}"
        )
    if not maps or labels.shape[1:] == features.shape[2:]:
        return check_labels(labels, ignore_index)
    grid = labels.new_empty(len(features), *features.shape[2:], dtype=torch.int64)
    if not grid.numel():
        return grid
    if not labels.numel():
        raise ValueError(f"masks of shape {tuple(labels.shape)} have no pixels")
    down, across = centres(labels, grid.shape[1:])
    for some in spans(len(grid), max(1, _CHECKED_PIXELS // labels[0].numel())):
        grid[some] = check_labels(labels[some], ignore_index)[:, down, across]
    return grid


def as_rows(features: Tensor) -> Tensor:
    return features if features.ndim == 2 else features.movedim(1, -1).flatten(0, 2)


def labelled_rows(features: Tensor, labels: Tensor, most: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Copies of the rows that are not ignored, `most` at a time: a loader may reuse its buffers."""
    rows, labels = features.movedim(1, -1), labels.to(features.device)
    for positions in (labels != IGNORED).nonzero().split(most):
        if len(positions):
            index = positions.unbind(1)
            yield rows[index], labels[index]


def centres(masks: Tensor, grid: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The row and column of the pixel at each cell's centre. Plain "nearest" is half a cell off.

    They are found on the CPU, so that a centre between two pixels falls alike on every device.
    """
    rows, columns = (torch.arange(n, dtype=torch.float32, device="cpu") for n in masks.shape[-2:])
    down, across = (
        moved(interpolate(ramp[None, None], grid, mode="nearest-exact")[0, 0].long(), masks.device)
        for ramp in (rows[:, None], columns[None])
    )
    return down, across


def _largest(features: Tensor) -> Tensor:
    """Either way passes a NaN on, and copies nothing. The norm is one pass, but slow on a CPU."""
    if features.is_cpu:
        return torch.maximum(features.amax(), -features.amin())
    norm: Tensor = torch.linalg.vector_norm(features, math.inf)
    return norm


def _dense(name: str, value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(value).__name__}")
    if value.layout != torch.strided or value.is_nested or value.is_meta:
        raise TypeError(f"{name} must be a dense tensor that holds data")
    return value
