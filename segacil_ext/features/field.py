"""The encoder's cells over an image of any size, from overlapping tiles.

A cell near a tile's border has seen less of its surroundings. So tiles fade into each other where
they overlap, and no seam shows:

    tile 0   ‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾\
    tile 1                 /‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾
"""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from segacil_ext.features.base import Featuriser, Size
from segacil_ext.features.canvas import Canvas
from segacil_ext.ops.devices import moved

_TILE_PIXELS = 560  # a side: 40 of DINOv2's cells, about the most that it was trained on
_OVERLAP = 0.1

_KEPT_BYTES = 2**28  # of tiles, which is three lines of them across the largest image


@dataclass(frozen=True)
class Tiling:
    """How one encoder's images are cut up."""

    stride: int  # a cell's side, in pixels
    most: int  # cells along a tile
    side: int  # in pixels, of the only tile that the encoder takes; or 0

    @classmethod
    def of(cls, featuriser: Featuriser) -> Self:
        stride, side = featuriser.stride(), featuriser.preprocessing.side
        return cls(stride, max(2, (side or _TILE_PIXELS) // stride), side)

    def cells(self, pixels: Any) -> Any:
        """The last cell may reach beyond the image. Sizes are Any, since ONNX's are symbols."""
        return (pixels + self.stride - 1) // self.stride

    def tiles(self, cells: Any) -> tuple[Tensor, Tensor]:
        """Along one axis, each tile's cells and their weights: (tiles, size). They are of one size,
        as few and as small as can be. A cell's weights add up to 1."""
        overlap = round(_OVERLAP * self.most)
        step = self.most - overlap
        count = (torch.sym_max(cells - overlap, 1) + step - 1) // step
        size = self.most if self.side else (cells + overlap * (count - 1) + count - 1) // count
        starts = torch.arange(count) * torch.sym_max(cells - size, 0) // torch.sym_max(count - 1, 1)
        inside = torch.arange(size)
        places = starts[:, None] + inside
        ramp = torch.minimum(inside + 1, size - inside).clamp(max=overlap + 1).float()
        totals = torch.zeros(torch.sym_max(cells, size))
        totals = totals.scatter_add(0, places.flatten(), ramp.repeat(count))
        return places, ramp / totals[places]

    def fitted(self, features: Tensor, cells: Size) -> Tensor:
        """(1, d, h, w) features as (*cells, d). A network's padding may add or lose a cell."""
        if features.shape[2:] != cells:
            features = interpolate(features.float(), cells, mode="bilinear")
        return features[0].float().movedim(0, -1)


class Field:
    """A tile is encoded when it is first needed. `prepare` is applied to its (h, w, d) cells."""

    def __init__(
        self, featuriser: Featuriser, canvas: Canvas, prepare: Callable[[Tensor], Tensor]
    ) -> None:
        self._featuriser, self._canvas, self._prepare = featuriser, canvas, prepare
        self._tiling = tiling = Tiling.of(featuriser)
        self.stride = tiling.stride
        self.grid: Size = tiling.cells(canvas.size[0]), tiling.cells(canvas.size[1])
        self._down, self._across = (_Spans(*tiling.tiles(cells)) for cells in self.grid)
        self._kept: OrderedDict[Size, Tensor] = OrderedDict()

    def window(self, rows: slice, columns: slice) -> Tensor:
        """Float32 (rows, columns, d). A cell has the same bits in any window."""
        down, across = self._down.meeting(rows), self._across.meeting(columns)
        tiles = self._tiles(list(product(down, across)))
        some = next(iter(tiles.values()))
        cells = some.new_zeros(rows.stop - rows.start, columns.stop - columns.start, some.shape[2])
        for (y, x), tile in tiles.items():
            (in_rows, own_rows), (in_columns, own_columns) = down[y], across[x]
            weights = self._down.weights[y, own_rows, None] * self._across.weights[x, own_columns]
            weighted = tile[own_rows, own_columns] * moved(weights, tile.device)[..., None]
            cells[in_rows, in_columns] += weighted
        return cells

    def _tiles(self, wanted: list[Size]) -> dict[Size, Tensor]:
        kept, size = self._kept, (self._down.size, self._across.size)
        missing = [key for key in wanted if key not in kept]
        encoded = self._featuriser.encode([self._picture(*key) for key in missing])
        for key, features in zip(missing, encoded, strict=True):
            kept[key] = self._prepare(self._tiling.fitted(features, size)).contiguous()
        for key in wanted:
            kept.move_to_end(key)
        tiles = {key: kept[key] for key in wanted}
        while len(kept) * tiles[wanted[0]].nbytes > _KEPT_BYTES:
            kept.popitem(last=False)
        return tiles

    def _picture(self, y: int, x: int) -> Tensor:
        def pixels(spans: _Spans, tile: int) -> slice:
            first = spans.starts[tile] * self.stride
            return slice(first, first + (self._tiling.side or spans.size * self.stride))

        return self._canvas.window(pixels(self._down, y), pixels(self._across, x))[:3]


class _Spans:
    """The tiles along one axis."""

    def __init__(self, places: Tensor, weights: Tensor) -> None:
        self.starts: list[int] = places[:, 0].tolist()
        self.size, self.weights = places.shape[1], weights

    def meeting(self, cells: slice) -> dict[int, tuple[slice, slice]]:
        """The tiles that hold some of those cells, and their place in `cells` and in the tile."""
        found = {}
        for tile, start in enumerate(self.starts):
            first, last = max(start, cells.start), min(start + self.size, cells.stop)
            if first < last:
                own = slice(first - start, last - start)
                found[tile] = slice(first - cells.start, last - cells.start), own
        return found
