"""Which of the masks a `Draft` has learned. Two threads teach it, but never the same image."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from segacil_ext.labels.classes import BACKGROUND, VOID
from segacil_ext.paint.catalogue import Item
from segacil_ext.paint.labels import Labels, counted
from segacil_ext.paint.pictures import Pixels
from segacil_ext.raster.intake import as_tensor

if TYPE_CHECKING:
    from segacil_ext.segmenter.draft import Draft, DraftImage


class Lessons:
    def __init__(
        self,
        draft: "Draft",
        inherited: Sequence[int],
        labels: Labels,
        read: Callable[[Item], Pixels],
    ) -> None:
        self.draft, self._labels, self._read = draft, labels, read
        # The page's id for each of the draft's classes. Those that were joined are one there.
        self.ids = list(dict.fromkeys(inherited)) or [BACKGROUND]
        self.locks: dict[Item, threading.Lock] = defaultdict(threading.Lock)
        self.broken: set[Item] = set()
        self._images: dict[Item, DraftImage] = {}
        self._taught: dict[Item, int] = {}  # the stamp of the mask that the draft has
        self._begun: dict[Item, tuple[int, Iterator[None]]] = {}
        self._numbering = threading.Lock()

    def image(self, item: Item) -> "DraftImage":
        return self._images.setdefault(item, self.draft.open(lambda: as_tensor(self._read(item))))

    def waiting(self) -> list[Item]:
        stamps = self._labels.stamps.copy().items()
        return [i for i, stamp in stamps if self._taught.get(i) != stamp and i not in self.broken]

    def teach(self, item: Item, ending: Callable[[], None]) -> None:
        """One part of it, under its lock. `ending` is called just before it counts as learned."""
        stamp = self._labels.stamps[item]
        if self._begun.get(item, (None,))[0] != stamp:
            mask, table = self._labels.get(item), np.full(VOID + 1, VOID, np.uint8)
            with self._numbering:
                self.ids += [own for own in counted(mask) if own not in self.ids]
                table[self.ids] = range(len(self.ids))
            lesson = self.image(item).labelling(as_tensor(table[mask][..., None])[0])
            self._begun[item] = stamp, lesson
        if next(self._begun[item][1], "done"):
            del self._begun[item]
            ending()
            self._taught[item] = stamp
