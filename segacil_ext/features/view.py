"""`View`: a raster as a recipe sees it, which is a grid of places that each have a row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from segacil_ext.features.advice import GridFit
from segacil_ext.labels.marks import Marks
from segacil_ext.ops.devices import moved
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import Size, Window

_BAND_ROWS = 2**12, 2**15  # that are made at a time: to fit a CPU's cache, or to keep a GPU busy
_GLIMPSED_PARTS = 4

# What the stages may read beside the scores: the "picture" under them and, where the image is seen
# whole, its (h, w, d) "cells".
Guides = Mapping[str, Tensor]
Stages = Callable[[Tensor, Guides], Tensor]


class RowScorer(Protocol):
    """A head, as scoring/calibration.py presents it."""

    def __call__(self, rows: Tensor) -> Tensor:
        """(rows, classes)."""

    def staircase(self) -> tuple[Tensor, Tensor, Tensor] | None:
        """A projection and weights for `ops.score`, and what to add to each class's score."""

    def traceable(self, *, rounded: bool = True) -> Callable[[Tensor], Tensor]:
        """The same in plain torch."""


class Block:
    """The features of an area of a view's grid."""

    size: Size
    device: torch.device

    def rows(self, down: Tensor, across: Tensor) -> Tensor:
        """Of the places that these give, counted from the area's corner."""
        raise NotImplementedError

    def scores(self, head: RowScorer) -> Tensor:
        """Float32 (classes, h, w)."""
        height, width = self.size
        places = torch.arange(height * width, device=self.device).split(self.band)
        bands = [head(self.rows(some // width, some % width)).float().T for some in places]
        return torch.cat(bands, 1).view(-1, height, width)

    def thinned(self, step: int) -> "Block | None":
        """Of every `step`th place, if its places are so many that this saves time."""
        return None

    @property
    def nbytes(self) -> int:
        return sum(held.nbytes for held in vars(self).values() if isinstance(held, Tensor))

    @property
    def band(self) -> int:
        return _BAND_ROWS[self.device.type != "cpu"]


class CellBlock(Block):
    def __init__(self, cells: Tensor) -> None:
        self._cells, self.size, self.device = cells, (len(cells), cells.shape[1]), cells.device

    def rows(self, down: Tensor, across: Tensor) -> Tensor:
        return self._cells[down, across]


@dataclass(frozen=True)
class Part:
    """A window of the raster, and the area of the grid that is worked on for it."""

    view: "View"
    window: Window
    area: Window
    block: Callable[[], Block]  # a caller that comes back to a part may remember what this gives

    def holds(self, pixels: Sequence[Tensor]) -> Tensor:
        """Which of those, from `View.pixels`, lie in the window."""
        pairs = zip(pixels, self.window, strict=True)
        return torch.logical_and(*((p >= span.start) & (p < span.stop) for p, span in pairs))

    def rows(self, numbers: Tensor) -> Tensor:
        block, places = self.block(), zip(self.view.places(numbers), self.area, strict=True)
        down, across = (moved(p - span.start, block.device).split(block.band) for p, span in places)
        return torch.cat(list(map(block.rows, down, across)))


@dataclass(eq=False)
class View:
    raster: Raster
    grid: Size
    steps: Sequence[float]  # the places to a pixel of the raster, down and across
    numbering: Size  # of the grid along which rows are numbered: its own, or the raster's pixels

    def parts(self, reach: int = 0, classes: int = 1, side: int | None = None) -> list[Part]:
        """They cover the raster. Each area goes `reach` places further, so that no seam shows."""
        raise NotImplementedError

    def rows(self, numbers: Tensor) -> Tensor:
        """A row is the same whichever others are asked for. The numbers rise."""
        raise NotImplementedError

    def guides(self, area: Window) -> Guides:
        raise NotImplementedError

    def scores(self, part: Part, head: RowScorer) -> Tensor:
        return part.block().scores(head)

    def finer_steps(self, times: int) -> Sequence[float]:
        """The `steps` of a grid that is that many times as fine."""
        return [step * times for step in self.steps]

    def judge(self, marks: Marks, fit: GridFit) -> None:
        """Tells `fit` how its grid draws these marks, if that can be too coarse."""

    def glimpse(self, count: int) -> Tensor:
        """About that many rows, from a few parts."""
        parts, random, numbers = self.parts(), torch.Generator().manual_seed(0), []
        chosen = torch.randperm(len(parts), generator=random)[:_GLIMPSED_PARTS].tolist()
        each = count // len(chosen)
        for window in (parts[n].window for n in chosen):
            pixels = (torch.randint(s.start, s.stop, (each,), generator=random) for s in window)
            sides = zip(pixels, self.numbering, self.raster.size, strict=True)
            down, across = (pixel * n // side for pixel, n, side in sides)
            numbers.append(down * self.numbering[1] + across)
        return self.rows(torch.cat(numbers).unique())

    def pixels(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """The pixel that each of those rows lies at, down and across."""
        (rows, columns), (height, width) = self.numbering, self.raster.size
        return numbers // columns * height // rows, numbers % columns * width // columns

    def places(self, numbers: Tensor) -> Sequence[Tensor]:
        """Where each of those rows lies on the grid, down and across."""
        if self.numbering != self.raster.size:
            return numbers // self.grid[1], numbers % self.grid[1]
        pixels = zip(self.pixels(numbers), self.steps, strict=True)
        return [((pixel.double() + 0.5) * step).long() for pixel, step in pixels]
