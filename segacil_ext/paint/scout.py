"""Works on the other images while the visible one needs nothing.

It teaches the draft their labels. Then it looks at each, the visible one's neighbours first. That
fills the cache of features, and keeps a few rows, by which the most doubtful image is found.
"""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from segacil_ext.paint.catalogue import Item
from segacil_ext.paint.changes import Changes
from segacil_ext.paint.follower import Follower
from segacil_ext.paint.lessons import Lessons
from segacil_ext.paint.pictures import Pictures
from segacil_ext.progress import giving_way
from segacil_ext.raster.intake import as_tensor

if TYPE_CHECKING:
    from torch import Tensor

_MOST_BYTES = 2**28  # of rows, which is some 2,400 images
_NAP = 0.25  # seconds


class Scout:
    def __init__(
        self, items: Sequence[Item], pictures: Pictures, follower: Follower, changes: Changes
    ) -> None:
        self._items, self._pictures, self._follower = items, pictures, follower
        self._glimpses: dict[Item, Tensor | None] = {}  # None if it cannot be read
        self._changes, self._bytes = changes, 0

    def run(self, closed: threading.Event) -> None:
        follower = self._follower
        with giving_way(follower.idle.wait):
            while not closed.is_set():
                follower.idle.wait()
                view, lessons = follower.view, follower.lessons
                if (
                    view
                    and lessons
                    and (self._teach(lessons, view.item) or self._look(lessons, view.item))
                ):
                    continue
                closed.wait(_NAP)

    def neediest(self) -> tuple[Item, int]:
        """Apart from the visible one, and how many it was chosen from."""
        view, lessons = self._follower.view, self._follower.lessons
        if not (view and lessons and int(lessons.draft.head.counts.count_nonzero()) > 1):
            raise ValueError("paint two classes first, so that the model has a choice to doubt")
        glimpses = self._glimpses.copy().items()
        seen = {item: rows for item, rows in glimpses if rows is not None and item is not view.item}
        if not seen:
            raise ValueError(
                "no other image has been looked at yet; try again in a moment"
                if len(self._items) > 1
                else "this is the only image"
            )
        doubts = dict(zip(seen, lessons.draft.doubt(list(seen.values())), strict=True))
        return max(doubts, key=doubts.__getitem__), len(doubts)

    def _teach(self, lessons: Lessons, visible: Item) -> bool:
        if not (waiting := [item for item in lessons.waiting() if item is not visible]):
            return False
        item, follower = waiting[0], self._follower

        def ending() -> None:
            in_view = follower.view and follower.view.item is item
            if not in_view:
                lessons.image(item).release()
            if in_view or lessons.waiting() == [item]:
                follower.predict_again()

        try:
            with lessons.locks[item]:
                lessons.teach(item, ending)
        except Exception as error:  # it is shown, and painting goes on
            lessons.broken.add(item)
            follower.report(item, error)
            follower.predict_again()
        self._changes.tell()
        return True

    def _look(self, lessons: Lessons, visible: Item) -> bool:
        items = list(self._items)
        unseen = [place for place, item in enumerate(items) if item not in self._glimpses]
        if not unseen or self._bytes >= _MOST_BYTES:
            return False
        here = items.index(visible) if visible in items else 0
        item = items[min(unseen, key=lambda place: abs(place - here - 0.25))]
        try:
            image = as_tensor(self._pictures.read(item))
            rows = self._glimpses[item] = lessons.draft.glimpse(image)
            self._bytes += rows.nbytes
        except (OSError, ValueError):  # its fault is told when it is opened
            self._glimpses[item] = None
        return True
