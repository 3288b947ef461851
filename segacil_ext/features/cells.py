"""A row is one cell of the encoder's grid, and its label is that of the pixel at its centre."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from segacil_ext.features.base import Featuriser, Rows
from segacil_ext.head.inputs import as_rows, centres


@dataclass(frozen=True)
class Cells(Rows):
    seen: list[Tensor]  # each image, at the size at which it was encoded


def on_grid(mask: Tensor, grid: Sequence[int]) -> Tensor:
    down, across = centres(mask, grid)
    return mask[down, across].to("cpu", torch.int64)


class WholeCells(Featuriser):
    """The encoder sees each image whole, scaled to a size that it can take."""

    def picks(self, mask: Tensor) -> None:
        return None

    def rows(self, images: Sequence[Tensor], picks: Sequence[Tensor | None]) -> Cells:
        return self.cells(images)

    def cells(self, images: Iterable[Tensor]) -> Cells:
        seen = [self.preprocessing(image) for image in images]
        maps = self.encode(seen)
        rows = torch.cat([as_rows(one) for one in maps]) if len(maps) > 1 else as_rows(maps[0])
        grids = [(one.shape[2], one.shape[3]) for one in maps]
        return Cells(rows, [height * width for height, width in grids], grids, seen)
