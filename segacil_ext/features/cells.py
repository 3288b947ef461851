"""A row is one cell of the encoder's grid, and its label is that of the pixel at its centre."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.cache import FeatureCache
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.encoders.running import encode, on_gpu
from segacil_ext.head.inputs import as_rows, centres

T = TypeVar("T")

# A GPU is given this many images, or pixels, between two waits for it.
_GROUP_IMAGES, _GROUP_PIXELS = 64, 2**25


@dataclass(frozen=True)
class Cells:
    """The rows of a group of images, end to end."""

    rows: Tensor  # (cells, d), on the encoder's device
    grids: list[tuple[int, int]]
    seen: list[Tensor]  # each image, at the size at which it was encoded

    def labels(self, masks: Iterable[Tensor]) -> Tensor:
        """One for each row, on the CPU."""
        pairs = zip(masks, self.grids, strict=True)
        return torch.cat([on_grid(mask, grid).flatten() for mask, grid in pairs])

    def by_image(self, values: Tensor) -> Sequence[Tensor]:
        """Cuts up anything that has an entry for each row."""
        return torch.split(values, [height * width for height, width in self.grids])


def on_grid(mask: Tensor, grid: Sequence[int]) -> Tensor:
    down, across = centres(mask, grid)
    return mask[down, across].to("cpu", torch.int64)


@dataclass(frozen=True)
class Featuriser:
    """An image's rows depend on that image alone, and not on its group."""

    encoder: nn.Module
    preprocessing: Preprocessing
    cache: FeatureCache | None = None

    def groups(self, items: Iterable[T], image_of: Callable[[T], Tensor]) -> Iterator[list[T]]:
        """The items in their order: singly for a CPU, and for a GPU enough to keep it busy."""
        most = _GROUP_IMAGES if on_gpu(self.encoder) else 1
        group, pixels = [], 0
        for item in items:
            group.append(item)
            pixels += image_of(item)[0].numel()
            if len(group) == most or pixels >= _GROUP_PIXELS:
                yield group
                group, pixels = [], 0
        if group:
            yield group

    def cells(self, images: Iterable[Tensor]) -> Cells:
        seen = [self.preprocessing(image) for image in images]
        maps = self.cache(seen) if self.cache else encode(self.encoder, seen)
        rows = torch.cat([as_rows(one) for one in maps]) if len(maps) > 1 else as_rows(maps[0])
        return Cells(rows, [(one.shape[2], one.shape[3]) for one in maps], seen)

    def row_size(self) -> int:
        """A module that does not say is tried on a black image."""
        if isinstance(self.encoder, Encoder):
            return self.encoder.out_features
        return self.cells([torch.zeros(3, 224, 224, dtype=torch.uint8)]).rows.shape[1]
