"""Linear algebra in floats: on the CPU kernels where they apply, and otherwise torch's.

A `lower` is a symmetric float64 matrix of which only the lower triangle is read, or kept right.
"""

from typing import Any

import torch
from torch import Tensor

from segacil_ext.ops import cpu
from segacil_ext.ops.blocks import BAND, FLOAT64_PANEL_ROWS, spans

_CHOLESKY_BLOCK = 128


def has_kernels(tensor: Tensor) -> bool:
    return tensor.is_cpu and bool(cpu.machine().has_float64)


def multiply(left: Tensor, right: Tensor) -> Tensor:
    """Of two matrices of float32, or of float64, whatever autocast says."""
    if not has_kernels(left):
        with torch.autocast(left.device.type, enabled=False):
            return left @ right
    _require(left.dtype == right.dtype and left.shape[1] == len(right))
    out = left.new_empty(len(left), right.shape[1])
    kernel = {torch.float32: cpu.module.multiply_floats, torch.float64: cpu.module.multiply_doubles}
    kernel[left.dtype](cpu.machine(), _matrix(left), _matrix(right), out.data_ptr())
    return out


def multiply_symmetric(lower: Tensor, right: Tensor) -> Tensor:
    if not _is_for_kernels(lower):
        out = torch.zeros_like(right)
        for band in spans(len(lower), BAND):
            before, corner = lower[band, : band.start], lower[band, band]
            out[band] += before @ right[: band.start]
            out[band] += (corner.tril() + corner.tril(-1).T) @ right[band]
            out[: band.start] += before.T @ right[band]
        return out
    _require(right.dtype == lower.dtype and len(right) == len(lower))
    out = right.new_empty(right.shape)
    cpu.module.multiply_symmetric(cpu.machine(), _matrix(lower), _matrix(right), out.data_ptr())
    return out


def add_outer(lower: Tensor, h: Tensor, sign: int = 1) -> None:
    """lower += sign hᵀh."""
    if not _is_for_kernels(lower):
        for band in spans(len(lower), BAND):
            lower[band, : band.stop] += sign * (h[:, band].T @ h[:, : band.stop]).tril_(band.start)
        return
    _require(h.dtype == lower.dtype and h.shape[1] == len(lower))
    for rows in spans(len(h), FLOAT64_PANEL_ROWS):
        cpu.module.add_outer(
            cpu.machine(), _matrix(h[rows]), sign, lower.data_ptr(), lower.stride(0)
        )


def cholesky(lower: Tensor) -> bool:
    """Replaces it by L, of L Lᵀ. Returns whether it was positive definite.

    The kernels take a matrix that lies row by row, and LAPACK one that lies column by column.
    """
    if not _is_for_kernels(lower):
        failed = torch.empty((), dtype=torch.int32, device=lower.device)
        torch.linalg.cholesky_ex(lower, out=(lower, failed))
        return not failed
    for block in spans(len(lower), _CHOLESKY_BLOCK):
        corner, failed = torch.linalg.cholesky_ex(lower[block, block])
        if failed:
            return False
        rest = slice(block.stop, None)
        solved = torch.linalg.solve_triangular(corner, lower[rest, block].T, upper=False)
        lower[block, block], lower[rest, block] = corner, solved.T
        add_outer(lower[rest, rest], solved, -1)
    return True


def solve(factor: Tensor, right: Tensor) -> Tensor:
    """(L Lᵀ)⁻¹ right. `torch.cholesky_solve` would copy the factor."""
    half = torch.linalg.solve_triangular(factor, right, upper=False)
    solved: Tensor = torch.linalg.solve_triangular(factor.mT, half, upper=True)
    return solved.contiguous()


def _is_for_kernels(lower: Tensor) -> bool:
    _require(lower.dtype == torch.float64 and lower.shape == lower.shape[::-1])
    return has_kernels(lower) and lower.stride(1) == 1


def _matrix(tensor: Tensor) -> Any:
    _require(tensor.is_cpu and tensor.ndim == 2)
    return cpu.module.Matrix(tensor.data_ptr(), *tensor.shape, *tensor.stride())


def _require(fits: bool) -> None:
    if not fits:
        raise ValueError("these matrices do not fit each other")
