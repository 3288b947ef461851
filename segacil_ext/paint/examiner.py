"""Scores each class on labels that are held out, with the folds of `evaluate`.

Only labelled pixels count, so no image need be predicted: their rows are taken out of a copy of the
head, and then scored.
"""

from copy import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from segacil_ext.features.picks import Picks
from segacil_ext.head.analytic import AnalyticHead
from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.marks import Marks
from segacil_ext.ops.blocks import PANEL_ROWS
from segacil_ext.paint.item import Item
from segacil_ext.paint.labels import Labels
from segacil_ext.paint.lessons import Lessons
from segacil_ext.progress import give_way
from segacil_ext.raster.plane import Plane
from segacil_ext.segmenter import folds

_MOST_IMAGES, _ENOUGH_ROWS = 8, 2**16  # of those that were painted last
_WIDEST = 4096  # a wider head takes a second and a gigabyte for each fold


class _Paper(NamedTuple):
    """Of one image."""

    stamp: int
    picks: Picks
    rows: Tensor


class Examiner:
    def __init__(self, lessons: Lessons, labels: Labels) -> None:
        self.lessons, self._labels = lessons, labels
        self._papers: dict[Item, _Paper] = {}

    def scores(self, stamps: dict[Item, int]) -> dict[int, float]:
        """IoU by the page's ids, for masks with those stamps, which the draft has learned.

        A class whose labels all lie in one fold has none. Nor has any, once a mask has changed.
        """
        head, ids = copy(self.lessons.draft.head), list(self.lessons.ids)
        if head.width > _WIDEST or not (papers := self._gathered(stamps)):
            return {}
        rows = torch.cat([paper.rows for paper in papers.values()])
        true = torch.cat([paper.picks.labels for paper in papers.values()])
        predicted, dealt = torch.full_like(true, IGNORED), self._dealt(papers)
        for fold in dealt.unique():
            give_way()
            if self._labels.stamps != stamps:
                return {}
            held = dealt == fold
            predicted[held] = self._predicted(copy(head), rows[held], true[held])
        true, predicted = true[predicted != IGNORED], predicted[predicted != IGNORED]
        pairs = ((label, true == label, predicted == label) for label in true.unique().tolist())
        return {ids[label]: float((a & b).sum() / (a | b).sum()) for label, a, b in pairs}

    def _gathered(self, stamps: dict[Item, int]) -> dict[Item, _Paper]:
        papers: dict[Item, _Paper] = {}
        for item in sorted(stamps, key=stamps.__getitem__, reverse=True):
            count = sum(len(paper.rows) for paper in papers.values())
            if len(papers) == _MOST_IMAGES or count > _ENOUGH_ROWS:
                break
            image, kept = self.lessons.image(item), self._papers.get(item)
            if kept and kept.stamp == stamps[item]:
                papers[item] = kept
            elif picks := image.picks():
                papers[item] = _Paper(stamps[item], picks, image.rows(picks))
        self._papers = papers
        return papers

    def _dealt(self, papers: dict[Item, _Paper]) -> Tensor:
        """Each row's fold."""
        every = [paper.picks for paper in papers.values()]
        if len(papers) >= folds.FEWEST_IMAGES:
            return torch.cat(
                [torch.full((len(own),), n % folds.WITHIN) for n, own in enumerate(every)]
            )
        cuts = folds.cut([Plane.of(self._labels.get(item)) for item in papers])
        marks = (Marks(plane.whole().astype(np.int16)) for plane in cuts.planes)
        return torch.cat(
            [Picks.of(m, p.grid, p.numbers).labels for m, p in zip(marks, every, strict=True)]
        )

    def _predicted(self, head: AnalyticHead, rows: Tensor, labels: Tensor) -> Tensor:
        """By the head without them. IGNORED where it then lacks the class, or has no other."""
        with head.step("gram") as step:
            for some, own in zip(
                torch.split(rows, PANEL_ROWS), torch.split(labels, PANEL_ROWS), strict=True
            ):
                give_way()
                step.relabel(some.to(head.device), own, torch.full_like(own, IGNORED))
        known = head.counts.cpu().nonzero()[:, 0]
        if len(known) < 2:
            return torch.full_like(labels, IGNORED)
        best = self.lessons.draft.scorer(head).head(rows).argmax(1)
        return best.where(torch.isin(labels, known), IGNORED)
