"""The image is scaled to a canvas, which the encoder sees in tiles.

Its rows are made part by part, so that memory does not grow with the image.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, product

import torch
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.encoders.base import device_of
from segacil_ext.encoders.preprocessing import as_floats
from segacil_ext.encoders.running import LARGEST_BATCH, on_gpu
from segacil_ext.features.advice import GridFit
from segacil_ext.features.field import Field, Tiling
from segacil_ext.features.picks import Picks, cells_to_learn
from segacil_ext.features.pyramid import Pyramid, trace_pyramid
from segacil_ext.features.recipe import Graph, Recipe
from segacil_ext.features.view import Block, CellBlock, Guides, Part, RowScorer, Stages, View
from segacil_ext.labels.marks import Marks
from segacil_ext.ops.blocks import spans
from segacil_ext.ops.devices import moved, with_float64
from segacil_ext.ops.pixels import Axis, cells_under
from segacil_ext.progress import in_parts
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import Size, Window

_PART_PIXELS = 768  # a side, on the canvas
_PART_SCORES = 2**24  # so a model of many classes takes smaller parts


class Tiled(Recipe):
    scale: float

    def view(self, raster: Raster) -> "TiledView":
        raise NotImplementedError

    def views(self, rasters: Sequence[Raster]) -> Sequence[View]:
        views = list(map(self.view, rasters))
        if views[1:]:
            Field.encode_together(self, (one for view in views for one in view.field.fields))
        return views

    def group_size(self) -> int:
        return LARGEST_BATCH if on_gpu(self.encoder) else 1

    def canvas_size(self, size: Size) -> Size:
        height, width = (max(1, round(side * self.scale)) for side in size)
        return height, width

    def trace_cells(self, graph: Graph) -> list[str]:
        """The canvas and, if the encoder has features, their cells."""
        canvas = graph.canvas(self.scale, Tiling.of(self).example)
        return (
            [canvas, trace_pyramid(self, graph, self.scale)]
            if self.encoder_features()
            else [canvas]
        )

    @staticmethod
    def onto_image(scores: Tensor, canvas: Tensor, image: Tensor, step: float = 1) -> Tensor:
        """For a graph: scores that are `step` to a pixel of the canvas, at the image's pixels."""
        for dim in (1, 2):
            pixels, own = image.shape[dim], canvas.shape[dim] / image.shape[dim] * step
            scores = axis_over(pixels, own, scores.shape[dim]).blend(scores, dim)
        return scores


class TiledView(View):
    """A place is `stride` pixels of the canvas long. Rows are numbered by the raster's pixels."""

    def __init__(self, recipe: Tiled, raster: Raster, stride: int, dtype: torch.dtype) -> None:
        self._canvas = canvas = raster.resized(recipe.canvas_size(raster.size))
        height, width = (-(-side // stride) for side in canvas.size)
        steps = [own / side / stride for own, side in zip(canvas.size, raster.size, strict=True)]
        super().__init__(raster, (height, width), steps, raster.size)
        self.device = with_float64(device_of(recipe.encoder, raster.device))
        self._stride, self._row_size, self._dtype = stride, recipe.row_size(), dtype
        self.floats = partial(_floats, canvas, self.device)
        self.field = Pyramid(recipe, canvas, self.device)

    def block(self, area: Window) -> Block:
        raise NotImplementedError

    def parts(self, reach: int = 0, classes: int = 1, side: int | None = None) -> list[Part]:
        """They run along the shorter side, which keeps the fewest tiles, or along a file's rows."""
        longest = min(side or _PART_PIXELS, self._stride * math.isqrt(_PART_SCORES // classes))

        def cut(axis: int) -> list[tuple[slice, slice]]:
            pixels, places = self.raster.size[axis], self.grid[axis]
            count = min(pixels, -(-self._canvas.size[axis] // longest))
            own = [slice(*ends) for ends in pairwise(pixels * n // count for n in range(count + 1))]
            under = (cells_under(span, self.steps[axis], places) for span in own)
            wider = (slice(max(s.start - reach, 0), min(s.stop + reach, places)) for s in under)
            return list(zip(own, wider, strict=True))

        is_tall = self._canvas.size[0] >= self._canvas.size[1] or not self.raster.is_held
        pairs = product(cut(0), cut(1)) if is_tall else (p[::-1] for p in product(cut(1), cut(0)))
        both = (((down[0], across[0]), (down[1], across[1])) for down, across in pairs)
        return [Part(self, window, area, partial(self.block, area)) for window, area in both]

    def rows(self, numbers: Tensor) -> Tensor:
        """Only the area around each part's rows is worked on."""
        rows = torch.empty(len(numbers), self._row_size, dtype=self._dtype, device=self.device)
        pixels = self.pixels(numbers)
        for part in in_parts(self.parts()):
            if len(own := part.holds(pixels).nonzero()[:, 0]):
                down, across = self.places(numbers[own])
                block = self.block((_around(down), _around(across)))
                for some in spans(len(own), block.band):
                    at = (moved(p[some] - p.min(), self.device) for p in (down, across))
                    rows[moved(own[some], self.device)] = block.rows(*at)
        return rows

    def guides(self, area: Window) -> Guides:
        rows, columns = (slice(s.start * self._stride, s.stop * self._stride) for s in area)
        return {"picture": self.floats((rows, columns))[:3]}


class TiledCells(Tiled):
    """A row is a cell, as in `WholeCells`, so one head serves both."""

    def pick(self, marks: Marks, grid: Size) -> Picks:
        size, stride = marks.size, self.stride()

        def centres(pixels: int, scaled: int) -> Tensor:
            middles = (torch.arange(0, scaled, stride) + stride / 2).double() * (pixels / scaled)
            unique: Tensor = middles.long().clamp(max=pixels - 1).unique()
            return unique

        down, across = map(centres, size, self.canvas_size(size))
        cells = cells_to_learn(Marks(marks.on(size, down.numpy()[:, None], across.numpy())))
        numbers = down[cells // len(across)] * size[1] + across[cells % len(across)]
        return Picks.of(marks, size, numbers)

    def view(self, raster: Raster) -> TiledView:
        return _CellView(self, raster, self.stride(), torch.float32)

    def trace(self, graph: Graph, head: RowScorer, stages: Stages) -> str:
        stride = self.stride()

        def finish(lines: Tensor, canvas: Tensor, image: Tensor) -> Tensor:
            down, across = (lines.shape[n] * stride - canvas.shape[n + 1] for n in (0, 1))
            picture = pad(canvas[:3].float() / 255, (0, across, 0, down), "replicate")
            scores = stages(lines.movedim(-1, 0), {"picture": picture})
            step = scores.shape[1] // lines.shape[0] / stride
            return self.onto_image(scores, canvas, image, step)

        canvas, cells = self.trace_cells(graph)
        return graph.call(finish, graph.map(head.traceable(), cells), canvas, graph.image)[0]


class _CellView(TiledView):
    def block(self, area: Window) -> Block:
        return CellBlock(self.field.window(*area))

    def judge(self, marks: Marks, fit: GridFit) -> None:
        fit.add(marks, self.grid)


def axis_over(pixels: int, step: float, cells: int) -> Axis:
    """For a graph: along all of those pixels and cells."""
    return Axis.of(slice(0, pixels), step, slice(0, cells), torch.device("cpu"))


def _floats(canvas: Raster, device: torch.device, window: Window) -> Tensor:
    return as_floats(moved(canvas.read(window), device)).float().contiguous()


def _around(places: Tensor) -> slice:
    return slice(int(places.min()), int(places.max()) + 1)
