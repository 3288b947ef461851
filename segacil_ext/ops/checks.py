"""The one place that guards raw pointers: a kernel trusts whatever has passed through here."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

# In the order of the kernels' `Dtype`.
FEATURE_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
ROW_DTYPES = (*FEATURE_DTYPES, torch.int8)

# 133,144 products of 127 x 127 fill an int32; this is the round number below.
MAX_FEATURES = 2**17

_vouched = ContextVar("vouched", default=False)


def check_rows(features: Tensor) -> None:
    if features.dtype not in ROW_DTYPES:
        raise TypeError(f"features must be floating point or int8, not {features.dtype}")
    if features.ndim != 2 or not 0 < features.shape[1] <= MAX_FEATURES:
        raise ValueError(
            f"features must be (rows, 1 to {MAX_FEATURES}), not {tuple(features.shape)}"
        )


def check_expand(features: Tensor, projection: Tensor) -> None:
    check_rows(features)
    dtype = torch.int8 if projection.dtype == torch.int8 else torch.float64
    dense("projection", projection, dtype, (features.shape[1], None), features)


def check_accumulate(
    features: Tensor,
    labels: Tensor,
    projection: Tensor,
    gram: Tensor,
    cross: Tensor,
    start: Tensor | None = None,
) -> None:
    check_expand(features, projection)
    width = projection.shape[1]
    dtype = torch.int64 if projection.dtype == torch.int8 else torch.float64
    dense("labels", labels, torch.int64, (features.shape[0],), features)
    dense("gram", gram, dtype, (width, width), features)
    dense("cross", cross, dtype, (width, None), features)
    if start is not None:
        dense("start", start, dtype, (width, width), features)


def check_score(features: Tensor, projection: Tensor, weight: Tensor) -> None:
    check_expand(features, projection)
    dense("weight", weight, torch.float64, (projection.shape[1], None), features)


def check_woodbury(h: Tensor, labels: Tensor, inverse: Tensor, weight: Tensor) -> None:
    if h.dtype != torch.float64:
        raise TypeError(f"h must be {torch.float64}, not {h.dtype}")
    if h.ndim != 2 or not h.shape[1]:
        raise ValueError(f"h must be (rows, width), not {tuple(h.shape)}")
    rows, width = h.shape
    dense("labels", labels, torch.int64, (rows,), h)
    dense("inverse", inverse, torch.float64, (width, width), h)
    dense("weight", weight, torch.float64, (width, None), h)


@contextmanager
def labels_in_range() -> Iterator[None]:
    """The caller's word that it has checked its labels. On a GPU each check is a wait."""
    token = _vouched.set(True)
    try:
        yield
    finally:
        _vouched.reset(token)


def check_labels(labels: Tensor, classes: int, target: str) -> None:
    """The one check that reads values, and so the one that a shape function leaves out."""
    # The CPU kernels index by label without a guard, and there the check costs nothing.
    if not len(labels) or (_vouched.get() and not labels.is_cpu):
        return
    low, high = torch.stack(labels.aminmax()).tolist()
    if low < 0 or high >= classes:
        raise ValueError(f"labels must lie in [0, {classes}), the columns of {target}")


def dense(
    name: str, tensor: Tensor, dtype: torch.dtype, shape: tuple[int | None, ...], features: Tensor
) -> None:
    if tensor.dtype != dtype:
        raise TypeError(f"{name} must be {dtype}, not {tensor.dtype}")
    if tensor.device != features.device:
        raise ValueError(f"{name} is on {tensor.device}, and the features on {features.device}")
    fits = tensor.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, tensor.shape, strict=True)
    )
    if not fits or not tensor.is_contiguous():
        raise ValueError(
            f"{name} must be contiguous with shape {str(shape).replace('None', 'any')}, "
            f"not shape {tuple(tensor.shape)} with strides {tensor.stride()}"
        )
