"""The encoder sees each image whole, at a size that it can take: the case of one window.

A row is one cell of its grid, and the label is that of the pixel at the cell's centre.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from segacil_ext.encoders.base import groups_objects
from segacil_ext.encoders.running import on_gpu
from segacil_ext.features.advice import GridFit
from segacil_ext.features.picks import Picks
from segacil_ext.features.recipe import Graph, Recipe
from segacil_ext.features.view import CellBlock, Guides, Part, RowScorer, Stages, View
from segacil_ext.labels.marks import Marks
from segacil_ext.ops.devices import moved
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import Size, Window, blocks, whole

_GROUP_IMAGES = 64  # that a GPU is given between two waits for it
_WINDOW = 2048, 2048  # of an image that is too large to hold


class WholeCells(Recipe):
    @classmethod
    def stages(cls, encoder: nn.Module | None, emphasis: str) -> tuple[str, ...]:
        return (
            ("propagation", "refinement", "polish") if groups_objects(encoder) else ("refinement",)
        )

    def pick(self, marks: Marks, grid: Size) -> Picks:
        return Picks.of(marks, grid, torch.arange(grid[0] * grid[1]))

    def view(self, raster: Raster) -> View:
        return self.views([raster])[0]

    def views(self, rasters: Sequence[Raster]) -> Sequence[View]:
        seen = [
            self.preprocessing(one.at_most(self.preprocessing.size(*one.size))) for one in rasters
        ]
        group = _Group(seen, [features[0].movedim(0, -1) for features in self.encode(seen)])
        return [_WholeView(raster, group, index) for index, raster in enumerate(rasters)]

    def group_size(self) -> int:
        return _GROUP_IMAGES if on_gpu(self.encoder) else 1

    def trace(self, graph: Graph, head: RowScorer, stages: Stages) -> str:
        score, bands = head.traceable(), self.encoder_bands()

        def scores(seen: Tensor) -> Tensor:
            cells = self.encoder(seen[None, :bands])[0].movedim(0, -1)
            plain = score(cells.flatten(0, 1)).T.reshape(-1, *cells.shape[:2])
            return stages(plain, {"picture": seen[:3], "cells": cells})

        bounds = self.preprocessing
        seen = graph.seen(bounds)
        return graph.call(scores, seen, weights=self.encoder, follows_sizes=not bounds.side)[0]


@dataclass
class _Group:
    """Images that were encoded together. They are scored together, when the first of them is."""

    seen: list[Tensor]
    cells: list[Tensor]
    _scored: tuple[RowScorer, Sequence[Tensor]] | None = None

    def scores(self, head: RowScorer) -> Sequence[Tensor]:
        if self._scored is None or self._scored[0] is not head:
            rows = [own.flatten(0, 1) for own in self.cells]
            scores = head(torch.cat(rows) if rows[1:] else rows[0]).float()
            self._scored = head, torch.split(scores, [len(own) for own in rows])
        return self._scored[1]


class _WholeView(View):
    def __init__(self, raster: Raster, group: _Group, index: int) -> None:
        self._group, self._index = group, index
        self._seen, self._cells = group.seen[index], group.cells[index]
        grid = self._cells.shape[0], self._cells.shape[1]
        steps = [own / side for own, side in zip(grid, raster.size, strict=True)]
        super().__init__(raster, grid, steps, grid)

    def parts(self, reach: int = 0, classes: int = 1, side: int | None = None) -> list[Part]:
        block = partial(CellBlock, self._cells)
        windows = blocks(self.raster.size, self.raster.size if self.raster.is_held else _WINDOW)
        return [Part(self, window, whole(self.grid), block) for window in windows]

    def rows(self, numbers: Tensor) -> Tensor:
        rows = self._cells.flatten(0, 1)
        return rows if len(numbers) == len(rows) else rows[moved(numbers, rows.device)]

    def guides(self, area: Window) -> Guides:
        return {"picture": self._seen[:3], "cells": self._cells}

    def scores(self, part: Part, head: RowScorer) -> Tensor:
        return self._group.scores(head)[self._index].view(*self.grid, -1).movedim(-1, 0)

    def finer_steps(self, times: int) -> Sequence[float]:
        return [own * times / side for own, side in zip(self.grid, self.raster.size, strict=True)]

    def judge(self, marks: Marks, fit: GridFit) -> None:
        fit.add(marks, self.grid)
