"""Scores the images that a model has learned with heads that have not.

A fold's rows are taken out of a copy of the head, exactly, so no test folder is needed.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from segacil_ext.labels.dataset import Sample
from segacil_ext.labels.folder import Folder
from segacil_ext.labels.marks import Marks
from segacil_ext.learning.history import History
from segacil_ext.learning.ledger import Claim, Ledger
from segacil_ext.learning.move import Move, move
from segacil_ext.learning.object_sums import ObjectSums
from segacil_ext.learning.soft_labels import SoftLabels
from segacil_ext.learning.visits import Visit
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
        folder: Folder,
        object_sums: ObjectSums | None,
    ) -> None:
        self._object_sums = object_sums
        self._head, self._history, self._names, self._settings = head, history, names, settings
        self._learned_with, self._recipe = _remembering(*recipes)
        self._folder, self._ledger = folder, Ledger(history, head, names, self._learned_with)
        self._equals = self._known_images()
        self._known = [sample for equals in self._equals for sample in equals]
        self._within: dict[Sample, Plane] = {}  # each pixel's fold
        self._by, self._count = (
            "images",
            min(
                len(self._equals),
                _FOLDS if head.tensors()["projection"].shape[1] <= _WIDE else _FOLDS_OF_A_WIDE_HEAD,
            ),
        )
        if (
            self._known
            and len({entry.key for _, entry in history.counting()}) < folds.FEWEST_IMAGES
        ):
            self._cut_images()

    def summary(self) -> dict[str, Any] | None:
        return (
            {"images": len(self._known), "by": self._by, "folds": self._count}
            if self._known
            else None
        )

    def rounds(self, scorer: Scorer) -> Iterator[Round]:
        """`scorer` takes the images that the model has not learned."""
        known = set(self._known)
        yield Round(scorer, [s for s in self._folder.survey().dataset.samples if s not in known])
        for fold in range(self._count):
            held = self._equals if self._within else self._dealt()[fold]
            within = partial(self._pixels_of, fold) if self._within else None
            try:
                scorer = self._without([equals[0] for equals in held], fold)
            except ValueError as error:
                message = f"the images that the model has learned cannot be held out: {error}"
                raise about(ValueError(message), "hold_out") from error
            yield Round(scorer, [sample for equals in held for sample in equals], within)

    def _known_images(self) -> list[list[Sample]]:
        """Equal ones stay together."""

        def id_if_known(sample: Sample) -> bytes | None:
            raster = as_raster(sample.picture(), self._learned_with.intake)
            return raster.id if self._ledger.counting(self._ledger.places(raster)) else None

        survey, found = self._folder.survey(), defaultdict(list)
        samples = survey.dataset.samples if any(self._history.counting()) else []
        ids = self._folder.progress.read(id_if_known, samples, "Looking for known images")
        for sample, image_id in zip(samples, ids, strict=True):
            found[image_id].append(sample)
        unkept = (step for step in self._history.steps if not step.entries)
        if any(step.notes.get("data_sha256") == survey.digest for step in unkept):
            warn("the model has learned this folder with no ledger, so the score is too high")
        return [equals for image_id, equals in found.items() if image_id]

    def _dealt(self) -> list[list[list[Sample]]]:
        """Files go to the folds in turn. Slices go in runs, as neighbours are nearly the same."""
        dealt: list[list[list[Sample]]] = [[] for _ in range(self._count)]
        files = [equals for equals in self._equals if equals[0].index is None]
        slices = [equals for equals in self._equals if equals[0].index is not None]
        for number, equals in enumerate(files):
            dealt[number % self._count].append(equals)
        for number, equals in enumerate(slices):
            dealt[-1 - number * self._count // len(slices)].append(equals)
        return dealt

    def _cut_images(self) -> None:
        cuts = folds.cut([equals[0].opened()[1].classes for equals in self._equals])
        self._by, self._count = cuts.by, folds.WITHIN
        for equals, own in zip(self._equals, cuts.planes, strict=True):
            self._within |= dict.fromkeys(equals, own)
        names = self._folder.survey().dataset.classes.names
        if single := [repr(names[label]) for label, n in cuts.regions.items() if n == 1]:
            warn(f"the only region of {', '.join(single)} cannot be found once it is held out")

    def _pixels_of(self, fold: int, sample: Sample) -> Plane:
        return self._within[sample].map(lambda own: own == fold)

    def _without(self, samples: Sequence[Sample], fold: int) -> Scorer:
        head, ledger = copy(exact(self._head)), self._ledger
        soft, images = (
            SoftLabels(head, self._history, self._names),
            self._history.images_of(self._names),
        )
        objects = None if self._within else self._object_sums
        with head.step("gram") as step:
            for sample in self._folder.progress.track(samples, "Holding out", len(samples)):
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
