"""Keeps a `Draft` up with the masks, and the prediction up with the draft.

It has a thread of its own, which always takes the most urgent small piece of work: the visible
image's labels, then the visible parts of its prediction, then the other images' labels.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from segacil_ext.data.classes import VOID
from segacil_ext.paint.catalogue import Item
from segacil_ext.paint.changes import Changes
from segacil_ext.paint.labels import Labels, counted
from segacil_ext.paint.overlay import Box, Overlay
from segacil_ext.paint.pictures import Pictures
from segacil_ext.paint.project import Project
from segacil_ext.paint.recipe import inherited_ids
from segacil_ext.segmenter import Draft, Segmenter
from segacil_ext.segmenter.draft import DraftImage

Report = Callable[[Item | None, Exception], None]


@dataclass(frozen=True)
class View:
    item: Item
    box: Box
    focus: tuple[float, float] | None = None  # the last stroke


class Follower:
    """`make` gives the model to start from, and the `inherited` classes that it was made for."""

    def __init__(
        self,
        project: Project,
        pictures: Pictures,
        labels: Labels,
        make: Callable[[], tuple[Segmenter, tuple[int, ...]]],
        changes: Changes,
        report: Report,
    ) -> None:
        self._project, self._pictures, self._labels = project, pictures, labels
        self._make, self._changes, self._report = make, changes, report
        self.view: View | None = None
        self.draft: Draft | None = None
        self.overlay: Overlay | None = None
        self.idle, self._wake = threading.Event(), threading.Event()
        self._inherited: tuple[int, ...] | None = None
        self._ids: list[int] = []  # the page's, for each of the draft's
        self._images: dict[Item, DraftImage] = {}
        self._taught: dict[Item, int] = {}  # the stamp of the mask that the draft has
        self._lessons: dict[Item, tuple[int, Iterator[None]]] = {}
        self._broken: set[Item] = set()
        self._learning = changes.stamp()  # rises when predictions are to be made again

    def wake(self) -> None:
        self._wake.set()

    def run(self, closed: threading.Event) -> None:
        while not closed.is_set():
            self._wake.clear()
            if work := self._next():
                self.idle.clear()
                item, do = work
                try:
                    do()
                except Exception as error:  # it is shown, and painting goes on
                    self._broken.update([item] if item else [])
                    self._report(item, error)
                self._changes.tell()
            else:
                self.idle.set()
                self._wake.wait()

    def describe(self) -> dict[str, Any]:
        view, overlay, waiting = self.view, self.overlay, self._waiting()
        loading = bool(view) and self._inherited != self._project.classes.inherited
        following = bool(view and self.draft and (view.item in waiting or self._stale(view)))
        return {
            "loading": loading,
            "following": following,
            "unlearned": len(waiting) if self.draft else 0,
            "prediction": overlay and overlay.describe(),
        }

    def _next(self) -> tuple[Item | None, Callable[[], None]] | None:
        view, waiting = self.view, self._waiting()
        if view and self._inherited != self._project.classes.inherited:
            return None, self._begin
        if not (view and self.draft):
            return None
        if view.item in waiting:
            return view.item, partial(self._teach, view.item)
        if stale := self._stale(view):
            return view.item, partial(self._predict, view.item, stale[0])
        return (waiting[0], partial(self._teach, waiting[0])) if waiting else None

    def _waiting(self) -> list[Item]:
        stamps = self._labels.stamps.copy().items()
        return [i for i, stamp in stamps if self._taught.get(i) != stamp and i not in self._broken]

    def _stale(self, view: View) -> list[int | None]:
        """None stands for all, while the image has yet to be cut into parts."""
        if view.item in self._broken:
            return []
        if not (overlay := self.overlay) or overlay.item is not view.item:
            return [None]
        return [*overlay.stale(view.box, self._learning, view.focus)]

    def _begin(self) -> None:
        """Again whenever the starting model's classes are joined, since its sums change."""
        self.draft, self.overlay, inherited = None, None, self._project.classes.inherited
        for held in (self._images, self._taught, self._lessons):
            held.clear()
        try:
            model, inherited = self._make()
            model.adopt(self._project.intake)
            self._ids, self.draft = inherited_ids(inherited), Draft(model)
        finally:
            self._inherited = inherited

    def _image(self, item: Item) -> DraftImage:
        def read() -> torch.Tensor:
            in_view = self.view and self.view.item is item
            return self._pictures.get(item) if in_view else self._pictures.read(item)

        assert self.draft
        return self._images.setdefault(item, self.draft.open(read))

    def _teach(self, item: Item) -> None:
        """One part of it."""
        stamp = self._labels.stamps[item]
        if self._lessons.get(item, (None,))[0] != stamp:
            mask = self._labels.get(item)
            self._ids += [own for own in counted(mask) if own not in self._ids]
            table = np.full(VOID + 1, VOID, np.uint8)
            table[self._ids] = range(len(self._ids))
            self._lessons[item] = stamp, self._image(item).labelling(torch.from_numpy(table[mask]))
        if next(self._lessons[item][1], "done"):
            del self._lessons[item]
            if (self.view and self.view.item is item) or self._waiting() == [item]:
                self._learning = self._changes.stamp()
            self._taught[item] = stamp

    def _predict(self, item: Item, index: int | None) -> None:
        assert self.draft
        image, overlay = self._image(item), self.overlay
        if index is None or overlay is None:
            self.overlay = Overlay(item, image.parts)
            return
        part = overlay.parts[index]
        if len(self.draft.head.counts):
            mask, confidence = image.predict_part(index)
            overlay.mask[part] = np.array(self._ids, np.uint8)[mask.numpy()]
            overlay.confidence[part] = np.asarray(confidence)
        else:
            image.prepare(index)  # so that the first stroke finds its features
            overlay.mask[part], overlay.confidence[part] = VOID, 255
        overlay.stamps[index] = self._learning
