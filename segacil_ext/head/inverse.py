"""Ψ = (G + γI)⁻¹, as Woodbury's steps carry it."""

import torch
from torch import Tensor

from segacil_ext import ops
from segacil_ext.head import triangle
from segacil_ext.ops import floats, reference
from segacil_ext.ops.blocks import FLOAT64_PANEL_ROWS


def _stays_whole(matrix: Tensor) -> bool:
    return not matrix.is_cpu


class Inverse:
    """A GPU's kernels keep the whole matrix right.

    The CPU keeps its lower triangle, less VᵀV for the last few updates' V. Taking a small V out
    would wait on memory, so that is left until they fill a panel.
    """

    def __init__(self, matrix: Tensor) -> None:
        self._matrix, self._owed = matrix, matrix.new_empty(0, len(matrix))

    def times(self, right: Tensor) -> Tensor:
        product = floats.multiply_symmetric(self._matrix, right)
        if len(self._owed):
            product -= floats.multiply(self._owed.T, floats.multiply(self._owed, right))
        return product

    def update(self, h: Tensor, labels: Tensor, weight: Tensor) -> Tensor:
        """`ops.woodbury`."""
        if _stays_whole(self._matrix):
            return ops.woodbury(h, labels, self._matrix, weight)
        v, accurate = reference.gain(h, labels, self.times(h.T).T, weight)
        self._owed = torch.cat([self._owed, v])
        if len(self._owed) >= FLOAT64_PANEL_ROWS:
            self._settle()
        return accurate

    def to(self, device: torch.device) -> "Inverse":
        self._settle()
        return Inverse(triangle.symmetric(self._matrix.tril()).to(device))

    def _settle(self) -> None:
        with torch.inference_mode():  # may write to it whichever mode it was made in
            floats.add_outer(self._matrix, self._owed, -1)
        self._owed = self._owed[:0]
