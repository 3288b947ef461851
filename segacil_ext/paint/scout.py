"""Works on the other images while the visible one needs nothing.

It teaches the draft their labels, and has the classes scored. Then it looks at each image, the
visible one's neighbours first. That fills the cache of features, and keeps a few rows, by which the
most doubtful image is found.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from segacil_ext.paint.catalogue import Catalogue
from segacil_ext.paint.changes import Changes
from segacil_ext.paint.follower import Follower
from segacil_ext.paint.item import Item
from segacil_ext.paint.labels import Labels
from segacil_ext.paint.lessons import Lessons
from segacil_ext.progress import giving_way

if TYPE_CHECKING:
    from segacil_ext.paint.examiner import Examiner

_NAP = 0.25  # seconds
_ENOUGH, _PATIENCE = 12, 3  # images to choose from, and the seconds in which more are looked at


class Scout:
    def __init__(
        self, catalogue: Catalogue, labels: Labels, follower: Follower, changes: Changes
    ) -> None:
        self._catalogue, self._labels = catalogue, labels
        self._follower, self._changes = follower, changes
        self.scores: dict[int, float] = {}  # of each class, held out
        self._examiner: Examiner | None = None
        self._examined: dict[Item, int] = {}  # the masks' stamps
        self._offered: set[Item] = set()
        self._urgent = threading.Lock()

    def run(self, closed: threading.Event) -> None:
        follower = self._follower
        with giving_way(self._wait):
            while not closed.is_set():
                self._wait()
                view, lessons = follower.view, follower.lessons
                jobs = self._teach, self._examine, self._look
                if not (view and lessons and any(job(lessons, view.item) for job in jobs)):
                    closed.wait(_NAP)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For work that the user is waiting for."""
        with self._urgent:
            yield

    @property
    def is_scoring(self) -> bool:
        return bool(self._follower.lessons) and self._examined != self._labels.stamps

    def neediest(self) -> tuple[Item, int]:
        """Another image, and how many it was chosen from. Those with no labels come first, and
        none comes again before the others have."""
        view, lessons = self._follower.view, self._follower.lessons
        if not (view and lessons and lessons.can_choose):
            raise ValueError("paint two classes first, so that the model has a choice to doubt")
        others = [item for item in self._catalogue.items if item is not view.item]
        bare = [item for item in others if not self._labels.has_any(item)]
        for pool in (bare, others):
            for excluded in (self._offered, ()):
                if doubts := self._doubts(lessons, [i for i in pool if i not in excluded]):
                    chosen = max(doubts, key=doubts.__getitem__)
                    self._offered = {*excluded, chosen}
                    return chosen, len(doubts)
        raise ValueError("there is no other image that can be read")

    def _doubts(self, lessons: Lessons, items: list[Item]) -> dict[Item, float]:
        deadline, stride = time.monotonic() + _PATIENCE, len(items) // _ENOUGH + 1
        with self.paused():
            for item in items[::stride] + items:  # from all over the folder
                seen = lessons.seen(items)
                if len(seen) >= _ENOUGH or (seen and time.monotonic() > deadline):
                    break
                lessons.look_at(item)
            return lessons.doubts(items)

    def _wait(self) -> None:
        self._follower.idle.wait()
        with self._urgent:
            pass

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

    def _examine(self, lessons: Lessons, visible: Item) -> bool:
        from segacil_ext.paint.examiner import Examiner

        if not self._examiner or self._examiner.lessons is not lessons:
            self._examiner, self._examined = Examiner(lessons, self._labels), {}
        if (stamps := self._labels.stamps.copy()) == self._examined or lessons.waiting():
            return False
        scores = {}
        with suppress(OSError, ValueError):  # a stroke has overtaken it, or an image is broken
            scores = self._examiner.scores(stamps)
        if stamps == self._labels.stamps:
            self.scores, self._examined = scores, stamps
            self._changes.tell()
        return True

    def _look(self, lessons: Lessons, visible: Item) -> bool:
        items = self._catalogue.items
        unseen = [place for place, item in enumerate(items) if item not in lessons.glimpses]
        if not unseen or lessons.has_seen_enough:
            return False
        here = items.index(visible) if visible in items else 0
        lessons.look_at(items[min(unseen, key=lambda place: abs(place - here - 0.25))])
        return True
