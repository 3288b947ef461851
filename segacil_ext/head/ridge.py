"""From the sums to the weights."""

import math

import torch
from torch import Tensor

from segacil_ext.head import projection as projections
from segacil_ext.head import triangle
from segacil_ext.head.sums import Sums
from segacil_ext.ops import floats


def factorise(sums: Sums, gamma: float, unit: float, spare: triangle.Spare) -> Tensor:
    """The Cholesky factor L of G + γI, computed in place in one matrix."""
    matrix = triangle.to_factorise(sums.gram, unit**2, spare)
    matrix.diagonal().add_(gamma)
    if not floats.cholesky(matrix):
        raise ValueError(
            f"G + γI is not positive definite in float64: gamma = {gamma:g} is too small for "
            "features of this size, or rows were subtracted that were never learned. "
            "The sums are intact; set head.gamma higher and use the head again"
        )
    return matrix


def solve(factor: Tensor, sums: Sums, unit: float) -> Tensor:
    """Φ = (G + γI)⁻¹ Q, Eq. 7."""
    return floats.solve(factor, sums.cross.double() * unit)


def invert(factor: Tensor) -> Tensor:
    """Ψ = (G + γI)⁻¹, Eq. 12: full, symmetric and row-major."""
    return torch.cholesky_inverse(factor).mT.contiguous()


def scoring_weight(weight: Tensor, projection: Tensor) -> Tensor:
    """Φ for the operators, which take h in levels."""
    if projection.dtype != torch.int8 or not weight.numel():
        return weight
    return snap(weight * projections.unit(projection))


def own_scores(weight: Tensor, cross: Tensor, counts: Tensor) -> Tensor:
    """Each class's mean score over its own rows: its scoring weights times its part of Q."""
    totals = [math.fsum(column) for column in (weight * cross).T.tolist()]  # alike on every device
    return weight.new_tensor(totals) / counts.clamp(min=1)


def snap(weight: Tensor) -> Tensor:
    """Rounds each column to a grid on which its product with the staircase is exact in float64.

    A level has 7 bits and the sum adds log2(width), which leaves 33 of the 53 for a weight at
    width 8192. With no rounding left to do, a score does not depend on the order of its sum:
    not on the batch, the thread count, the instruction set or the device.
    """
    bits = 53 - 7 - math.ceil(math.log2(len(weight)))
    _, exponents = torch.frexp(weight.abs().amax(0))
    grid = weight.new_tensor([math.ldexp(1, max(e - bits, -1022)) for e in exponents.tolist()])
    return (weight / grid).round() * grid
