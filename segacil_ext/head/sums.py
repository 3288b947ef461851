"""The sums G and Q: all that the head remembers of its data."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.head import triangle
from segacil_ext.head.deferred import Deferred
from segacil_ext.head.projection import sum_dtype
from segacil_ext.ops import floats
from segacil_ext.ops.reference import TOP


def widen(tensor: Tensor, classes: int) -> Tensor:
    """A contiguous copy, with zero columns for new classes (Eq. 24 and 25)."""
    return pad(tensor, (0, max(0, classes - tensor.shape[-1]))).contiguous()


@dataclass(frozen=True, eq=False)
class Sums:
    """Never written to. A `Change` makes the next ones."""

    held: Tensor | Deferred  # `gram`
    cross: Tensor  # (width, classes), Σ hᵀy
    counts: Tensor  # (classes,), the rows of each class; the last is never zero

    @classmethod
    def empty(cls, projection: Tensor) -> Self:
        width, dtype, device = projection.shape[1], sum_dtype(projection), projection.device
        return cls(
            triangle.zeros(width, dtype, device),
            torch.zeros(width, 0, dtype=dtype, device=device),
            torch.zeros(0, dtype=torch.int64, device=device),
        )

    @property
    def gram(self) -> Tensor:
        """(width, width), the lower triangle of Σ hᵀh."""
        return self.held if isinstance(self.held, Tensor) else self.held.summed()

    @property
    def width(self) -> int:
        return len(self.cross)

    @property
    def classes(self) -> int:
        return len(self.counts)

    def to(self, device: torch.device) -> "Sums":
        return Sums(self.gram.to(device), self.cross.to(device), self.counts.to(device))

    def settled(self, before: "Sums", refusal: str) -> "Sums":
        """Checks sums that rows have left, and drops the empty classes at their end."""
        # h is never negative, so neither is any sum. Floats are allowed their rounding.
        gone, slack, gram = self.counts == 0, _rounding(before.cross), self.gram
        faults = [self.counts < 0, self.cross < -slack, self.cross[:, gone] > slack]
        if not self.cross.is_floating_point():
            faults.append(self.cross > TOP * self.counts)
        if any(fault.any() for fault in faults):
            raise ValueError(refusal)
        classes = 0 if gone.all() else int(self.counts.nonzero().max()) + 1
        if gram is not before.gram:
            (low, high), slack = triangle.extremes(gram), _rounding(before.gram.diagonal())
            if low < -slack or (not classes and high > slack):
                raise ValueError(refusal)
        if not classes:
            gram = triangle.zeros(len(gram), gram.dtype, gram.device)
        cross = self.cross.masked_fill(gone, 0)[:, :classes].contiguous()
        return Sums(gram, cross, self.counts[:classes])

    def are_possible(self, before: "Sums") -> bool:
        """Whether real rows could have these sums. It costs as much as a solve.

        Their scatter about their classes' means, G - Q diag(counts)⁻¹ Qᵀ, has no negative
        eigenvalue. Taking out rows that are not there gives it one, unless many like them are.
        """
        scatter = triangle.to_factorise(self.gram)
        floats.add_outer(scatter, (self.cross / self.counts.clamp(min=1).double().sqrt()).T, -1)
        scatter.diagonal().add_(1e-9 * float(before.gram.diagonal().max()) or 1)  # for rounding
        return floats.cholesky(scatter)


def _rounding(sums: Tensor) -> float:
    """How far rounding may have taken a difference of such sums from the truth."""
    return 1e-10 * float(sums.max()) if sums.is_floating_point() and sums.numel() else 0
