"""What every data layout comes down to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from segacil_ext.labels.listing import Listing
from segacil_ext.labels.packed import Packed, stamp_of
from segacil_ext.raster.images import read_picture
from segacil_ext.raster.intake import Intake
from segacil_ext.raster.picture import Picture, slice_name

if TYPE_CHECKING:
    from torch import Tensor

Labels = NDArray[np.uint8]
Draw = Callable[[int, int], Labels]  # given the image's height and width


class NoSuchSplitError(FileNotFoundError):
    """The folder has a train or a val split, but not the one that was asked for."""


@dataclass(frozen=True, eq=False)
class Sample:
    image: Path
    annotation: Path
    labels: Draw
    embedded: Callable[[], bytes] | None = None  # the image, where the annotation holds it
    index: int | None = None  # of its slice, in a stack
    intake: Intake = field(default_factory=Intake)

    @property
    def name(self) -> str:
        return slice_name(self.image, self.index)

    def through(self, intake: Intake) -> "Sample":
        return replace(self, intake=intake)

    def read(self) -> "tuple[Tensor, Tensor]":
        """The (3, H, W) image, with any extra bands, and its (H, W) class ids, both uint8."""
        import torch

        picture, mask = self.stored()
        return self.intake(picture), torch.from_numpy(mask)

    def picture(self) -> Picture:
        return read_picture(self.image, self.index, self.embedded() if self.embedded else None)

    def stored(self) -> tuple[Picture, Labels]:
        picture = self.picture()
        size = picture.values.shape[:2]
        mask = self.labels(*size)
        if mask.shape != size:
            turned = mask.shape == size[::-1] and picture.turn > 4
            raise misfit(self.annotation, mask.shape, self.image, size, turned=turned)
        return picture, np.ascontiguousarray(mask)


class DrawnOnce:
    """A sample's `labels`, which are drawn again only if their file has changed."""

    def __init__(self, source: Path, draw: Draw) -> None:
        self._source, self._draw = source, draw
        self._kept: Packed | None = None

    def __call__(self, height: int, width: int) -> Labels:
        kept, stamp = self._kept, stamp_of(self._source)
        if kept and (kept.stamp, kept.shape) == (stamp, (height, width)):
            return kept.values()
        if (labels := self._draw(height, width)).shape == (height, width):  # or it is refused
            self._kept = Packed(labels, stamp)
        return labels


def misfit(
    mask: Path, own: Sequence[int], image: Path, size: Sequence[int], *, turned: bool = False
) -> ValueError:
    remedy = (
        "it was drawn without the image's EXIF rotation; turn it, or remove the tag"
        if turned
        else "label the image at its own size"
    )
    return ValueError(
        f"{mask} has size {own[1]} × {own[0]}, but {image} is {size[1]} × {size[0]}: {remedy}"
    )


@dataclass(frozen=True)
class Dataset:
    """One split of a folder, or the whole of a folder that has no splits."""

    classes: Listing
    samples: list[Sample]
    description: str
    split: str | None = None
