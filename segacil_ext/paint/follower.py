"""Keeps the visible image's labels learned, and its prediction current.

It has a thread of its own, which takes one small piece of work at a time, so that it turns to a
new stroke at once: first the labels, then a sketch of each visible part, then each part in full,
and then the objects. An image that is quickly predicted in full gets no sketch,
which would only put that off.
"""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from segacil_ext.labels.classes import VOID
from segacil_ext.paint.changes import Changes
from segacil_ext.paint.item import Item
from segacil_ext.paint.labels import Labels
from segacil_ext.paint.lessons import Lessons
from segacil_ext.paint.messages import Accept, Box
from segacil_ext.paint.overlay import Count, Overlay
from segacil_ext.paint.pictures import Pictures, Pixels
from segacil_ext.paint.project import Project
from segacil_ext.paint.shapes import Shape, window_of
from segacil_ext.raster.plane import Plane
from segacil_ext.raster.windows import Window, size_of

if TYPE_CHECKING:
    from segacil_ext.scoring.scorer import Scorer
    from segacil_ext.segmenter import Segmenter

_DRAWING = 0.2  # seconds for which the cores are left to the browser, after a prediction
_QUICK = 0.25  # seconds, for all parts of an image


@dataclass(frozen=True)
class View:
    item: Item
    box: Box
    objects: bool = False
    focus: tuple[float, float] | None = None  # the last stroke


