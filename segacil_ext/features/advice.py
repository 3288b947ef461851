"""Notices masks that cells cannot do justice to."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from segacil_ext.errors import about
from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.marks import Marks
from segacil_ext.raster.windows import Size

_LEAST_IOU = 0.7  # of masks that are redrawn in whole cells
_POINTS = 2**15  # at which an image is judged
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass
class GridFit:
    """Holds masks against themselves, redrawn from the labels of their cells."""

    # The pixels with each pair of labels: in the mask, and redrawn.
    pairs: Counter[tuple[int, int]] = field(default_factory=Counter)

    def add(self, marks: Marks, grid: Size) -> None:
        size = marks.size
        points = np.arange(_POINTS) + 0.5
        spread = points / _POINTS, points * _GOLDEN % 1  # evenly, and in step with no grid
        pixels = [(part * side).astype(int) for part, side in zip(spread, size, strict=True)]
        cells = [
            ((p + 0.5) * (n / s)).astype(int) for p, n, s in zip(pixels, grid, size, strict=True)
        ]
        true, drawn = marks.on(size, *pixels).astype(int), marks.on(grid, *cells)
        labels = int(max(true.max(), drawn.max())) + 2
        counts = np.bincount(((true - IGNORED) * labels + drawn - IGNORED)[true != IGNORED])
        for pair in np.flatnonzero(counts).tolist():
            first, second = divmod(pair, labels)
            self.pairs[first + IGNORED, second + IGNORED] += int(counts[pair]) * math.prod(size)

    def __add__(self, other: "GridFit") -> "GridFit":
        return GridFit(self.pairs + other.pairs)

    def mean_iou(self) -> float:
        return fmean(ious.values()) if (ious := self._ious()) else 1

    def advice(self, names: Sequence[str]) -> list[UserWarning]:
        found = []
        painted = self.pairs.total()
        dropped = sum(count for (_, drawn), count in self.pairs.items() if drawn == IGNORED)
        if 2 * dropped > painted:
            message = (
                f"cells drop {dropped / painted:.0%} of the painted pixels, since a cell is "
                "learned only if its centre is painted; pixel features learn them all"
            )
            found.append(about(UserWarning(message), "pixels"))
        elif self.mean_iou() < _LEAST_IOU:
            ious = self._ious()
            worst = min(ious, key=lambda label: ious[label])
            message = (
                f"cells are too coarse for these masks: redrawn in cells, they keep a mean IoU of "
                f"{self.mean_iou():.0%}, and {names[worst]!r} {ious[worst]:.0%}; pixel "
                "features can draw them"
            )
            found.append(about(UserWarning(message), "pixels"))
        return found

    def _ious(self) -> dict[int, float]:
        """Among the pixels whose cell has a label."""
        unions: Counter[int] = Counter()
        for pair, count in self.pairs.items():
            if IGNORED not in pair:
                unions.update(dict.fromkeys(pair, count))
        return {label: self.pairs[label, label] / union for label, union in unions.items()}
