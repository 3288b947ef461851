"""One of a folder's images, and its copy in the project."""

import io
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segacil_ext.files.atomic import write_file
from segacil_ext.labels.dataset import Sample
from segacil_ext.raster.images import read_picture
from segacil_ext.raster.picture import Picture


@dataclass(eq=False)
class Item:
    """An image, or a slice of a stack. It stays the same one when its file is renamed."""

    id: int
    name: str  # below the user's folder
    original: Path
    index: int | None
    copy: Path  # in the project, once it has labels. Strokes stay on the pixels that they were for
    mask: Path
    brought: Sample | None
    edition: str  # an item with other pixels has another

    @property
    def is_present(self) -> bool:
        """In the user's folder."""
        return self.original != self.copy

    def read(self) -> Picture:
        return read_picture(self.copy) if self.copy.exists() else self._read_original()

    def keep(self) -> None:
        if self.copy.exists():
            return
        changed = self._changed_at()
        if self.index is None:
            write_file(self.copy, self._embedded() or self.original.read_bytes())
        else:
            write_file(self.copy, _as_tiff(self._read_original()))
        self._date_copy(changed)

    def is_outdated(self) -> bool:
        """Whether the user's file has come to hold other pixels than its copy."""
        if not self.is_present or not self.copy.exists():
            return False
        if (changed := self._changed_at()) == self.copy.stat().st_mtime_ns and os.name != "nt":
            return False
        if self.equals(self.copy) or self._has_pixels_of(self.copy):
            self._date_copy(changed)
            return False
        return True

    def equals(self, copy: Path) -> bool:
        """Whether `keep` could have made that file."""
        if self.index is not None:
            return self._has_pixels_of(copy)
        if content := self._embedded():
            return content == copy.read_bytes()
        is_as_long = self.original.stat().st_size == copy.stat().st_size
        return is_as_long and self.original.read_bytes() == copy.read_bytes()

    def _has_pixels_of(self, copy: Path) -> bool:
        own, theirs = (one.values.whole() for one in (self._read_original(), read_picture(copy)))
        return np.array_equal(own, theirs, equal_nan=True)

    def _read_original(self) -> Picture:
        return read_picture(self.original, self.index, self._embedded())

    def _embedded(self) -> bytes | None:
        return self.brought.embedded() if self.brought and self.brought.embedded else None

    def _changed_at(self) -> int:
        """Unlike the modification time, it moves whenever a file is replaced, except on Windows."""
        holder = self.brought.annotation if self.brought and self.brought.embedded else None
        return (holder or self.original).stat().st_ctime_ns

    def _date_copy(self, changed: int) -> None:
        """So that the two need not be compared again until the user's file changes."""
        with suppress(OSError):
            os.utime(self.copy, ns=(changed, changed))


def _as_tiff(picture: Picture) -> bytes:
    import tifffile

    values, file = picture.values.whole(), io.BytesIO()
    if picture.in_colour and values.shape[2] == 3:
        tifffile.imwrite(file, values, photometric="rgb")
    else:
        bands = np.moveaxis(values, 2, 0)
        tifffile.imwrite(file, bands, photometric="minisblack", metadata={"axes": "CYX"})
    return file.getvalue()
