"""The encoder's cells over an image of any size, from overlapping tiles.

A cell near a tile's border has seen less of its surroundings. So tiles fade into each other where
they overlap, and no seam shows:

    tile 0   ‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾\
    tile 1                 /‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from segacil_ext.features.recipe import Graph, Recipe
from segacil_ext.ops.devices import moved
from segacil_ext.raster.windows import Size, Window
from segacil_ext.recent import Recent

_TILE_PIXELS = 560  # a side: 40 of DINOv2's cells, about the most that it was trained on
_OVERLAP = 0.1
_FEW = 32  # tiles

_KEPT_BYTES = 2**28  # of tiles, which is three lines of them across the largest image


@dataclass(frozen=True)
class Tiling:
    """How one encoder's images are cut up."""

    stride: int  # a cell's side, in pixels
    most: int  # cells along a tile
    side: int  # in pixels, of the only tile that the encoder takes; or 0

    @classmethod
    def of(cls, recipe: Recipe, zoom: float = 1) -> Self:
        """A scale that is finer than the canvas is there for detail. Smaller tiles give that as
        well, and attention costs their area."""
        stride, side = recipe.stride(), recipe.preprocessing.side
        return cls(stride, max(2, (side or _TILE_PIXELS // (1 + (zoom > 1))) // stride), side)

    @property
    def example(self) -> Size:
        """For tracing: an image of several tiles, none of whose sizes are equal by chance."""
        return (2 * self.most + 1) * self.stride - 1, (3 * self.most - 1) * self.stride - 1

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


class Field:
    """A tile is encoded when it is first needed.

    Args:
        picture: gives a window of the image, of that size, as the encoder takes it.
    """

    def __init__(
        self, recipe: Recipe, tiling: Tiling, size: Size, picture: Callable[[Window], Tensor]
    ) -> None:
        self._recipe, self._picture = recipe, picture
        self._tiling, self.stride = tiling, tiling.stride
        self.grid: Size = tiling.cells(size[0]), tiling.cells(size[1])
        self._down, self._across = (_Spans(*tiling.tiles(cells)) for cells in self.grid)
        self._kept = Recent[Tensor](_KEPT_BYTES, lambda tile: tile.nbytes)

    @staticmethod
    def encode_together(recipe: Recipe, fields: Iterable["Field"]) -> None:
        """The tiles of those that have too few to fill a GPU's batches by themselves."""
        each = {
            one: list(product(*(range(len(s.starts)) for s in (one._down, one._across))))
            for one in fields
        }
        tiles = [(one, key) for one, keys in each.items() if len(keys) <= _FEW for key in keys]
        encoded = recipe.encode([one._picture(one._pixels(*key)) for one, key in tiles])
        for (one, key), features in zip(tiles, encoded, strict=True):
            one._kept.put(key, one._cells(features))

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
        """Those that are not kept are encoded together."""
        kept = {key: tile for key in wanted if (tile := self._kept.peek(key)) is not None}
        missing = [key for key in wanted if key not in kept]
        encoded = self._recipe.encode([self._picture(self._pixels(*key)) for key in missing])
        kept.update(zip(missing, map(self._cells, encoded), strict=True))
        return {key: self._kept.put(key, kept[key]) for key in wanted}

    def _cells(self, features: Tensor) -> Tensor:
        size = self._down.size, self._across.size
        fitted = features if features.shape[2:] == size else _fitted(features, size)
        return self._recipe.prepare(fitted[0].float().movedim(0, -1)).contiguous()

    def _pixels(self, y: int, x: int) -> Window:
        def pixels(spans: _Spans, tile: int) -> slice:
            first = spans.starts[tile] * self.stride
            return slice(first, first + (self._tiling.side or spans.size * self.stride))

        return pixels(self._down, y), pixels(self._across, x)


def trace_field(recipe: Recipe, tiling: Tiling, graph: Graph, canvas: str) -> str:
    """`Field.window` of a whole canvas. The encoder takes one tile at a time."""
    bands = recipe.encoder_bands()

    def place(canvas: Tensor) -> list[Tensor]:
        return [part for side in canvas.shape[1:] for part in tiling.tiles(tiling.cells(side))]

    def cut(canvas: Tensor, down: Tensor, across: Tensor) -> Tensor:
        tiles = canvas
        for dim, places in ((2, across), (1, down)):
            inside = torch.arange(tiling.side or places.shape[1] * tiling.stride)
            pixels = places[:, :1] * tiling.stride + inside
            repeated = pixels.flatten().clamp(max=canvas.shape[dim] - 1)
            tiles = tiles.index_select(dim, repeated).unflatten(dim, pixels.shape)
        return tiles.permute(1, 3, 0, 2, 4).flatten(0, 1)

    def encode(tile: Tensor) -> Tensor:
        size = tile.shape[1] // tiling.stride, tile.shape[2] // tiling.stride
        features = _fitted(recipe.encoder(tile[None, :bands].float() / 255), size)
        return recipe.prepare(features[0].movedim(0, -1))

    def join(tiles: Tensor, canvas: Tensor, *placed: Tensor) -> Tensor:
        down, of_down, across, of_across = placed
        height, width = map(tiling.cells, canvas.shape[1:])
        pitch = width + tiling.most  # a tile of a fixed size may be larger than the canvas
        places = (down[:, None, :, None] * pitch + across[None, :, None, :]).flatten()
        weights = (of_down[:, None, :, None] * of_across[None, :, None, :]).flatten()
        weighted = tiles.flatten(0, 2) * weights[:, None]
        cells = tiles.new_zeros((height + tiling.most) * pitch, tiles.shape[3])
        cells = cells.scatter_add(0, places[:, None].expand_as(weighted), weighted)
        return cells[torch.arange(height)[:, None] * pitch + torch.arange(width)]

    placed = graph.call(place, canvas)
    (tiles,) = graph.call(cut, canvas, *placed[::2])
    tiles = graph.map(encode, tiles, weights=recipe.encoder, follows_sizes=not tiling.side)
    return graph.call(join, tiles, canvas, *placed)[0]


def _fitted(features: Tensor, cells: Size) -> Tensor:
    """A network's padding may add or lose a cell."""
    fitted: Tensor = interpolate(features.float(), cells, mode="bilinear")
    return fitted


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