class Follower:
    """`make` gives the model to start from, and the `inherited` classes that it was made for."""

    def __init__(
        self,
        project: Project,
        pictures: Pictures,
        labels: Labels,
        make: Callable[[], tuple["Segmenter", tuple[int, ...]]],
        changes: Changes,
        report: Callable[[Item | None, Exception], None],
    ) -> None:
        self._project, self._pictures, self._labels = project, pictures, labels
        self._make, self._changes, self.report = make, changes, report
        self.view: View | None = None
        self.lessons: Lessons | None = None
        self.overlay: Overlay | None = None
        self.idle, self._wake = threading.Event(), threading.Event()
        self._made_for: tuple[tuple[int, ...], int] | None = None  # as `_wanted` was
        self._learning = changes.stamp()  # rises when predictions are to be made again
        self._scorer: tuple[int, Scorer | None] = 0, None  # one solve serves all parts
        self._part_seconds = math.inf  # of the last prediction in full

    def wake(self) -> None:
        self._wake.set()

    def predict_again(self) -> None:
        self._learning = self._changes.stamp()
        self.wake()

    def run(self, closed: threading.Event) -> None:
        while not closed.is_set():
            self._wake.clear()
            if (view := self.view) and (work := self._next(view)):
                self.idle.clear()
                try:
                    work()
                except Exception as error:  # it is shown, and painting goes on
                    if self.lessons:
                        self.lessons.broken.add(view.item)
                    self.report(view.item if self.lessons else None, error)
                self._changes.tell()
            elif self.idle.is_set() or not self._wake.wait(_DRAWING):
                self.idle.set()
                self._wake.wait()
        self.idle.set()

    def accepted(self, item: Item, edit: Accept, label: int) -> Shape:
        overlay, lessons = self.overlay, self.lessons
        if not (overlay and lessons) or overlay.item is not item or item in lessons.waiting():
            raise ValueError("the prediction is being brought up to date; click again")
        return overlay.accepted(edit, label, self._learning)

    def describe(self) -> dict[str, Any]:
        view, lessons = self.view, self.lessons
        return {
            "unlearned": len(lessons.waiting()) if lessons else 0,
            "loading": bool(view) and self._made_for != self._wanted(),
            "following": bool(view and self._next(view)),
            "prediction": (overlay := self.overlay) and overlay.describe(),
        }

    def _next(self, view: View) -> Callable[[], None] | None:
        item, lessons, overlay = view.item, self.lessons, self.overlay
        if self._made_for != self._wanted():
            return self._begin
        if not lessons or item in lessons.broken:
            return None
        if item in lessons.waiting():
            return partial(self._teach, lessons, item)
        if not overlay or overlay.item is not item:
            return partial(self._cut, lessons, item)
        seen, count = window_of(view.box, overlay.size), overlay.count
        if found := overlay.next_part(seen, self._learning, view.focus):
            return partial(self._predict, lessons, overlay, *found)
        is_counted = count and (count.window, count.learning) == (seen, self._learning)
        if view.objects and all(size_of(seen)) and not is_counted:
            return partial(self._count, lessons, overlay, seen, self._learning)
        return None

    def _wanted(self) -> tuple[tuple[int, ...], int]:
        return self._project.classes.inherited, self._project.intake.bands

    def _begin(self) -> None:
        """Again whenever the starting model's classes are joined, since its sums change."""
        self.lessons, self.overlay, (inherited, bands) = None, None, self._wanted()
        try:
            from segacil_ext.segmenter import Draft

            model, inherited = self._make()
            model.adopt(self._project.intake)
            self.lessons = Lessons(Draft(model), inherited, self._labels, self._read)
            self.predict_again()
        finally:
            self._made_for = inherited, bands

    def _read(self, item: Item) -> Pixels:
        in_view = self.view and self.view.item is item
        return self._pictures.get(item) if in_view else self._pictures.read(item)

    def _teach(self, lessons: Lessons, item: Item) -> None:
        lock = lessons.locks[item]
        if not lock.acquire(blocking=False):  # the scout has begun on it, and must finish its part
            self.idle.set()
            lock.acquire()
            self.idle.clear()
        try:
            lessons.teach(item, self.predict_again)
        finally:
            lock.release()

    def _cut(self, lessons: Lessons, item: Item) -> None:
        self.overlay = Overlay(item, [part.window for part in lessons.image(item).parts()])
        self.predict_again()  # with what the scout has taught meanwhile

    def _predict(self, lessons: Lessons, overlay: Overlay, index: int, in_full: bool) -> None:
        part, learning = lessons.image(overlay.item).parts()[index], self._learning
        if self._scorer[0] != learning:
            self._scorer = learning, lessons.draft.scorer() if lessons.can_choose else None
        if (scorer := self._scorer[1]) is None:
            part.block()  # so that the first stroke finds its features
            overlay.put(index, VOID, 255, learning, in_full=True)
            return
        in_full |= self._part_seconds * len(overlay.parts) < _QUICK
        sketch, started = None if in_full else scorer.sketch(part), time.monotonic()
        mask, confidence, heights = sketch or scorer.predict(scorer.score(part))
        assert confidence is not None
        ids, levels = np.array(lessons.ids, np.uint8)[mask.cpu().numpy()], confidence.cpu().numpy()
        if heights is not None:
            overlay.heights[part.window] = heights.cpu().numpy()
        if sketch is None:
            self._part_seconds = time.monotonic() - started
        overlay.put(index, ids, levels, learning, in_full=sketch is None)

    def _count(self, lessons: Lessons, overlay: Overlay, seen: Window, learning: int) -> None:
        """As the export does."""
        from segacil_ext.objects.finding import find

        numbers, classes = np.zeros(size_of(seen), np.int32), Counter[int]()
        if scorer := self._scorer[1]:
            ids, table = list(lessons.ids), self._project.classes.table.by_id
            own = np.full(VOID + 1, VOID, np.uint8)
            own[ids] = range(len(ids))
            planes = own[overlay.mask[seen]], overlay.confidence[seen], overlay.heights[seen]
            mask, confidence, heights = map(Plane.of, planes)
            how = scorer.counting([table[n].name if n in table else "" for n in ids])
            found = find(mask, confidence, heights if scorer.lore else None, how)
            numbers, classes = found.numbers.whole(), Counter(ids[n - 1] for n in found.kinds[1:])
        overlay.put_objects(Count(seen, learning, self._changes.stamp(), classes), numbers)
