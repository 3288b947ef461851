"""`Draft`: what a model would be, had it learned masks that are still being drawn.

Each image remembers the labels that its rows are in the sums with. A new mask moves only the rows
that differ, so a stroke costs the same however much has been drawn before it.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from segacil_ext.features.picks import Picks
from segacil_ext.features.view import Block, Part, View
from segacil_ext.head.analytic import AnalyticHead, exact
from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.marks import Marks
from segacil_ext.learning import backfill
from segacil_ext.learning.ledger import Claim, Ledger
from segacil_ext.learning.move import Move, aligned, move
from segacil_ext.learning.soft_labels import SoftLabels
from segacil_ext.learning.visits import Visit
from segacil_ext.progress import give_way
from segacil_ext.raster.given import AnyImage, as_raster
from segacil_ext.raster.raster import Raster
from segacil_ext.recent import Recent
from segacil_ext.scoring import relief
from segacil_ext.scoring.calibration import Evidence
from segacil_ext.scoring.scorer import Scorer
from segacil_ext.scoring.stages import stages_for
from segacil_ext.segmenter.model import Segmenter
from segacil_ext.settings import integer

_OPEN_IMAGES = 2  # the one in view, and one that is being learned behind it
_PART_PIXELS = 560  # a side: a fraction of a second's work
_GLIMPSED_ROWS = 128

# Up to this width a fresh solve takes a moment. Beyond it, few rows go in by Woodbury, and
# a backfill, which takes two more solves, is left to the step.
_QUICK_WIDTH, _WIDTH_PER_ROW = 4096, 9

_Classes = tuple[frozenset[int], frozenset[int]]  # a mask's `held`, and its `company`
_NO_CLASSES: _Classes = frozenset(), frozenset()


class Draft:
    """Follows masks as they change. `model` itself stays as it is.

    The draft's `head` always has the sums that the model would have after learning the present
    masks, with no pseudo-labels. An image that the model knows takes its new mask in place of the
    old, unless some step of the model kept no ledger. Two threads may label two images at once.

    Args:
        memory: the bytes of features that are kept, so that predicting again is quick.
    """

    def __init__(self, model: Segmenter, memory: int = 2**28) -> None:
        self.head = copy(exact(model.head))  # its tensors are replaced, and never written to
        self._settings, self._recipe = model.checked_settings(), model.recipe
        self._lore, self._known = model.lore(), {n for n, own in enumerate(self.head.counts) if own}
        # What the model has learned of the images that have no mask here.
        backfills = self._settings.backfills and self.head.width <= _QUICK_WIDTH
        self._others = copy(self.head) if backfills and self._known else None
        history, names = model.history.copy(), list(model.class_names)
        self._ledger = Ledger(history, model.head, names, self._recipe)
        self._soft = SoftLabels(self.head, history, names)
        self._blocks = Recent[Block](integer("memory", memory, 0, 2**63), lambda b: b.nbytes)
        self._parts = Recent[list[Part]](_OPEN_IMAGES, lambda _: 1)
        # The images that have each class.
        self._marked = Counter(dict(enumerate(model.history.images_of(model.class_names))))
        self._companies = history.companies(names)
        self._outweighed = partial(history.outweighed, names)
        self._taken_out: set[bytes] = set()
        self._counting = threading.Lock()

    def open(self, image: AnyImage | Callable[[], AnyImage]) -> "DraftImage":
        """Takes what `Segmenter.predict` takes. A path, or a function that gives the image, is
        read only when it is needed, and is not held in memory."""
        read = image if callable(image) else lambda: image
        return DraftImage(self, lambda: as_raster(read(), self._recipe.intake))

    def glimpse(self, image: Tensor) -> Tensor:
        """A few of an image's rows, for `doubt`. Another thread may call it."""
        return self._recipe.view(Raster(image)).glimpse(_GLIMPSED_ROWS).cpu()

    def doubt(self, glimpses: list[Tensor]) -> list[float]:
        """For each, the mean chance that a pixel is not of its predicted class."""
        head = self.scorer().head
        scores = (head.cautiously(rows) * head.sharpness for rows in glimpses)
        return [1 - float(own.softmax(1).amax(1).mean()) for own in scores]

    def scorer(self, head: AnalyticHead | None = None) -> Scorer:
        """For that head, or its own as it is now. Objects are split as the model splits them."""
        head, lore = copy(self.head if head is None else head), self._lore
        filled, labels = self._backfill(head), range(len(head.counts))
        images = self._outweighed([self._marked[label] * (label not in filled) for label in labels])
        lore = lore and replace(lore, gains=[*lore.gains, *[1.0] * len(head.counts)])
        evidence = Evidence(images, self._companies.copy())
        return Scorer(self._recipe, head, evidence, self._settings, lore)

    def _backfill(self, head: AnalyticHead) -> list[int]:
        """Gives that copy the soft labels that a step would, and returns their classes."""
        counts, others = head.counts.tolist(), copy(self._others)
        late = (label for label, rows in enumerate(counts) if rows and label not in self._known)
        labels = backfill.teachable(late, self._companies.copy())
        if not (others and labels and others.counts[:1].any()):
            return []
        sums = others.sums
        if (
            found := backfill.teachers(head, sums, labels, self._recipe.encoder_features())
        ) is None:
            return []
        for label, teacher in zip(labels, found.T.tolist(), strict=True):
            share = backfill.share_of_sums(teacher, sums.gram, sums.cross)
            head.presume(backfill.soft_labels(share, label, counts[label], sums))
        return labels

    def _take_out(self, view: View) -> None:
        """What the model has learned from this image, if anything, and unless a copy of it has."""
        ledger, raster = self._ledger, view.raster
        if ledger.has_gaps or not (places := ledger.counting(ledger.places(raster))):
            return
        old = {place: ledger.open(raster, place) for place in places}
        with self._counting:
            if raster.id in self._taken_out:
                return
            self._taken_out.add(raster.id)
        try:
            leaving = Move.of(view, old.values(), Picks.none(view.numbering))
            with self.head.step() as step:
                (moved,) = move(self.head, step, [leaving], hashed=True)
            if self._others:
                with self._others.step() as step:
                    moved.take_out_of(step)
        except BaseException:
            self._taken_out.remove(raster.id)
            raise
        with self._counting:
            self._soft.follow(Visit(raster, Claim(places, 1, ""), old, None, None), moved)
            self._soft.presume()
        for learned in old.values():
            self._recount((learned.marks.held, learned.marks.company), _NO_CLASSES)

    def _recount(self, old: _Classes, new: _Classes) -> None:
        with self._counting:
            self._marked.subtract(old[0])
            self._marked.update(new[0])
            self._companies[old[1]] -= 1
            self._companies[new[1]] += 1

    def _move(self, part: Part, old: Picks, new: Picks) -> None:
        few = self.head.width > max(_QUICK_WIDTH, _WIDTH_PER_ROW * len(new))
        few &= bool((new.labels != IGNORED).all())
        with self.head.step("woodbury" if few else "gram") as step:
            move(self.head, step, [Move(part.view.raster.name, part.rows, [old], new)])


