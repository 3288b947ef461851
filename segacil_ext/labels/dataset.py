"""What every data layout comes down to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from segacil_ext.files.atomic import stamp_of
from segacil_ext.labels.classes import VOID
from segacil_ext.labels.listing import Listing
from segacil_ext.raster.images import read_picture
from segacil_ext.raster.intake import Intake
from segacil_ext.raster.packed import Packed
from segacil_ext.raster.picture import Picture, check_limits, slice_name
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.windows import Window
from segacil_ext.settings import MAX_LABELLED_PIXELS

if TYPE_CHECKING:
    from torch import Tensor

Labels = NDArray[np.uint8]


class Drawn(NamedTuple):
    """An image's labels."""

    classes: Plane  # uint8 ids
    objects: Plane | None = None  # a number for each, where the labels tell them apart; else 0

    @classmethod
    def of_shapes(cls, numbers: Plane | Array, labels: Sequence[int], outside: int = 0) -> Self:
        """From each pixel's shape, counted from 1, and each shape's class."""
        plane = Plane.of(numbers)
        return cls(plane.map(np.array([outside, *labels], np.uint8).take), plane)


Draw = Callable[[int, int], Drawn]  # given the image's height and width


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
        """`opened`, with the classes whole."""
        picture, drawn = self.opened()
        return picture, np.array(drawn.classes.whole(), order="C")

    def opened(self) -> tuple[Picture, Drawn]:
        """What has no data is void."""
        picture = self.picture()
        size, valid = picture.values.size, picture.valid
        check_limits(self.image, math.prod(size), most=MAX_LABELLED_PIXELS)
        drawn = self.labels(*size)
        if (own := drawn.classes.size) != size:
            turned = own == size[::-1] and picture.turn > 4
            raise misfit(self.annotation, own, self.image, size, turned=turned)
        return picture, drawn._replace(classes=_voided(drawn.classes, valid)) if valid else drawn


class Labelled(Protocol):
    """A `Sample`, or an image and a mask that a caller has given."""

    @property
    def name(self) -> str: ...

    @property
    def index(self) -> int | None: ...

    def picture(self) -> object:
        """Whatever `as_raster` takes."""

    def opened(self) -> tuple[object, Drawn]: ...


class DrawnOnce:
    """A sample's `labels`, which are drawn again only if their files have changed."""

    def __init__(self, draw: Draw, *sources: Path) -> None:
        self._sources, self._draw = sources, draw
        self._kept: tuple[object, list[Packed]] | None = None

    def __call__(self, height: int, width: int) -> Drawn:
        kept, key = self._kept, (list(map(stamp_of, self._sources)), height, width)
        if not kept or kept[0] != key:
            if (drawn := self._draw(height, width)).classes.size != (height, width):
                return drawn  # to be refused
            self._kept = kept = key, [Packed.of(plane) for plane in drawn if plane]
            if not drawn.classes.block:
                return drawn
        return Drawn(*(packed.plane() for packed in kept[1]))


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


def _voided(classes: Plane, valid: Plane) -> Plane:
    def read(window: Window) -> Array:
        """Among a few polygons, most of the image need not be decoded."""
        own = classes.read(window)
        return own if own.min() == VOID else np.where(valid.read(window), own, np.uint8(VOID))

    return Packed.of(Plane.made(classes.size, read, valid.block or (8, 8))).plane()
