"""Dynamic neural collapse: simplex prototypes that grow with the classes.

Equation numbers are those of the DYSON paper's appendix. Its columns are rows here.
"""

import copy
import math
from typing import Self

import torch
from torch import Tensor

from segacil_ext.head.projection import draw
from segacil_ext.settings import integer


class Simplex:
    """Unit prototypes at equal angles (Theorem 1): the placeholders', then one for each class.

    It never changes: `grow` returns a new one.

    Args:
        dimensions: the size of a class mean, and of a prototype.
        placeholders: M, the prototypes that belong to no class. They bound the drift (Theorem 2).
        seed: selects the placeholders' directions.
    """

    def __init__(self, dimensions: int, placeholders: int = 0, seed: int = 0) -> None:
        dimensions = integer("dimensions", dimensions, 1)
        self._placeholders = integer("placeholders", placeholders, 0)
        self._basis = placeholder_basis(
            dimensions, self._placeholders, integer("seed", seed, 0, math.inf)
        )

    def __len__(self) -> int:
        """The number of prototypes, with the placeholders: the theorems' K."""
        return len(self._basis)

    @property
    def prototypes(self) -> Tensor:
        """(len(self), dimensions) float64. Class n has row `placeholders + n`."""
        self._require_two()
        return corners(self._basis)

    def grow(self, means: Tensor) -> Self:
        """This simplex with one more prototype for each row of `means`, on their device."""
        dimensions = self._basis.shape[1]
        if not isinstance(means, Tensor) or not means.is_floating_point():
            given = means.dtype if isinstance(means, Tensor) else type(means).__name__
            raise TypeError(f"means must be a floating-point torch.Tensor, not {given}")
        if means.ndim != 2 or means.shape[1] != dimensions:
            raise ValueError(f"means must have shape (C, {dimensions}), not {tuple(means.shape)}")
        if not means.isfinite().all():
            raise ValueError("means contain NaN or infinite values")
        grown = copy.copy(self)
        grown._basis = extend(self._basis.to(means.device), means.detach(), self._placeholders)
        return grown

    def drift(self, added: int) -> float:
        """The squared distance that each prototype moves when `added` classes join (Eq. 8).

        It falls as the simplex grows, so its value for the placeholders alone is Theorem 2's bound.
        """
        self._require_two()
        old, new = len(self), len(self) + integer("added", added, 0)
        return 2 - 2 * math.sqrt((old - 1) * new / (old * (new - 1)))

    def _require_two(self) -> None:
        if len(self) < 2:
            raise ValueError(
                f"a simplex needs at least 2 prototypes, and this one has {len(self)}; "
                "grow it, or give it placeholders"
            )


def placeholder_basis(dimensions: int, placeholders: int, seed: int) -> Tensor:
    """Qᵀ before any class has come."""
    require_room(placeholders, 0, dimensions)
    return _orthonormal(draw(placeholders, dimensions, "float64", seed))


def extend(basis: Tensor, means: Tensor, placeholders: int) -> Tensor:
    """Qᵀ with a row more for each mean. Theorem 2 needs the earlier rows to stay as they are."""
    require_room(placeholders, len(basis) - placeholders + len(means), basis.shape[1])
    return torch.cat([basis, _orthonormal(torch.cat([basis, means.double()]))[len(basis) :]])


def corners(basis: Tensor) -> Tensor:
    """The prototypes Zᵀ of Eq. 3, from Qᵀ."""
    return (basis - basis.mean(0)) * math.sqrt(len(basis) / (len(basis) - 1))


def _orthonormal(rows: Tensor) -> Tensor:
    """Qᵀ of Eq. 2, for the one factorisation whose R has no negative number on its diagonal.

    LAPACK takes each sign from a single entry, so a tiny change in a mean can reverse a row.
    """
    q, r = torch.linalg.qr(rows.T)
    basis: Tensor = torch.where(r.diagonal() < 0, -q, q).T
    return basis.contiguous()


def require_room(placeholders: int, classes: int, dimensions: int) -> None:
    if placeholders + classes > dimensions:
        raise ValueError(
            f"more prototypes than dimensions: {placeholders} placeholders and {classes} classes "
            f"do not fit in {dimensions}; use fewer placeholders or wider features"
        )
