"""The encoder's cells at several scales, mixed on the grid of the finest.

One scale suits neither thin things nor wide ones. Their mean has rows of the same length.
"""

from collections.abc import Sequence
from functools import partial, reduce

import torch
from torch import Tensor

from segacil_ext.encoders.preprocessing import as_floats
from segacil_ext.features.field import Field, Tiling, trace_field
from segacil_ext.features.recipe import Graph, Recipe
from segacil_ext.ops.devices import moved
from segacil_ext.ops.pixels import Axis, cells_under
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import Size, Window, whole

_LENGTH = 1.1  # the scales differ, so that their mean is shorter than each by about this


class Pyramid:
    """Of a canvas. `stride` is the side of its cells, in the canvas's pixels."""

    def __init__(self, recipe: Recipe, canvas: Raster, device: torch.device) -> None:
        def picture(size: Size, window: Window) -> Tensor:
            values = moved(
                canvas.read_resized(size, window, max(3, recipe.encoder_bands())), device
            )
            return as_floats(values).float().contiguous()

        self._zooms, self.fields = recipe.zooms, []
        for zoom in recipe.zooms:
            size = max(1, round(canvas.size[0] * zoom)), max(1, round(canvas.size[1] * zoom))
            self.fields.append(Field(recipe, Tiling.of(recipe, zoom), size, partial(picture, size)))
        self.grid, self.stride = self.fields[-1].grid, recipe.stride() / recipe.zooms[-1]

    def window(self, rows: slice, columns: slice) -> Tensor:
        """Float32 (rows, columns, d). A cell has the same bits in any window."""
        levels = []
        for zoom, field in zip(self._zooms, self.fields, strict=True):
            step, area = zoom / self._zooms[-1], (rows, columns)
            if step == 1:
                levels.append(field.window(*area))
                continue
            down, across = (cells_under(s, step, n) for s, n in zip(area, field.grid, strict=True))
            levels.append(_onto(field.window(down, across), (down, across), area, step))
        return _mixed(levels)


def trace_pyramid(recipe: Recipe, graph: Graph, scale: float) -> str:
    """`Pyramid.window` of a whole canvas at that scale."""

    def mix(*levels: Tensor) -> Tensor:
        *coarser, finest = levels
        area = whole((finest.shape[0], finest.shape[1]))
        moved_on = (
            _onto(cells, whole((cells.shape[0], cells.shape[1])), area, zoom / recipe.zooms[-1])
            for cells, zoom in zip(coarser, recipe.zooms, strict=False)
        )
        return _mixed([*moved_on, finest])

    levels = []
    for zoom in recipe.zooms:
        tiling = Tiling.of(recipe, zoom)
        levels.append(
            trace_field(recipe, tiling, graph, graph.canvas(scale * zoom, tiling.example))
        )
    return graph.call(mix, *levels)[0] if levels[1:] else levels[0]


def _onto(cells: Tensor, own: Window, area: Window, step: float) -> Tensor:
    for dim in (0, 1):
        cells = Axis.of(area[dim], step, own[dim], cells.device).blend(cells, dim)
    return cells


def _mixed(levels: Sequence[Tensor]) -> Tensor:
    return reduce(torch.add, levels) * (_LENGTH / len(levels)) if levels[1:] else levels[0]