class DraftImage:
    """From `Draft.open`."""

    def __init__(self, draft: Draft, read: Callable[[], Raster]) -> None:
        self._draft, self._read = draft, read
        self._picks: Picks | None = None  # as the sums have them
        self._classes = _NO_CLASSES

    def label(self, mask: Tensor) -> None:
        """Takes this (H, W) uint8 mask in place of the last. 255 is unlabelled."""
        for _ in self.labelling(mask):
            pass

    def predict(self) -> Tensor:
        """The (H, W) class ids."""
        scorer, parts = self._draft.scorer(), self.parts()
        mask = torch.empty(parts[0].view.raster.size, dtype=torch.int64)
        for part in parts:
            mask[part.window] = scorer.score(part).best_classes()
        return mask

    def release(self) -> None:
        """Lets go of its features, which are computed again if they are needed."""
        self._draft._blocks.discard(lambda key: key[0] is self)
        self._draft._parts.discard(lambda key: key is self)

    def picks(self) -> Picks | None:
        """Its rows that are in the sums now."""
        return self._picks and self._picks.only(self._picks.labels != IGNORED)

    def rows(self, picks: Picks) -> Tensor:
        parts = self.parts()
        pixels, found = parts[0].view.pixels(picks.numbers), []
        places = [part.holds(pixels).nonzero()[:, 0] for part in parts]
        for part, own in zip(parts, places, strict=True):
            give_way()
            found += [part.rows(picks.numbers[own]).cpu()] if len(own) else []
        return torch.cat(found)[torch.cat(places).argsort()]

    def parts(self) -> list[Part]:
        """Each remembers its features, for as long as the draft has room."""

        def cut() -> list[Part]:
            reach = sum(stage.reach for stage in stages_for(recipe.encoder, draft._settings))
            reach = max(reach, relief.REACH if draft._lore else 0)
            parts = enumerate(recipe.view(self._read()).parts(reach, side=_PART_PIXELS))
            return [
                replace(p, block=partial(draft._blocks.get, (self, n), p.block)) for n, p in parts
            ]

        draft, recipe = self._draft, self._draft._recipe
        return draft._parts.get(self, cut)

    def labelling(self, mask: Tensor) -> Iterator[None]:
        """`label`, with a pause before each further part. It may be given up at any pause."""
        old, new = self._picks_for(mask)
        changed = (old.labels != new.labels).nonzero()[:, 0]
        pixels = self.parts()[0].view.pixels(old.numbers[changed])
        for index in range(len(self.parts())):  # so a pause holds no part, and no image in memory
            if len(own := changed[self.parts()[index].holds(pixels)]):
                self._draft._move(self.parts()[index], old.only(own), new.only(own))
                old.labels[own] = new.labels[own]
                if not old.labels.equal(new.labels):
                    yield

    def _picks_for(self, mask: Tensor) -> tuple[Picks, Picks]:
        """Its own and that mask's, over the rows of both."""
        if not isinstance(mask, Tensor) or mask.dtype != torch.uint8:
            raise TypeError("a mask must be a uint8 tensor, in which 255 is unlabelled")
        draft, view = self._draft, self.parts()[0].view
        if mask.shape != (size := view.raster.size):
            raise ValueError(f"the mask must have shape {size}, not {tuple(mask.shape)}")
        marks = Marks.of_bytes(mask.cpu().numpy())
        new = draft._recipe.pick(marks, view.numbering)
        if self._picks is None:
            draft._take_out(view)
        draft._recount(self._classes, classes := (marks.held, marks.company))
        self._classes = classes
        self._picks, new = aligned(self._picks or Picks.none(new.grid), new)
        return self._picks, new
