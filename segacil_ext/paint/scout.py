"""Looks at the other images while nothing else is to be done, the visible one's neighbours first.

That fills the cache of features, and keeps a few rows of each image, from which the one that the
model is least sure of is found.
"""

import os
import sys
import threading
from collections.abc import Sequence

from torch import Tensor

from segacil_ext.paint.catalogue import Item
from segacil_ext.paint.follower import Follower
from segacil_ext.paint.pictures import Pictures

_MOST_BYTES = 2**28  # of rows, which is some 2,400 images
_NAP = 0.25  # seconds


class Scout:
    def __init__(self, items: Sequence[Item], pictures: Pictures, follower: Follower) -> None:
        self._items, self._pictures, self._follower = items, pictures, follower
        self._glimpses: dict[Item, Tensor | None] = {}  # None if it cannot be read
        self._bytes = 0

    def run(self, closed: threading.Event) -> None:
        if (
            sys.platform == "linux"
        ):  # where a thread has a priority of its own, which OpenMP's inherit
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
        while not closed.is_set():
            if not (self._follower.idle.is_set() and self._look()):
                closed.wait(_NAP)

    def neediest(self) -> tuple[Item, int]:
        """Apart from the visible one, and how many it was chosen from."""
        view, draft = self._follower.view, self._follower.draft
        if not (view and draft and int(draft.head.counts.count_nonzero()) > 1):
            raise ValueError("paint two classes first, so that the model has a choice to doubt")
        glimpses = self._glimpses.copy().items()
        seen = {item: rows for item, rows in glimpses if rows is not None and item is not view.item}
        if not seen:
            raise ValueError(
                "no other image has been looked at yet; try again in a moment"
                if len(self._items) > 1
                else "this is the only image"
            )
        doubts = dict(zip(seen, draft.doubt(list(seen.values())), strict=True))
        return max(doubts, key=doubts.__getitem__), len(doubts)

    def _look(self) -> bool:
        view, draft, items = self._follower.view, self._follower.draft, list(self._items)
        unseen = [place for place, item in enumerate(items) if item not in self._glimpses]
        if not (view and draft and unseen and self._bytes < _MOST_BYTES):
            return False
        here = items.index(view.item)
        item = items[min(unseen, key=lambda place: abs(place - here - 0.25))]
        try:
            rows = self._glimpses[item] = draft.glimpse(self._pictures.read(item))
            self._bytes += rows.nbytes
        except (OSError, ValueError):  # its fault is told when it is opened
            self._glimpses[item] = None
        return True
