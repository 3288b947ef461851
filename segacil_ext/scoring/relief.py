"""The relief that tells objects apart, from a head's scores of their three targets.

It is high in an object's core, and higher where the directions to the centre meet.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from segacil_ext.features.view import RowScorer
from segacil_ext.files.container import Contents
from segacil_ext.head.analytic import AnalyticHead
from segacil_ext.head.base import Head
from segacil_ext.head.scoring import ScoringHead
from segacil_ext.objects.targets import ONE, TARGETS

# On the canvas, where a small object is about 32 pixels wide.
_CORE_SPREAD, _WAY_SPREAD, _MEETING, _TAILS = 3, 3.9, 5, 3
REACH = int(_WAY_SPREAD * _TAILS) + 2

_USUAL_CORE, _MOST_GAIN = 0.4, 4


@dataclass(frozen=True, eq=False)
class Lore:
    """All that finding a model's objects needs. Unlike its sums, an export keeps it."""

    weight: Tensor  # (width, TARGETS), for h in levels
    gains: list[float]  # of each class's heights
    least: list[float]  # pixels, of each class
    has_touching: bool

    @classmethod
    def solved(
        cls, head: AnalyticHead, cross: Tensor, least: list[float], has_touching: bool
    ) -> Self:
        """A step that does not mark a class teaches its objects as no objects, which lowers them.
        The mean height of a class's rows measures that, as in calibration.py."""
        weight, sums = head.weight_for(cross).cpu() / ONE, head.sums
        own = weight[:, 0] @ sums.cross.cpu().double() / sums.counts.cpu().clamp(min=1)
        gains = _USUAL_CORE / own.clamp(_USUAL_CORE / _MOST_GAIN, _USUAL_CORE)
        return cls(weight, gains.tolist(), least, has_touching)

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        return cls(contents.tensors["weight"], **contents.settings)

    def to_contents(self) -> Contents:
        return Contents(
            {"weight": self.weight}, {k: v for k, v in vars(self).items() if k != "weight"}
        )


class WithTargets:
    """A `RowScorer` whose classes are followed by the targets, so that one pass scores both."""

    def __init__(self, classes: RowScorer, head: Head, lore: Lore) -> None:
        ones, weight = torch.ones(TARGETS, device=head.device), lore.weight.to(head.device)
        tensors = {"projection": head.outline()["projection"], "weight": weight, "counts": ones}
        self._targets = ScoringHead(tensors | {"own_scores": ones}, 0, None, head.constant)
        self._classes, self.traceable = classes, classes.traceable

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.cat([self._classes(rows), self._targets(rows)], 1)

    def staircase(self) -> tuple[Tensor, Tensor, Tensor] | None:
        if not ((own := self._classes.staircase()) and (more := self._targets.staircase())):
            return None
        return (
            own[0],
            torch.cat([own[1], more[1]], 1),
            torch.cat([own[2], own[2].new_zeros(TARGETS)]),
        )


def heights(targets: Tensor) -> Tensor:
    """(1, h, w), from their (TARGETS, h, w) scores."""
    from scipy.ndimage import gaussian_filter

    core, down, across = targets.cpu().numpy()
    found = gaussian_filter(core, _CORE_SPREAD, truncate=_TAILS)
    for way, order in ((down, (1, 0)), (across, (0, 1))):
        found -= _MEETING * gaussian_filter(
            way, _WAY_SPREAD, order, mode="nearest", truncate=_TAILS
        )
    return torch.from_numpy(np.asarray(found))[None]
