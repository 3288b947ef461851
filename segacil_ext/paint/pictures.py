"""The images as the model sees them, which is also how the page shows them."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from segacil_ext.outputs.writer import encoded
from segacil_ext.paint.catalogue import Item
from segacil_ext.paint.project import Project
from segacil_ext.raster.intake import measure
from segacil_ext.raster.picture import Picture
from segacil_ext.recent import Recent
from segacil_ext.settings import ImageSettings

Pixels = NDArray[np.uint8]  # (H, W, bands)

TILE = 512  # pixels along a side. At level n, one of them stands for 2ⁿ of the image's
_THUMBNAIL = 192
_MEASURED = 4  # further files, that the range is chosen from


class Pictures:
    def __init__(self, project: Project, items: Sequence[Item], asked: ImageSettings) -> None:
        self._project, self._items, self._asked = project, items, asked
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

    def tile(self, item: Item, level: int, x: int, y: int) -> bytes:
        part = under_tile(self.get(item)[..., :3], level, x, y)
        return encoded(Image.fromarray(part).reduce(2**level), "PNG", compress_level=0)

    def thumbnail(self, item: Item) -> bytes:
        def make() -> bytes:
            with self._shrinking:  # each is decoded whole
                picture = Image.fromarray(self.read(item)[..., :3])
                picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
            return encoded(picture, "JPEG", quality=85)

        return self._thumbnails.get(item, make)

    def _settle(self, picture: Picture) -> None:
        """The first image decides the bands, and the first of more than 8 bits the range."""
        project, is_deep = self._project, picture.is_deep
        with self._settling:
            intake = project.intake
            if intake.bands and (intake.ranges or not is_deep):
                return
            if not intake.bands and project.start.exists():  # which has learned with the default
                return
            seen = [measure(picture)]
            for item in self._measured() if is_deep else ():
                with suppress(OSError, ValueError):
                    seen.append(measure(item.read()))
            project.intake = intake.extended(seen, self._asked, all_bands=True)
            project.save()

    def _measured(self) -> list[Item]:
        """A few files, with all their slices: a stack may be bright in only some."""
        files = list(dict.fromkeys(item.original for item in self._items))
        some = set(files[:: len(files) // _MEASURED + 1])
        return [item for item in self._items if item.original in some]


def under_tile(plane: NDArray[Any], level: int, x: int, y: int) -> NDArray[Any]:
    side = TILE << level
    part = plane[y * side : (y + 1) * side, x * side : (x + 1) * side]
    if not part.size:
        raise ValueError("that tile lies outside the image")
    return part
