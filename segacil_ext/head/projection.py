"""The fixed random matrix W of Eq. 5, and the units of the h that it gives."""

import numpy as np
import torch
from torch import Tensor

from segacil_ext.ops.reference import TOP


def draw(in_features: int, width: int, precision: str, seed: int) -> Tensor:
    """One seed gives one W on every machine: NumPy has frozen `RandomState`'s algorithms."""
    normal = np.random.RandomState(np.random.PCG64(seed)).standard_normal((in_features, width))
    if precision == "int8":
        return torch.from_numpy(np.rint(32 * normal).clip(-TOP, TOP).astype(np.int8))
    # The last bits of a draw depend on the C library's logarithm; this rounding drops them.
    return torch.from_numpy(normal.astype(np.float32).astype(np.float64))


def blank(in_features: int, width: int, precision: str) -> Tensor:
    return torch.empty(in_features, width, dtype=getattr(torch, precision))


def unit(projection: Tensor) -> float:
    """What one level of h stands for. The staircase's top is four standard deviations."""
    return 4 / TOP if projection.dtype == torch.int8 else 1.0


def sum_dtype(projection: Tensor) -> torch.dtype:
    return torch.int64 if projection.dtype == torch.int8 else torch.float64
