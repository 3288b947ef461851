"""What every way of making rows has in common."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.cache import FeatureCache
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.encoders.running import encode, on_gpu

T = TypeVar("T")
Size = tuple[int, int]
Window = tuple[slice, slice]

# A GPU is given this many images, or pixels, between two waits for it.
_GROUP_IMAGES, _GROUP_PIXELS = 64, 2**25

_trials: WeakKeyDictionary[nn.Module, tuple[int, int]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Rows:
    """The rows of a group of images, end to end."""

    values: Tensor  # (rows, d), on the encoder's device
    counts: list[int]
    grids: list[Size]  # the cells or pixels that each image's rows are among

    def by_image(self, values: Tensor) -> Sequence[Tensor]:
        """Cuts up anything that has an entry for each row."""
        return torch.split(values, self.counts)


@dataclass(frozen=True)
class Featuriser:
    """An image's rows depend on that image and its mask alone, and not on its group."""

    encoder: nn.Module
    preprocessing: Preprocessing
    cache: FeatureCache | None

    def picks(self, mask: Tensor) -> Tensor | None:
        """The pixels that get a row, as rising indices into the flattened mask. None is the
        centre of every cell, whatever the mask."""
        raise NotImplementedError

    def rows(self, images: Sequence[Tensor], picks: Sequence[Tensor | None]) -> Rows:
        """A pixel's row is the same whichever others are picked, and in whatever order."""
        raise NotImplementedError

    def encoder_features(self) -> int:
        return self.encoder.out_features if isinstance(self.encoder, Encoder) else self._tried()[0]

    def stride(self) -> int:
        """The side of the encoder's cells, in pixels."""
        return self.preprocessing.multiple if self.preprocessing.multiple > 1 else self._tried()[1]

    def encode(self, images: Sequence[Tensor]) -> list[Tensor]:
        return self.cache(images) if self.cache else encode(self.encoder, images)

    def group_size(self) -> int:
        return _GROUP_IMAGES if on_gpu(self.encoder) else 1

    def groups(self, items: Iterable[T], image_of: Callable[[T], Tensor]) -> Iterator[list[T]]:
        """The items in their order, as many at a time as `rows` takes."""
        most = self.group_size()
        group, pixels = [], 0
        for item in items:
            group.append(item)
            pixels += image_of(item)[0].numel()
            if len(group) == most or pixels >= _GROUP_PIXELS:
                yield group
                group, pixels = [], 0
        if group:
            yield group

    def _tried(self) -> tuple[int, int]:
        """The row size and stride of a module that does not say, from a black image."""
        if self.encoder not in _trials:
            side = self.preprocessing.side or 224
            (features,) = encode(self.encoder, [torch.zeros(3, side, side, dtype=torch.uint8)])
            _trials[self.encoder] = features.shape[1], max(1, round(side / features.shape[3]))
        return _trials[self.encoder]
