"""Rows of an image that is worked on block by block, so that memory does not grow with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import torch
from torch import Tensor

from segacil_ext.encoders.base import device_of
from segacil_ext.features.base import Featuriser, Rows, Size, Window
from segacil_ext.features.canvas import Canvas, scaled_size
from segacil_ext.features.field import Field
from segacil_ext.features.picks import cells_to_learn
from segacil_ext.ops.blocks import spans
from segacil_ext.ops.devices import moved
from segacil_ext.progress import in_parts

BLOCK_PIXELS = 768  # a side, on the canvas
_BAND_ROWS = 2**12, 2**15  # that are made at a time: to fit a CPU's cache, or to keep a GPU busy


class Block:
    """The features of one window of a scene."""

    size: Size
    device: torch.device

    def rows(self, down: Tensor, across: Tensor) -> Tensor:
        """Of the places that these give, counted from the window's corner."""
        raise NotImplementedError

    def fused_scores(self, projection: Tensor, weight: Tensor) -> Tensor | None:
        """`scores` for a staircase with these weights, if they can be had without the rows."""
        return None

    def thinned(self, step: int) -> "Block | None":
        """Of every `step`th place, if its places are so many that this saves time."""
        return None

    def scores(self, score: Callable[[Tensor], Tensor]) -> Tensor:
        """Float32 (classes, h, w), from a function that gives (rows, classes)."""
        height, width = self.size
        places = torch.arange(height * width, device=self.device).split(self.band)
        bands = [score(self.rows(some // width, some % width)).float().T for some in places]
        return torch.cat(bands, 1).view(-1, height, width)

    @property
    def nbytes(self) -> int:
        return sum(held.nbytes for held in vars(self).values() if isinstance(held, Tensor))

    @property
    def band(self) -> int:
        return _BAND_ROWS[self.device.type != "cpu"]


class Scene:
    """One image, and the grid of places that have a row. A place is `stride` canvas pixels long."""

    def __init__(self, canvas: Canvas, grid: Size, stride: int) -> None:
        self.canvas, self.grid, self.stride = canvas, grid, stride
        # The places to a pixel of the original image, down and across.
        self.steps = [a / b / stride for a, b in zip(canvas.size, canvas.original, strict=True)]

    def block(self, window: Window) -> Block:
        raise NotImplementedError

    def picture(self, window: Window) -> Tensor:
        pixels = (slice(part.start * self.stride, part.stop * self.stride) for part in window)
        return self.canvas.window(*pixels)[:3]

    def parts(self, side: int = BLOCK_PIXELS) -> list[Window]:
        """Of the original image. They run along its shorter side, which keeps the fewest tiles."""

        def cut(axis: int) -> list[slice]:
            pixels = self.canvas.original[axis]
            count = min(pixels, -(-self.canvas.size[axis] // side))
            return [
                slice(*ends) for ends in pairwise(pixels * n // count for n in range(count + 1))
            ]

        if self.canvas.size[0] >= self.canvas.size[1]:
            return list(product(cut(0), cut(1)))
        return [(rows, columns) for columns, rows in product(cut(1), cut(0))]

    def within(self, part: Window, picks: Tensor) -> Tensor:
        """Which of those pixels lie in that part, as indices of `picks`."""
        pixels = zip(self._pixels(picks), part, strict=True)
        inside = ((p >= span.start) & (p < span.stop) for p, span in pixels)
        return torch.logical_and(*inside).nonzero()[:, 0]

    def places(self, picks: Tensor) -> list[Tensor]:
        """The place that each of those pixels lies in, down and across."""
        pixels = zip(self._pixels(picks), self.steps, strict=True)
        return [((p.double() + 0.5) * step).long() for p, step in pixels]

    def fill(self, rows: Tensor, picks: Tensor) -> None:
        """With the row of each of those pixels' places."""
        for part in in_parts(self.parts()):
            if len(own := self.within(part, picks)):
                down, across = self.places(picks[own])
                block = self.block((_around(down), _around(across)))
                for some in spans(len(own), block.band):
                    at = (moved(p[some] - p.min(), rows.device) for p in (down, across))
                    rows[moved(own[some], rows.device)] = block.rows(*at)

    def _pixels(self, picks: Tensor) -> tuple[Tensor, Tensor]:
        return picks // self.canvas.original[1], picks % self.canvas.original[1]


@dataclass(frozen=True)
class Tiled(Featuriser):
    """The image is scaled by `scale`, and the encoder sees that in tiles."""

    scale: float

    def scene(self, image: Tensor) -> Scene:
        raise NotImplementedError

    def row_type(self) -> tuple[int, torch.dtype]:
        """A row's size and dtype."""
        return self.encoder_features(), torch.float32

    def canvas(self, image: Tensor) -> Canvas:
        return Canvas(image, self.scale, device_of(self.encoder, image.device))

    def rows(self, images: Sequence[Tensor], picks: Sequence[Tensor | None]) -> Rows:
        ((image, own),) = zip(images, picks, strict=True)
        assert own is not None
        scene, (size, dtype) = self.scene(image), self.row_type()
        rows = torch.empty(len(own), size, dtype=dtype, device=scene.canvas.device)
        scene.fill(rows, own)
        return Rows(rows, [len(own)], [scene.grid])

    def group_size(self) -> int:
        return 1  # an image's tiles keep a GPU busy


class TiledCells(Tiled):
    """A row is a cell, as in `WholeCells`, so one head serves both."""

    def picks(self, mask: Tensor) -> Tensor:
        size, stride = (mask.shape[0], mask.shape[1]), self.stride()

        def centres(pixels: int, scaled: int) -> Tensor:
            middles = (torch.arange(0, scaled, stride) + stride / 2).double() * (pixels / scaled)
            unique: Tensor = middles.long().clamp(max=pixels - 1).unique()
            return unique

        down, across = map(centres, size, scaled_size(size, self.scale))
        picked = cells_to_learn(mask.cpu()[down[:, None], across])
        return down[picked // len(across)] * size[1] + across[picked % len(across)]

    def scene(self, image: Tensor) -> Scene:
        canvas = self.canvas(image)
        return _CellScene(canvas, Field(self, canvas, lambda cells: cells))


class _CellScene(Scene):
    def __init__(self, canvas: Canvas, field: Field) -> None:
        super().__init__(canvas, field.grid, field.stride)
        self._field = field

    def block(self, window: Window) -> Block:
        return _CellBlock(self._field.window(*window))


class _CellBlock(Block):
    def __init__(self, cells: Tensor) -> None:
        self._cells, self.size, self.device = cells, (len(cells), cells.shape[1]), cells.device

    def rows(self, down: Tensor, across: Tensor) -> Tensor:
        return self._cells[down, across]


def _around(places: Tensor) -> slice:
    return slice(int(places.min()), int(places.max()) + 1)
