"""Which pixels of a mask are learned. It depends on the mask's regions alone, and not on their ids.

Neighbouring pixels are nearly the same row, so a sample of a full mask teaches as much as all of
it. Each pixel has a fixed rank, and is picked if that is below its class's rate. A small change to
a mask therefore changes few picks.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.marks import Ids, Marks, centre_pixels
from segacil_ext.objects import targets
from segacil_ext.raster.windows import Size, blocks

_ONE_IN = 32  # of a full mask's pixels
_ONE_IN_OBJECTS = 4  # whose edges are narrow
_FEWEST, _MOST, _MOST_PAINTED = 2**12, 2**17, 2**19
_SQUARE, _IN_A_SQUARE = 64, 256  # its side, and a class's picks there

# Roberts's R2 sequence, 2³² / p and 2³² / p² for the plastic number p. The pixels below any rank
# lie evenly over the image, with none of the clumps of a random sample.
_DOWN, _ACROSS = np.uint32(0xC13FA9A9), np.uint32(0x91E10DA6)


@dataclass(frozen=True, eq=False)
class Picks:
    """Some of an image's rows, with their labels. One that is IGNORED teaches nothing."""

    grid: Size  # lies over the image. A row's mark is that at the centre of its cell
    numbers: Tensor  # of those cells, rising
    labels: Tensor
    rows_hash: str = ""  # of their values, once they have been learned

    @classmethod
    def of(cls, marks: Marks, grid: Size, numbers: Tensor) -> Self:
        labels = marks.on(grid, *np.divmod(numbers.numpy(), grid[1]))
        return cls(grid, numbers, torch.from_numpy(labels).long())

    @classmethod
    def none(cls, grid: Size) -> Self:
        return cls(grid, *torch.zeros(2, 0, dtype=torch.int64))

    def __len__(self) -> int:
        return len(self.numbers)

    def only(self, which: Tensor) -> Self:
        return type(self)(self.grid, self.numbers[which], self.labels[which])

    def at(self, numbers: Tensor) -> Self:
        """Those rows. One that is not among these is IGNORED."""
        if numbers is self.numbers:
            return self
        index = torch.searchsorted(self.numbers, numbers)
        index.masked_fill_(pad(self.numbers, (0, 1), value=-1)[index] != numbers, -1)
        return type(self)(self.grid, numbers, pad(self.labels, (0, 1), value=IGNORED)[index])

    def labelled(self, labels: Tensor) -> Self:
        return replace(self, labels=labels)

    def equals(self, other: "Picks") -> bool:
        same_rows = self.grid == other.grid and self.numbers.equal(other.numbers)
        return same_rows and self.labels.equal(other.labels)

    def drawn(self, size: Size) -> Ids:
        """As a mask of that size, in which each fills its cell."""
        cells = np.full(self.grid, IGNORED, np.int16)
        cells.ravel()[self.numbers.numpy()] = self.labels.numpy()
        if size == self.grid:
            return cells
        sides = zip(size, self.grid, strict=True)
        nearest = ((2 * np.arange(side) + 1) * own // (2 * side) for side, own in sides)
        mask = cells[np.ix_(*nearest)]
        mask[centre_pixels(size, self.grid)] = cells  # which rounding may have given to the next
        return mask


def pixels_to_learn(marks: Marks, *, by_place: bool = False) -> Tensor:
    """The more of a mask is unlabelled, the more of the rest is picked: all of it from four
    fifths on, as in a scribble.

    Args:
        by_place: in such a mask, a class gets only so many picks in each square. A filled region
            then counts by its extent, as a stroke does, and not by its area.
    """
    pixels = math.prod(marks.size)
    sampled = min(max(pixels / (_ONE_IN_OBJECTS if marks.objects else _ONE_IN), _FEWEST), _MOST)
    painted = min((pixels - int(marks.counts.sum())) / 4, _MOST_PAINTED)
    return _sample(marks, max(sampled, painted), by_place and painted > sampled)


def cells_to_learn(marks: Marks) -> Tensor:
    """Every labelled one, unless there are very many."""
    return _sample(marks, _MOST)


def _sample(marks: Marks, budget: float, by_place: bool = False) -> Tensor:
    limits = np.ceil(_rates(marks.counts, budget) * 2**32)
    limits = np.append(limits, 0).astype(np.int64)  # IGNORED indexes the last
    width, picks = marks.size[1], [np.empty(0, np.int64)]
    favour = targets.weights(marks.objects) if marks.objects else np.ones(1)
    across = np.arange(width, dtype=np.uint32) * _ACROSS
    squares = blocks(marks.size, (_SQUARE, width))
    for band in squares if by_place else marks.ids.bands():
        rows, ids = band[0], marks.ids.read(band)
        if ids.max() == IGNORED:
            continue
        ranks = np.arange(rows.start, rows.stop, dtype=np.uint32)[:, None] * _DOWN + across
        own = limits[ids] * favour[marks.objects.read(band)] if marks.objects else limits[ids]
        own = np.minimum(own, _limits_by_place(ids)) if by_place else own
        picks.append(np.flatnonzero(ranks < own) + rows.start * width)
    return torch.from_numpy(np.concatenate(picks))


def _limits_by_place(ids: Ids) -> NDArray[np.int64]:
    """Of one row of squares."""
    groups = np.arange(ids.shape[1]) // _SQUARE * (int(ids.max()) + 1 - IGNORED) + (ids - IGNORED)
    return np.take(_IN_A_SQUARE * 2**32 // np.bincount(groups.ravel()).clip(1), groups)


def _rates(counts: NDArray[np.int64], budget: float) -> NDArray[np.float64]:
    """A class's share of the budget grows with the root of its pixels, which keeps thin and rare
    classes. One that has fewer pixels than its share is picked whole, and leaves the rest."""
    sampled = sorted(counts[counts > 0].tolist(), reverse=True)
    while sampled:
        level = budget / math.fsum(map(math.sqrt, sampled))
        if level < math.sqrt(sampled[-1]):
            return np.minimum(1, level / np.sqrt(np.maximum(counts, 1)))
        budget -= sampled.pop()
    return np.ones(len(counts))
