"""What a model has learned of single objects. Like G and Q, it adds and subtracts exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from segacil_ext import ops
from segacil_ext.features.picks import Picks
from segacil_ext.files.container import Tensors
from segacil_ext.head.analytic import AnalyticHead
from segacil_ext.head.inputs import IGNORED
from segacil_ext.head.sums import widen
from segacil_ext.labels.marks import Marks
from segacil_ext.learning.move import Moved
from segacil_ext.learning.visits import Visit
from segacil_ext.objects.targets import TARGETS, shapes_of, targets_at
from segacil_ext.ops.blocks import PANEL_ROWS, spans

# Sizes are counted in bins, eight to each doubling. These are where they begin.
_SIZES = np.array([2**doubling * (8 + part) / 8 for doubling in range(33) for part in range(8)])
_TOUCHING = len(_SIZES)

# A speck is smaller than all but a few of a class's objects, and far smaller than most.
_FEW, _FAR = 0.05, 6


@dataclass(frozen=True, eq=False)
class ObjectSums:
    cross: Tensor  # (width, TARGETS), Σ hᵀt, on the CPU
    sizes: Tensor  # (bins + 1, classes): the objects of each size, and then those that touch

    @classmethod
    def none(cls, head: AnalyticHead) -> Self:
        cross = torch.zeros(head.width, TARGETS, dtype=head.sums.cross.dtype)
        return cls(cross, torch.zeros(_TOUCHING + 1, 0, dtype=torch.int64))

    @classmethod
    def among(cls, tensors: Tensors) -> Self | None:
        return (
            cls(tensors["object_cross"], tensors["object_sizes"])
            if "object_cross" in tensors
            else None
        )

    def named(self) -> Tensors:
        return {"object_cross": self.cross, "object_sizes": self.sizes}

    def __add__(self, other: "ObjectSums") -> "ObjectSums":
        first, second = (
            widen(a.sizes, b.sizes.shape[1]) for a, b in ((self, other), (other, self))
        )
        return ObjectSums(self.cross + other.cross, first + second)

    def __neg__(self) -> "ObjectSums":
        return ObjectSums(-self.cross, -self.sizes)

    def renumbered(self, ids: Sequence[int]) -> "ObjectSums":
        own = torch.tensor(ids[: self.sizes.shape[1]], dtype=torch.int64)
        sizes = self.sizes.new_zeros(len(self.sizes), max(ids, default=-1) + 1)
        return ObjectSums(self.cross, sizes.index_add_(1, own, self.sizes[:, : len(own)]))

    def following(
        self, visit: Visit, moved: Moved, head: AnalyticHead, scale: float
    ) -> "ObjectSums":
        """With an image's new marks in place of its old."""
        total = self + _of(visit.marks, moved.new, moved, head, scale) if visit.marks else self
        for old in visit.old.values():
            total += -_of(old.marks, old.picks, moved, head, scale)
        return total

    @property
    def has_touching(self) -> bool:
        return bool(self.sizes[_TOUCHING, 1:].any())

    def least(self, classes: int) -> list[float]:
        """The pixels of each class's smallest object."""
        totals = widen(self.sizes, classes)[:_TOUCHING, :classes].cumsum(0).T.numpy()
        found = (_SIZES[np.searchsorted(own, np.multiply([_FEW, 0.5], own[-1]))] for own in totals)
        return [float(min(few, middle / _FAR)) for few, middle in found]


def _of(marks: Marks, picks: Picks, moved: Moved, head: AnalyticHead, scale: float) -> ObjectSums:
    assert marks.objects
    shapes, (rows, _) = shapes_of(marks.objects, marks.ids), moved.labelled_rows(picks)
    places = np.divmod(picks.numbers[picks.labels != IGNORED].numpy(), marks.size[1])
    targets = torch.from_numpy(targets_at(marks.objects, marks.ids, shapes, scale, *places))
    inside, cross = targets.any(1).nonzero()[:, 0], ObjectSums.none(head).cross
    for some in (inside[span] for span in spans(len(inside), PANEL_ROWS)):  # exact in float64
        h = ops.expand(rows[some.to(rows.device)].to(head.device), head.outline()["projection"])
        cross += (targets[some].to(h.device).double().T @ h.double()).T.to(cross)
    counted = np.flatnonzero(shapes.is_whole[1:]) + 1
    sizes, labels = (
        np.zeros((_TOUCHING + 1, shapes.labels.max() + 1), np.int64),
        shapes.labels[counted],
    )
    np.add.at(sizes, (np.searchsorted(_SIZES, shapes.pixels[counted], "right") - 1, labels), 1)
    np.add.at(sizes[_TOUCHING], labels, shapes.touches[counted])
    return ObjectSums(cross, torch.from_numpy(sizes))
