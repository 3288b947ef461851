"""The images as the model sees them, which is also how the page shows them."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from segacil_ext.outputs.writer import encoded
from segacil_ext.paint.catalogue import Catalogue
from segacil_ext.paint.item import Item
from segacil_ext.paint.project import Project
from segacil_ext.raster.intake import Intake, measure
from segacil_ext.raster.picture import Picture
from segacil_ext.raster.tiff import is_tiff
from segacil_ext.raster.windows import Window
from segacil_ext.recent import Recent
from segacil_ext.settings import ImageSettings

Pixels = NDArray[np.uint8]  # (H, W, bands)

TILE = 512  # pixels along a side. At level n, one of them stands for 2ⁿ of the image's
_THUMBNAIL = 192
_MEASURED, _POLLED = 4, 15  # further files, that the range and the bands are chosen from


class Pictures:
    def __init__(self, project: Project, catalogue: Catalogue, asked: ImageSettings) -> None:
        self._project, self._catalogue, self._asked = project, catalogue, asked
        self._images = Recent[Pixels](2**27, lambda image: image.nbytes)
        self._thumbnails = Recent[bytes](2**25, len)
        self._settling, self._opening, self._shrinking = (threading.Lock() for _ in range(3))

    def get(self, item: Item) -> Pixels:
        with self._opening:  # all of a new image's tiles are asked for at once
            return self._images.get(item, lambda: self.read(item))

    def read(self, item: Item) -> Pixels:
        """`get`, without keeping it."""
        if (kept := self._images.peek(item)) is not None:
            return kept
        picture = item.read()
        self._settle(picture)
        return self._project.intake.pixels(picture)

    def bands(self) -> list[int]:
        """The file's band behind each plane, from 1."""
        return [band + 1 for band in (*self._project.intake.channels, *self._project.intake.extras)]

    def shown(self, item: Item, window: Window, planes: Sequence[int]) -> Pixels:
        return _in_colour(self.get(item)[window], planes)

    def tile(self, item: Item, planes: Sequence[int], level: int, x: int, y: int) -> bytes:
        part = _in_colour(under_tile(self.get(item), level, x, y), planes)
        return encoded(Image.fromarray(part).reduce(2**level), "PNG", compress_level=0)

    def thumbnail(self, item: Item) -> bytes:
        def make() -> bytes:
            with self._shrinking:  # each is decoded whole
                picture = Image.fromarray(self.read(item)[..., :3])
                picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
            return encoded(picture, "JPEG", quality=85)

        return self._thumbnails.get(item, make)

    def reconsider(self) -> None:
        """The bands stay open until an image of the folder has labels."""
        project, items = self._project, self._catalogue.items
        if project.start.exists() or any(i.is_present and i.copy.exists() for i in items):
            return
        with self._settling:
            if (
                project.intake.bands
                and (usual := self._usual())
                and usual[0] != project.intake.bands
            ):
                project.intake = Intake()
                self._images.discard()
                self._thumbnails.discard()

    def _settle(self, picture: Picture) -> None:
        """Most files decide the bands, and the first of more than 8 bits the range."""
        project = self._project
        with self._settling:
            intake = project.intake
            if intake.bands and (intake.ranges or not picture.is_deep):
                return
            if not intake.bands and project.start.exists():  # which has learned with the default
                return
            if not intake.bands and (usual := self._usual()) and usual[0] != _bands_of(picture):
                picture = usual[1].read()
            seen = [measure(picture)]
            for item in self._measured() if picture.is_deep else ():
                with suppress(OSError, ValueError):
                    seen.append(measure(item.read()))
            project.intake = intake.extended(seen, self._asked, all_bands=True)
            project.save()

    def _usual(self) -> tuple[int, Item] | None:
        """The bands that most files have, and one of those. An overview has fewer than a scene."""
        files = list(
            {item.original: item for item in self._catalogue.items if item.is_present}.values()
        )
        found = defaultdict(list)
        for item in files[:: len(files) // _POLLED + 1]:
            with suppress(OSError, ValueError):
                found[_bands_of(item.read()) if is_tiff(item.original) else 3].append(item)
        bands = max(found, key=lambda own: (len(found[own]), own), default=None)
        return (bands, found[bands][0]) if bands else None

    def _measured(self) -> list[Item]:
        """A few files, with all their slices: a stack may be bright in only some."""
        items = self._catalogue.items
        files = list(dict.fromkeys(item.original for item in items))
        some = set(files[:: len(files) // _MEASURED + 1])
        return [item for item in items if item.original in some]


def _bands_of(picture: Picture) -> int:
    return 3 if picture.values.depth == 1 else picture.values.depth


def _in_colour(pixels: Pixels, planes: Sequence[int]) -> Pixels:
    if len(planes) != 3 or not 0 <= min(planes) <= max(planes) < pixels.shape[2]:
        raise ValueError(f"a picture takes three of the image's {pixels.shape[2]} planes")
    return pixels[..., :3] if list(planes) == [0, 1, 2] else pixels[..., list(planes)]


def under_tile(plane: NDArray[Any], level: int, x: int, y: int) -> NDArray[Any]:
    side = TILE << level
    part = plane[y * side : (y + 1) * side, x * side : (x + 1) * side]
    if not part.size:
        raise ValueError("that tile lies outside the image")
    return part
