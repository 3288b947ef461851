"""Scores the images that a model has learned with heads that have not.

A fold's rows are taken out of a copy of the head, exactly, so no test folder is needed.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from segacil_ext.errors import about, warn
from segacil_ext.features import Recipe
from segacil_ext.features.picks import Picks
from segacil_ext.files.container import raw_bytes
from segacil_ext.head.analytic import exact
from segacil_ext.head.base import Head
from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.dataset import Labelled
from segacil_ext.labels.marks import Marks
from segacil_ext.learning.history import History
from segacil_ext.learning.ledger import Claim, Ledger
from segacil_ext.learning.move import Move, move
from segacil_ext.learning.object_sums import ObjectSums
from segacil_ext.learning.soft_labels import SoftLabels
from segacil_ext.learning.visits import Visit
from segacil_ext.progress import Progress
from segacil_ext.raster.given import as_raster
from segacil_ext.raster.packed import kept
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.recent import Recent
from segacil_ext.scoring.calibration import Evidence
from segacil_ext.scoring.evaluation import Round
from segacil_ext.scoring.scorer import Scorer
from segacil_ext.segmenter import folds
from segacil_ext.segmenter.parts import solved_lore
from segacil_ext.settings import ModelSettings

_FOLDS, _FOLDS_OF_A_WIDE_HEAD, _WIDE = 10, 5, 4096  # each costs a solve
_KEPT_FEATURES = 2**29  # bytes


class HoldOut:
    """Of `recipes`, the first has made the rows in the sums, and the second predicts."""

    def __init__(
        self,
        head: Head,
        history: History,
        names: Sequence[str],
        settings: ModelSettings,
        recipes: tuple[Recipe, Recipe],
        progress: Progress,
        object_sums: ObjectSums | None,
    ) -> None:
        self._object_sums, self._progress = object_sums, progress
        self._head, self._history, self._names, self._settings = head, history, names, settings
        self._learned_with, self._recipe = _remembering(*recipes)
        self._ledger = Ledger(history, head, names, self._learned_with)
        self._equals: list[
            list[Labelled]
        ] = []  # the known images, of which equal ones stay together
        self._within: dict[Labelled, Plane] = {}  # each pixel's fold
        self._by, self._count = "images", 0

    def summary(self) -> dict[str, Any] | None:
        """After its rounds."""
        images = sum(map(len, self._equals))
        return {"images": images, "by": self._by, "folds": self._count} if images else None

    def rounds(
        self, scorer: Scorer, groups: Iterable[Sequence[Labelled]], listed: Sequence[str]
    ) -> Iterator[Round]:
        """`scorer` takes the images that the model has not learned. `listed` are the masks'
        classes."""
        found = defaultdict[bytes | None, list[Labelled]](list)
        for group in groups:
            ids = self._progress.read(self._id_if_known, group, "Looking for known images")
            for sample, image_id in zip(group, ids, strict=True):
                found[image_id].append(sample)
            yield Round(scorer, found.pop(None, []))
        self._plan(list(found.values()), listed)
        for fold in range(self._count):
            held = self._equals if self._within else self._dealt()[fold]
            within = partial(self._pixels_of, fold) if self._within else None
            try:
                scorer = self._without([equals[0] for equals in held], fold)
            except ValueError as error:
                message = f"the images that the model has learned cannot be held out: {error}"
                raise about(ValueError(message), "hold_out") from error
            yield Round(scorer, [sample for equals in held for sample in equals], within)

    def _id_if_known(self, sample: Labelled) -> bytes | None:
        if not any(self._history.counting()):
            return None
        raster = as_raster(sample.picture(), self._learned_with.intake)
        return raster.id if self._ledger.counting(self._ledger.places(raster)) else None

    def _plan(self, known: list[list[Labelled]], listed: Sequence[str]) -> None:
        is_wide = self._head.outline()["projection"].shape[1] > _WIDE
        self._equals = known
        self._count = min(len(known), _FOLDS_OF_A_WIDE_HEAD if is_wide else _FOLDS)
        if not known or len({e.key for _, e in self._history.counting()}) >= folds.FEWEST_IMAGES:
            return
        cuts = folds.cut([equals[0].opened()[1].classes for equals in known])
        self._by, self._count = cuts.by, folds.WITHIN
        for equals, own in zip(known, cuts.planes, strict=True):
            self._within |= dict.fromkeys(equals, own)
        if single := [repr(listed[label]) for label, n in cuts.regions.items() if n == 1]:
            warn(f"the only region of {', '.join(single)} cannot be found once it is held out")

    def _dealt(self) -> list[list[list[Labelled]]]:
        """Files go to the folds in turn. Slices go in runs, as neighbours are nearly the same."""
        dealt: list[list[list[Labelled]]] = [[] for _ in range(self._count)]
        files = [equals for equals in self._equals if equals[0].index is None]
        slices = [equals for equals in self._equals if equals[0].index is not None]
        for number, equals in enumerate(files):
            dealt[number % self._count].append(equals)
        for number, equals in enumerate(slices):
            dealt[-1 - number * self._count // len(slices)].append(equals)
        return dealt

    def _pixels_of(self, fold: int, sample: Labelled) -> Plane:
        return self._within[sample].map(lambda own: own == fold)

    def _without(self, samples: Sequence[Labelled], fold: int) -> Scorer:
        head, ledger = copy(exact(self._head)), self._ledger
        soft, images = (
            SoftLabels(head, self._history, self._names),
            self._history.images_of(self._names),
        )
        objects = None if self._within else self._object_sums
        with head.step("gram") as step:
            for sample in self._progress.track(samples, "Holding out", len(samples)):
                raster = as_raster(sample.picture(), self._learned_with.intake)
                view = self._learned_with.view(raster)
                for place in ledger.counting(ledger.places(raster)):
                    old, marks, picks = ledger.open(raster, place), None, Picks.none(view.numbering)
                    if self._within:
                        ids = old.marks.ids.map(_unless, self._pixels_of(fold, sample))
                        marks = Marks(kept(ids), old.marks.covers)
                        picks = old.picks.only(
                            Picks.of(marks, picks.grid, old.picks.numbers).labels != IGNORED
                        )
                    else:
                        images = [n - (label in old.marks.held) for label, n in enumerate(images)]
                    (moved,) = move(head, step, [Move.of(view, [old], picks)], hashed=True)
                    visit = Visit(raster, Claim([place], 1, ""), {place: old}, None, marks)
                    soft.follow(visit, moved)
                    scale = self._learned_with.scale or 1
                    objects = objects and objects.following(visit, moved, head, scale)
        soft.presume()
        images = self._history.outweighed(self._names, images)[: len(head.counts)]
        return Scorer(
            self._recipe,
            head,
            Evidence(images, self._history.companies(self._names)),
            self._settings,
            solved_lore(head, objects) if objects else None,
        )


def _unless(ids: Array, is_held_out: Array) -> Array:
    return np.where(is_held_out, np.int16(IGNORED), ids)


def _remembering(*recipes: Recipe) -> list[Recipe]:
    """An image is encoded to be taken out, and then to be predicted."""
    recent, plain = Recent[Tensor](_KEPT_FEATURES, lambda features: features.nbytes), recipes[0]

    def encode(images: Sequence[Tensor]) -> list[Tensor]:
        keys = [(image.shape, hashlib.sha256(raw_bytes(image)).digest()) for image in images]
        found = {key: recent.peek(key) for key in keys}
        missing = {
            key: image for key, image in zip(keys, images, strict=True) if found[key] is None
        }
        made = dict(zip(missing, plain.encode(list(missing.values())), strict=True))
        return [recent.put(key, made[key] if (own := found[key]) is None else own) for key in keys]

    return [replace(recipe, cache=encode) for recipe in recipes]
