"""From scores on a grid to a class for each pixel (Eq. 3), in a fixed memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from segacil_ext.labels.classes import VOID
from segacil_ext.ops.blocks import spans
from segacil_ext.ops.pixels import Axis
from segacil_ext.raster.windows import Size, Window, size_of, whole

_TILE_SCORES = 2**20
_TILE_COLUMNS = 2**11


@dataclass(frozen=True)
class Piece:
    """The scores of a window of an image. Its pixels are bilinear between them."""

    window: Window
    scores: Tensor  # float32 (classes, h, w)
    steps: Sequence[float]  # the scores to a pixel, down and across
    corner: Size = (0, 0)  # of the scores, on the whole image's grid
    valid: Tensor | None = None  # which of its pixels have data, unless all do
    relief: Tensor | None = None  # (1, h, w), where objects are wanted of a model that has them

    @classmethod
    def whole(cls, scores: Tensor, height: int, width: int) -> Self:
        steps = scores.shape[1] / height, scores.shape[2] / width
        return cls(whole((height, width)), scores, steps)

    @classmethod
    def of_no_data(cls, window: Window, classes: int) -> Self:
        return cls(
            window,
            torch.zeros(classes, 1, 1),
            (0, 0),
            valid=torch.zeros(size_of(window), dtype=torch.bool),
        )

    def upsampled(self) -> Tensor:
        """(classes, H, W). `best_classes` is its argmax, to the bit."""
        down, across = self._axes()
        return across.blend(down.blend(self.scores.movedim(0, -1), 0), 1).movedim(-1, 0)

    def best_classes(self) -> Tensor:
        """The (H, W) int16 argmax. With no data it is VOID, or -1 if that is a class."""
        scores = self.scores
        # To learn the contenders' number, a GPU would have to be waited for.
        prunes = scores.is_cpu and not self._is_of_pixels
        classes = _contenders(scores) if prunes else torch.arange(len(scores), device=scores.device)
        best = classes.new_empty(size_of(self.window), dtype=torch.int16)
        for place, tile in self._tiles(scores[classes]):
            best[place] = classes[tile.max(0).indices]
        return self._blanked(best, VOID if len(scores) <= VOID else -1)

    def probabilities(self, sharpness: float) -> Tensor:
        """The (classes, H, W) softmax of the scores times `sharpness`."""
        full = self.scores.new_empty(len(self.scores), *size_of(self.window))
        for place, tile in self._tiles(self.scores * sharpness):
            full[:, *place] = tile.softmax(0)
        return self._blanked(full, 0)

    def confidence(self, sharpness: float) -> Tensor:
        """Each pixel's largest probability, from 0 to 255."""
        levels = self.scores.new_empty(size_of(self.window), dtype=torch.uint8)
        for place, tile in self._tiles(self.scores * sharpness):
            levels[place] = (tile.softmax(0).amax(0) * 255).round()
        return self._blanked(levels, 0)

    def _blanked(self, made: Tensor, blank: int) -> Tensor:
        return made if self.valid is None else made.masked_fill_(~self.valid.to(made.device), blank)

    @property
    def _is_of_pixels(self) -> bool:
        return all(step == 1 for step in self.steps)

    def _axes(self) -> Iterator[Axis]:
        sides = zip(self.window, self.steps, self.corner, self.scores.shape[1:], strict=True)
        for pixels, step, first, count in sides:
            yield Axis.of(pixels, step, slice(first, first + count), self.scores.device)

    def _tiles(self, scores: Tensor) -> Iterator[tuple[Window, Tensor]]:
        """Each tile's place, and its upsampled (C, rows, columns) scores."""
        height, width = size_of(self.window)
        if self.valid is not None and not self.valid.any():
            return
        if self._is_of_pixels:
            top, left = (own.start - n for own, n in zip(self.window, self.corner, strict=True))
            own = scores[:, top : top + height, left : left + width]
            for rows in spans(height, _TILE_SCORES // (len(scores) * width) + 1):
                yield (rows, slice(None)), own[:, rows]
            return
        down, across = self._axes()
        cells = scores.movedim(0, -1).contiguous()
        band = _TILE_SCORES // (len(scores) * max(min(width, _TILE_COLUMNS), cells.shape[1])) + 1
        for rows in spans(height, band):
            strip = down[rows].blend(cells, 0)
            for columns in spans(width, _TILE_COLUMNS):
                yield (rows, columns), across[columns].blend(strip, 1).movedim(-1, 0)


def _contenders(scores: Tensor) -> Tensor:
    """The classes that can win a pixel. Most cannot, and need not be upsampled.

    A pixel blends four cells, so each class's score there lies between its least and its greatest
    of the four. A class is out if, among every four, its greatest is below another's least.
    """
    low = high = scores
    for axis in (1, 2):
        if scores.shape[axis] > 1:
            low, high = low.unfold(axis, 2, 1).amin(-1), high.unfold(axis, 2, 1).amax(-1)
    return (high >= low.amax(0)).flatten(1).any(1).nonzero()[:, 0]
