"""What a `Draft` has learned of the masks, and seen of the images.

Two threads teach it, but never the same image.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from segacil_ext.labels.classes import BACKGROUND, VOID
from segacil_ext.paint.item import Item
from segacil_ext.paint.labels import Labels
from segacil_ext.paint.masks import counted
from segacil_ext.paint.pictures import Pixels
from segacil_ext.raster.intake import as_tensor

if TYPE_CHECKING:
    from torch import Tensor

    from segacil_ext.segmenter.draft import Draft, DraftImage

_MOST_BYTES = 2**28  # of glimpses, which is some 2,400 images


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
        self.glimpses: dict[Item, Tensor | None] = {}  # None if it cannot be read

    def image(self, item: Item) -> "DraftImage":
        return self._images.setdefault(item, self.draft.open(lambda: as_tensor(self._read(item))))

    @property
    def can_choose(self) -> bool:
        """With one class, it would take everything for that."""
        return int(self.draft.head.counts.count_nonzero()) > 1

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

    def look_at(self, item: Item) -> None:
        try:
            if item not in self.glimpses:
                self.glimpses[item] = self.draft.glimpse(as_tensor(self._read(item)))
        except (OSError, ValueError):  # its fault is told when it is opened
            self.glimpses[item] = None

    @property
    def has_seen_enough(self) -> bool:
        return sum(own.nbytes for own in self.seen(self.glimpses.copy()).values()) >= _MOST_BYTES

    def seen(self, items: Iterable[Item]) -> "dict[Item, Tensor]":
        return {item: rows for item in items if (rows := self.glimpses.get(item)) is not None}

    def doubts(self, items: Iterable[Item]) -> dict[Item, float]:
        """Of those that it has seen."""
        seen = self.seen(items)
        return dict(zip(seen, self.draft.doubt(list(seen.values())), strict=True))
