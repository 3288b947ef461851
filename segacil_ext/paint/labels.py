"""Each image's mask, in memory and in the project's folder."""

import hashlib
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image, PngImagePlugin

from segacil_ext.files.atomic import write_file
from segacil_ext.labels.dataset import Labels as Mask
from segacil_ext.labels.palette import palette
from segacil_ext.outputs.writer import encoded
from segacil_ext.paint.changes import Changes
from segacil_ext.paint.item import Item
from segacil_ext.paint.masks import counted, renumbered
from segacil_ext.paint.origin import Origin
from segacil_ext.paint.project import Project
from segacil_ext.raster.images import open_picture
from segacil_ext.recent import Recent

# VOC's, whatever the page shows: void is then never mistaken for a white object.
_PALETTE = palette().tobytes()

# A mask that still is a copy of the user's holds its own hash under this key, and follows theirs.
# It holds the hash of what it was made from under the second.
_COPIED, _SOURCE = "copied", "source"

_DELETED = "{} has been deleted; put it back, or run segacil paint again to go on without it"


class Labels:
    """A mask is never written to, so any thread may hold one.

    Args:
        brought: the classes of the user's own masks, by their ids there.
    """

    def __init__(
        self,
        project: Project,
        brought: Sequence[str],
        origin: Origin,
        changes: Changes,
    ) -> None:
        self._project, self._brought, self._origin, self._changes = (
            project,
            brought,
            origin,
            changes,
        )
        self._masks = Recent[Mask](2**27, lambda mask: mask.nbytes)
        self._locks: dict[Item, threading.Lock] = defaultdict(threading.Lock)
        # Of the masks that are in the folder, and have been read.
        self.pixels: dict[Item, dict[int, int]] = {}  # of each class
        self.stamps: dict[Item, int] = {}  # each rises at a change
        self.checksums: dict[Item, int] = {}  # each is the same after a restart

    def exists(self, item: Item) -> bool:
        return item in self.stamps or item.brought is not None or item.mask.exists()

    def has_any(self, item: Item) -> bool:
        """One that has yet to be read is taken to."""
        return self.exists(item) and self.pixels.get(item) != {}

    def get(self, item: Item) -> Mask:
        with self._locks[item]:
            return self._masks.get(item, lambda: self._read(item))

    def put(self, item: Item, mask: Mask) -> None:
        """It has reached the disk when this returns."""
        with self._locks[item]:
            self._write(item, mask)
            self._masks.put(item, mask)
            self._enter(item, mask)

    def follow_originals(self, items: Iterable[Item]) -> Iterator[str]:
        """Where the user has replaced an image, its copy goes too, unless it has strokes. It
        yields a warning for each of those. Nothing may have been read yet."""
        for item in items:
            with suppress(OSError, ValueError):  # its fault is told when it is opened
                if not item.is_outdated():
                    continue
                if item.mask.exists() and self._saved(item)[1] is None:
                    yield (
                        f"{item.name} has changed since it was painted, so the page shows the "
                        f"earlier image; to paint the new one, delete {item.mask} and start again"
                    )
                else:
                    item.mask.unlink(missing_ok=True)
                    item.copy.unlink()

    def require_files(self) -> None:
        self._project.require_folder()
        labelled = list(self.stamps.copy())
        files = {
            path for own in (self._project.masks, self._project.images) for path in own.iterdir()
        }
        for path in (own for item in labelled for own in (item.mask, item.copy)):
            if path not in files and not path.exists():
                raise FileNotFoundError(_DELETED.format(path))

    def forget_blanks(self) -> None:
        """For when the classes that they were made with have changed."""
        self._masks.discard()

    def _read(self, item: Item) -> Mask:
        if not self.exists(item):
            return self._origin.blank(item)
        mask, source = self._saved(item) if item.mask.exists() else (None, "")
        if item not in self.stamps:
            if item.brought and source is not None:
                ids = [self._project.classes.brought[name] for name in self._brought]
                theirs = renumbered(item.brought.stored()[1], ids)
                if source != (now := _hash(theirs) + self._origin.identity):
                    self._write(item, mask := self._origin.completed(item, theirs), now)
            item.keep()  # a server may have been killed between the two files
        if mask is None:
            raise FileNotFoundError(_DELETED.format(item.mask))
        if item not in self.stamps:
            self._enter(item, mask)
        return mask

    def _saved(self, item: Item) -> tuple[Mask, str | None]:
        """With its source, if it still is a copy."""
        picture = open_picture(item.mask)
        if picture.mode != "P" or not _PALETTE.startswith(bytes(picture.getpalette() or ())):
            raise ValueError(f"{item.mask} has lost its palette; restore it, or delete it")
        mask = np.array(picture)
        if strays := counted(mask).keys() - self._project.classes.table.by_id.keys():
            raise ValueError(f"{item.mask} holds the id {min(strays)}, which is no class")
        is_copy = picture.info.get(_COPIED) == _hash(mask)
        return mask, picture.info.get(_SOURCE, "") if is_copy else None

    def _write(self, item: Item, mask: Mask, source: str = "") -> None:
        """The mask comes first: `learn` passes over one with no image, and not the reverse."""
        self._project.require_folder()
        picture, texts = Image.fromarray(mask), PngImagePlugin.PngInfo()
        picture.putpalette(_PALETTE)
        if source:
            texts.add_text(_COPIED, _hash(mask))
            texts.add_text(_SOURCE, source)
        is_first = not item.mask.exists()
        write_file(item.mask, encoded(picture, "PNG", pnginfo=texts, compress_level=1))
        try:
            item.keep()
        except OSError:
            if is_first:  # or the next image of that name would inherit it
                item.mask.unlink()
            raise

    def _enter(self, item: Item, mask: Mask) -> None:
        self.pixels[item] = counted(mask)
        self.checksums[item] = zlib.crc32(np.ascontiguousarray(mask).data)
        self.stamps[item] = self._changes.stamp()


def _hash(mask: Mask) -> str:
    return hashlib.sha256(np.ascontiguousarray(mask).data).hexdigest()[:32]
