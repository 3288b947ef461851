"""Each image's mask, in memory and in the project's folder."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image, PngImagePlugin

from segacil_ext.files.atomic import write_file
from segacil_ext.labels.classes import VOID
from segacil_ext.labels.dataset import Labels as Mask
from segacil_ext.labels.palette import palette
from segacil_ext.outputs.writer import encoded
from segacil_ext.paint.catalogue import Item
from segacil_ext.paint.changes import Changes
from segacil_ext.paint.project import Project
from segacil_ext.raster.images import open_picture
from segacil_ext.recent import Recent

# VOC's, whatever the page shows: void is then never mistaken for a white object.
_PALETTE = palette().tobytes()

# A mask that still is a copy of the user's holds its own hash under this key, and follows theirs.
_COPIED = "copied"


class Labels:
    """A mask is never written to, so any thread may hold one.

    Args:
        brought: the classes of the user's own masks, by their ids there.
        blank: the mask of an image that has none.
    """

    def __init__(
        self,
        project: Project,
        brought: Sequence[str],
        blank: Callable[[Item], Mask],
        changes: Changes,
    ) -> None:
        self._project, self._brought, self._blank, self._changes = project, brought, blank, changes
        self._masks = Recent[Mask](2**27, lambda mask: mask.nbytes)
        self._locks: dict[Item, threading.Lock] = defaultdict(threading.Lock)
        # Of the masks that are in the folder, and have been read.
        self.pixels: dict[Item, dict[int, int]] = {}  # of each class
        self.stamps: dict[Item, int] = {}

    def exists(self, item: Item) -> bool:
        return item in self.stamps or item.brought is not None or item.mask.exists()

    def get(self, item: Item) -> Mask:
        with self._locks[item]:
            return self._masks.get(item, lambda: self._read(item))

    def put(self, item: Item, mask: Mask) -> None:
        """It has reached the disk when this returns."""
        with self._locks[item]:
            self._write(item, mask, copied=False)
            self._masks.put(item, mask)
            self._enter(item, mask)

    def follow_originals(self, items: Iterable[Item]) -> Iterator[str]:
        """Where the user has replaced an image, its copy goes too, unless it has strokes. It
        yields a warning for each of those. Nothing may have been read yet."""
        for item in items:
            with suppress(OSError, ValueError):  # its fault is told when it is opened
                if not item.is_outdated():
                    continue
                if item.mask.exists() and not self._saved(item)[1]:
                    yield (
                        f"{item.name} has changed since it was painted, so the page shows the "
                        f"earlier image; to paint the new one, delete {item.mask} and start again"
                    )
                else:
                    item.mask.unlink(missing_ok=True)
                    item.copy.unlink()

    def forget_blanks(self) -> None:
        """For when the classes that they were made with have changed."""
        self._masks.discard()

    def _read(self, item: Item) -> Mask:
        if not self.exists(item):
            return self._blank(item)
        mask, copied = self._saved(item) if item.mask.exists() else (None, True)
        if item not in self.stamps:
            if item.brought and copied:
                ids = [self._project.classes.brought[name] for name in self._brought]
                theirs = renumbered(item.brought.stored()[1], ids)
                if mask is None or not np.array_equal(mask, theirs):
                    self._write(item, mask := theirs, copied=True)
            item.keep()  # a server may have been killed between the two files
        if mask is None:
            raise FileNotFoundError(f"{item.mask} has been deleted; start segacil paint again")
        if item not in self.stamps:
            self._enter(item, mask)
        return mask

    def _saved(self, item: Item) -> tuple[Mask, bool]:
        picture = open_picture(item.mask)
        if picture.mode != "P" or not _PALETTE.startswith(bytes(picture.getpalette() or ())):
            raise ValueError(f"{item.mask} has lost its palette; restore it, or delete it")
        mask = np.array(picture)
        if strays := counted(mask).keys() - self._project.classes.table.by_id.keys():
            raise ValueError(f"{item.mask} holds the id {min(strays)}, which is no class")
        return mask, picture.info.get(_COPIED) == _hash(mask)

    def _write(self, item: Item, mask: Mask, *, copied: bool) -> None:
        """The mask comes first: `learn` passes over one with no image, and not the reverse."""
        picture, texts = Image.fromarray(mask), PngImagePlugin.PngInfo()
        picture.putpalette(_PALETTE)
        if copied:
            texts.add_text(_COPIED, _hash(mask))
        write_file(item.mask, encoded(picture, "PNG", pnginfo=texts, compress_level=1))
        item.keep()

    def _enter(self, item: Item, mask: Mask) -> None:
        self.pixels[item] = counted(mask)
        self.stamps[item] = self._changes.stamp()


def counted(mask: Mask) -> dict[int, int]:
    """The pixels of each class that has any."""
    return {label: n for label, n in enumerate(Image.fromarray(mask).histogram()[:VOID]) if n}


def renumbered(mask: Mask, ids: Sequence[int]) -> Mask:
    """Value n becomes `ids[n]`, and any other VOID."""
    return np.array([*ids, *[VOID] * (VOID + 1 - len(ids))], np.uint8)[mask]


def _hash(mask: Mask) -> str:
    return hashlib.sha256(np.ascontiguousarray(mask).data).hexdigest()[:32]
