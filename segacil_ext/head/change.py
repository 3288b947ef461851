"""A change to the sums. A step, a merge, a subtraction and a relabelling are each one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from segacil_ext import ops
from segacil_ext.files.container import Tensors
from segacil_ext.head import triangle
from segacil_ext.head.sums import Sums, widen
from segacil_ext.ops.blocks import PANEL_ROWS, spans
from segacil_ext.team import Team


@dataclass(frozen=True, eq=False)
class Change:
    """Changes add with `+`, and `-change` reverts one.

    G is large, so its part stays a list of signed matrices until the change is applied. A matrix
    that then stands with both signs drops out. So a step that has written "G + hᵀh" in one pass is
    the change "that, less G", and applying it to the same G costs nothing.
    """

    grams: tuple[triangle.Term, ...]
    cross: Tensor
    counts: Tensor
    removes: bool = False  # whether rows leave a class, so that the result has to be checked
    owns_first: bool = False  # whether its one application may overwrite the first matrix

    @classmethod
    def none(cls, sums: Sums) -> Self:
        return cls((), sums.cross[:, :0], sums.counts[:0])

    @classmethod
    def of(cls, sums: Sums) -> Self:
        """From nothing to these sums."""
        return cls(((sums.gram, 1),) if sums.classes else (), sums.cross, sums.counts)

    @classmethod
    def labelling(cls, levels: Tensor, labels: Tensor) -> Self:
        """The part of Q of a few new rows, from their h in int8."""
        counts, h = labels.bincount(), levels.long()
        return cls(
            (), h.new_zeros(len(counts), h.shape[1]).index_add_(0, labels, h).T.contiguous(), counts
        )

    @classmethod
    def relabelling(cls, rows: Tensor, old: Tensor, new: Tensor, projection: Tensor) -> Self:
        """Takes rows from their old classes' columns of Q to their new ones'. G has no labels."""
        classes = int(torch.maximum(old, new).max()) + 1
        counts = new.bincount(minlength=classes) - old.bincount(minlength=classes)
        dtype = torch.float64 if projection.is_floating_point() else torch.int64
        cross = projection.new_zeros(projection.shape[1], classes, dtype=dtype)
        for some in spans(len(rows), PANEL_ROWS):
            moves = one_hot(new[some], classes) - one_hot(old[some], classes)
            cross += (ops.expand(rows[some], projection).double().T @ moves.double()).to(dtype)
        return cls((), cross, counts, removes=True)

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        gram = triangle.unpack(tensors["gram"], len(tensors["cross"]))
        return cls(((gram, 1),), tensors["cross"], tensors["counts"], removes=True)

    def to_tensors(self) -> Tensors:
        return {"gram": triangle.pack(self._gram()), "cross": self.cross, "counts": self.counts}

    def __add__(self, other: "Change") -> "Change":
        other = other.to(self.cross.device)
        return Change(
            self.grams + other.grams,
            _added(self.cross, other.cross),
            _added(self.counts, other.counts),
            self.removes or other.removes,
            self.owns_first if self.grams else other.owns_first,
        )

    def __neg__(self) -> "Change":
        grams = tuple((matrix, -sign) for matrix, sign in self.grams)
        return Change(grams, -self.cross, -self.counts, removes=True, owns_first=self.owns_first)

    def renumbered(self, ids: Sequence[int]) -> "Change":
        """With class c as class ids[c]. Classes that get one id are joined."""
        index = self.counts.new_tensor(ids[: len(self.counts)])
        classes = max(ids[: len(self.counts)], default=-1) + 1
        cross = self.cross.new_zeros(len(self.cross), classes).index_add_(1, index, self.cross)
        counts = self.counts.new_zeros(classes).index_add_(0, index, self.counts)
        return replace(self, cross=cross, counts=counts)

    def pooled(self, team: Team) -> "Change":
        """The sum of all workers' changes. The triangle, Q and the counts travel as one tensor."""
        sizes, removes, grams = zip(
            *team.share((len(self.counts), self.removes, bool(self.grams))), strict=True
        )
        width, classes = len(self.cross), max(sizes)
        gram = triangle.pack(self._gram()).to(self.cross.device) if any(grams) else self.counts[:0]
        parts = gram, widen(self.cross, classes).flatten(), widen(self.counts, classes)
        gram, cross, counts = team.add_up(torch.cat(parts)).split([len(part) for part in parts])
        return Change(
            ((triangle.unpack(gram, width), 1),) if any(grams) else (),
            cross.view(width, classes).clone(),
            counts.to(torch.int64, copy=True),
            any(removes),
            owns_first=any(grams),
        )

    def applied_to(self, sums: Sums, refusal: str) -> Sums:
        """The next sums. `refusal` is the message if no rows could have them."""
        whole = self.to(sums.cross.device) + Change.of(sums)
        after = Sums(whole._gram(), whole.cross, whole.counts)
        return after.settled(sums, refusal) if self.removes else after

    def to(self, device: torch.device) -> "Change":
        grams = tuple((matrix.to(device), sign) for matrix, sign in self.grams)
        return replace(
            self, grams=grams, cross=self.cross.to(device), counts=self.counts.to(device)
        )

    def _gram(self) -> Tensor:
        terms: list[triangle.Term] = []
        for matrix, sign in self.grams:
            opposite = [n for n, term in enumerate(terms) if term[0] is matrix and term[1] != sign]
            if opposite:
                del terms[opposite[0]]
            else:
                terms.append((matrix, sign))
        if not terms:
            return triangle.zeros(len(self.cross), self.cross.dtype, self.cross.device)
        return triangle.total(terms, in_place=self.owns_first)


def _added(first: Tensor, second: Tensor) -> Tensor:
    """The classes that one of them lacks are zero."""
    classes = max(first.shape[-1], second.shape[-1])
    first, second = (t if t.shape[-1] == classes else widen(t, classes) for t in (first, second))
    return first + second
