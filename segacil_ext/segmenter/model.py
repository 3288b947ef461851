"""`Segmenter`: a frozen encoder in front of a head, and all that a caller does with the two."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.identity import fingerprint
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.errors import about
from segacil_ext.features import Recipe, choosing
from segacil_ext.files.atomic import StrPath
from segacil_ext.fit import Batches, FolderReport, Method, StepReport, as_batches
from segacil_ext.head.analytic import exact
from segacil_ext.labels.classes import BACKGROUND, check_limit
from segacil_ext.labels.dataset import Labelled
from segacil_ext.labels.folder import Folder, as_folder
from segacil_ext.labels.habits import Habit
from segacil_ext.labels.table import ClassTable
from segacil_ext.learning import notices
from segacil_ext.learning.examples import (
    Example,
    folders_among,
    from_folder,
    from_pairs,
    image_ids,
    in_groups,
    one_by_one,
    sources,
    unmarked,
)
from segacil_ext.learning.lesson import Lesson
from segacil_ext.learning.object_sums import ObjectSums
from segacil_ext.learning.pseudo_labels import Guesser, guesses
from segacil_ext.learning.rules import Replacing, Rule, Uniting, Updating
from segacil_ext.learning.settling import Standing
from segacil_ext.learning.syllabus import Syllabus
from segacil_ext.learning.tally import Tally
from segacil_ext.raster.given import AnyImage, as_raster
from segacil_ext.raster.intake import Intake
from segacil_ext.scoring.calibration import Evidence
from segacil_ext.scoring.evaluation import Paper, Round, evaluate
from segacil_ext.scoring.scorer import Scorer
from segacil_ext.scoring.upsampling import Piece
from segacil_ext.segmenter import exporting, record
from segacil_ext.segmenter.counting import FoundObjects, found_objects
from segacil_ext.segmenter.holding_out import HoldOut
from segacil_ext.segmenter.parts import Parts
from segacil_ext.settings import (
    ImageSettings,
)
from segacil_ext.team import Team


class Segmenter(Parts):
    """Teach it with `learn(folder)`, or with `fit_step(model, batches)` of (images, masks).

    Images are (B, bands, H, W), and masks are class ids, (B, H, W); lists of single ones serve
    for mixed sizes. The encoder sees uint8 as floats in [0, 1]. Only the members that
    docs/python.md lists are public.

    Args:
        encoder: a module from (B, bands, H, W) to (B, d, h, w), or torchvision's DeepLabv3 or FCN.
            It is never trained. With pixel features, None leaves the filters alone.
        head: an `AnalyticHead` or a `DysonHead`. With None, the first step chooses one, and those
            of `features`, `scale`, `min_pixels`, `propagate` and `emphasis` that are None.
        class_names: name n is class id n, and 0 is background. `learn` adds a folder's classes;
            before `fit_step` brings more, extend `model.class_names`.
        pseudo_labels: from the second step on, a background pixel takes the class that the model
            predicts there. Turn it off for masks that label every class.
        tau: takes pseudo-labels as the paper does (Eq. 15): from the plain scores, where they are
            this confident.
        calibrate: raises the scores of classes that earlier steps called background, and of those
            that have very few images.
        refine: moves the scores' edges onto the image's own.
        propagate: as part of that, shares scores among cells that DINOv2 finds alike. It suits
            objects in photographs, and can harm other images.
        revisit: whether an image that comes back is relabelled, or counts once more. None relabels
            in `learn`, and not in `fit_step`. True also promises that every class is marked sooner
            or later, so nothing is guessed.
        backfill: labels a late class in the rows of earlier steps, which taught it as background.
        max_pixels: a larger image is scaled down for the encoder. None is the encoder's own limit.
        min_pixels: a smaller image is enlarged for the encoder, which gives it finer cells.
        ledger: records what each image adds, so that it can be replaced or forgotten.
        features: "cells" makes a row of each of the encoder's cells, and "pixels" of each pixel.
        scale: works on the image at this many times its size, in tiles. Of a list, the encoder
            sees each. With None, cells see the image whole, and DINOv2's pixels at 0.5 and 2.
        emphasis: what counts most in a pixel's row: "shapes" or "bands", or "even".
        polish: as part of refining cells, smooths the probabilities.
        zooms: the encoder's scales, as multiples of a single `scale`.
        objects: it also learns to tell single objects apart, for `predict_objects`.
    """

    def scorer(self, *, objects: bool = False) -> Scorer:
        names = self.checked_classes().names[: len(self.head.counts)]
        images = self.history.outweighed(names, self.history.images_of(names))
        evidence = Evidence(images, self.history.companies(names))
        return Scorer(
            self.recipe, self.head, evidence, self._settings(), self.lore() if objects else None
        )

    def forward(self, images: Tensor) -> Tensor:
        """Float32 scores at the images' size, (B, classes, H, W)."""
        if not isinstance(images, Tensor) or images.ndim != 4 or not len(images):
            raise ValueError("images must be a (B, 3, H, W) tensor; `predict` takes a single one")
        items = ((as_raster(image, self.intake), None) for image in images)
        return torch.stack([scores for scores, _ in self.scorer().whole(items, Piece.upsampled)])

    def predict(self, image: AnyImage) -> Tensor:
        """The (H, W) class ids of a path, a PIL image, an array or a (3, H, W) tensor.

        A pixel with no data is 255.
        """
        items = [(as_raster(image, self.intake), None)]
        ((mask, _),) = self.scorer().whole(items, Piece.best_classes)
        return mask.long()

    def predict_proba(self, image: AnyImage) -> Tensor:
        """Float32 (classes, H, W), for any image that `predict` takes. A pixel's sum is 1."""
        scorer, items = self.scorer(), [(as_raster(image, self.intake), None)]
        ((learned, _),) = scorer.whole(items, lambda one: one.probabilities(scorer.head.sharpness))
        unlearned = len(self.class_names) - len(learned)
        return nn.functional.pad(learned, (0, 0, 0, 0, 0, unlearned)) if unlearned else learned

    def predict_objects(self, image: AnyImage, *, min_area: float | None = None) -> FoundObjects:
        """A number for each object, and their table, for any image that `predict` takes.

        Args:
            min_area: of an object, in the file's own unit or else in pixels. By default it follows
                from the objects that the model has learned.
        """
        return found_objects(self.scorer(objects=True), self.class_names, image, min_area)

    def evaluate(
        self,
        folder: Folder | StrPath | Iterable[Any],
        *,
        hold_out: bool = True,
        learned_with: Recipe | None = None,
    ) -> dict[str, Any]:
        """What `segacil evaluate` prints as JSON.

        Args:
            folder: whose default split is `val`; or batches, as `fit_step` takes them.
            hold_out: an image that the model has learned is scored by a head that has not.
            learned_with: the model's recipe, if its scale or range has been changed since.
        """
        settings, scorer = self.checked_settings(), self.scorer(objects=True)
        classes, history = self.checked_classes(), self.history
        check_limit(classes)
        groups: Iterable[Sequence[Labelled]]
        if isinstance(folder, Folder | str | os.PathLike):
            folder = as_folder(folder, "val").for_a_model(self.habits, objects=self.objects)
            survey, paper = folder.survey(), Paper.of(folder, classes, history.former)
            groups, listed = [survey.dataset.samples], survey.dataset.classes.names
            if hold_out:
                notices.of_scoring(history, survey.digest)
        else:
            groups = in_groups(self._examples(one_by_one(as_batches(folder))))
            paper, listed = Paper(range(len(classes))), classes.names
        recipes = learned_with or self.recipe, self.recipe
        holding = HoldOut(
            self.head, history, classes.names, settings, recipes, paper.progress, self.object_sums
        )
        plain = (Round(scorer, group) for group in groups)
        rounds = holding.rounds(scorer, groups, listed) if hold_out else plain
        later = {name for step in history.steps[1:] for name in step.added}
        return evaluate(rounds, classes.names, later, paper) | {"held_out": holding.summary()}

    def learn(
        self,
        folder: Folder | StrPath,
        replace: bool = False,
        *,
        again: bool = False,
        channels: Sequence[int] | None = None,
        range: tuple[float, float] | None = None,
    ) -> FolderReport:
        """Learns a folder as one step, and adds its classes. Its default split is `train`.

        In an image that the model knows, the folder replaces the classes that it marks.

        Args:
            replace: such an image takes this mask in place of all its earlier marks.
            again: such an image counts once more.
            channels: the three bands that the encoder sees, counted from 1.
            range: the values that are black and white in images of more than 8 bits. By default
                the first such images decide it.
        """
        folder = as_folder(folder, "train").for_a_model(self.habits, objects=self.objects)
        asked = ImageSettings(tuple(channels or ()) or None, range)
        survey, settings = folder.survey(), self.checked_settings()
        revisits = settings.revisit is not False and self.head.has_sums and not again
        rule = Replacing if replace else Updating if revisits else Rule
        if not (again or replace):
            self.history.refuse_repeat(survey.digest, by_ledger=revisits)
        with self.changing() as before:
            self.suit(folder, asked)
            counts, former = self.head.counts.tolist(), self.history.former
            syllabus = Syllabus.of(folder, self.checked_classes(), former, counts)
            self.set_classes(syllabus.table)
            backfills = settings.backfills and bool(counts and syllabus.late)
            if backfills and rule.needs_ledger and not self.history.has_gaps(self.head):
                backfills = self.history.holds_other_than(image_ids(folder, self.intake))
            examples = from_folder(
                folder, syllabus.ids, syllabus.covers, self.intake, objects=self.objects
            )
            notes = {"data": str(folder.path), "data_sha256": survey.digest, "time": _now()}
            report, tally = self._step(
                examples, rule, "auto", folder.team, notes, backfills=backfills
            )
            notices.of_learning(tally, self.class_names, self.head.counts.tolist())
            emptied = before.emptied(self.history, self.class_names)
            syllabus.check_emptied(emptied, replacing=replace)
            if folder.masks.given:
                habit = Habit.of(folder.masks, survey.dataset)
                self.habits = [
                    *(one for one in self.habits if one.meanings != habit.meanings),
                    habit,
                ]
        return FolderReport(
            report.rows, report.classes, report.method, tally.new, tally.changed, tally.unchanged
        )

    def teach(self, batches: Batches, method: Method, team: Team) -> StepReport:
        pairs, is_new = one_by_one(batches), not len(self.head.counts)
        settings = self.checked_settings()
        with self.changing():
            if is_new and not self.intake.bands:
                pairs = self.suit_tensors(pairs, team)
            examples = self._examples(pairs)
            if self._unset():
                with team.together():
                    first = list(islice(examples, choosing.IMAGES))
                self._choose(
                    lambda: [(one.raster, one.marks) for one in first if one.marks],
                    team,
                    any_worker=True,
                )
                examples = chain(first, examples)
            rule = Updating if settings.revisit else Rule
            report, _ = self._step(examples, rule, method, team, {}, backfills=settings.backfills)
        if is_new and not self.intake.bands:
            self.intake = replace(self.intake, bands=3)
        return report

    def forget(self, images: AnyImage | Folder | Iterable[AnyImage]) -> int:
        """Takes images out, as if they had never been learned, and returns how many."""
        given, has_gaps = sources(images), self.history.has_gaps(self.head)
        with self.changing():
            _, tally = self._step(
                unmarked(given, self.intake), Replacing, "auto", Team(), {"time": _now()}
            )
            notices.of_forgetting(tally, self.history, folders_among(given), has_gaps=has_gaps)
        return tally.removed_images

    def unite(self, images: Iterable[AnyImage]) -> None:
        """Each of those that a merge has counted twice then counts once, with all its marks."""
        with self.changing():
            self._step(
                unmarked(sources(images), self.intake), Uniting, "auto", Team(), {"time": _now()}
            )

    def rename(self, old: str, new: str, join: bool = False) -> None:
        """With `join`, `old` becomes part of the class `new`, and the later ids move up by one."""
        self.checked_settings()
        classes = self.checked_classes()
        label, names = classes.require(old), classes.names
        if not join:
            if (other := classes.find(new)) is not None and other != label:
                taken = f"the model has a class {names[other]!r} already"
                raise about(ValueError(f"{taken}; join the two, or choose another name"), "join")
            self.class_names = classes.with_class(label, new, classes.colours[label]).names
            self.checked_classes()
            return
        if label in (BACKGROUND, target := classes.require(new)):
            raise ValueError(f"{names[label]!r} cannot become part of {names[target]!r}")
        joined = [target if other == label else other for other in range(len(names))]
        exact(self.head).renumber(ids := [other - (other > label) for other in joined])
        self.object_sums = self.object_sums and self.object_sums.renumbered(ids)
        if target == BACKGROUND:  # the class is deleted, and its name is free for a new one
            self.history.rename({names[label]: None})
        else:
            self.history.follow({names[label]: names[target]}, by_joining=True)
        self.history.seal(self.head)
        self.set_classes(classes.without(label))

    def export(
        self,
        path: StrPath,
        *,
        self_contained: bool = False,
        images: exporting.Images = None,
    ) -> str:
        """Writes FILE.onnx, or a FILE.safetensors that only predicts and tells of no image.

        Returns, for ONNX, how far its masks agree with `predict`: on `images`, or on a few samples.
        """
        from segacil_ext.outputs.folder import output_file

        is_onnx, bare = exporting.is_onnx(Path(path)), exporting.for_predicting(self)
        with output_file(Path(path), "out") as staged:
            if is_onnx:
                return exporting.write_onnx(bare.scorer(), bare.checked_classes(), staged, images)
            bare.save(staged, self_contained=self_contained)
        return ""

    def save(self, path: StrPath, *, self_contained: bool = False) -> None:
        """Writes a safetensors file. `path` is replaced whole or not at all.

        Args:
            self_contained: from now on its files hold even a published encoder's weights.
        """
        if self_contained and isinstance(self.encoder, Encoder):
            self.encoder.self_contained = True
        settings = {
            "settings": asdict(self.checked_settings()),
            "class_names": self.class_names,
            "colours": self.colours,
            "codes": self.codes,
            "habits": self.habits,
            "preprocessing": asdict(self.preprocessing),
            "intake": asdict(self.intake),
            "encoder_fingerprint": self.checked_fingerprint(),
            "unset": sorted(self._unset()),
        }
        record.Record(
            self.encoder, self.head, self.history, settings, self.object_sums, self.lore()
        ).save(path)

    @classmethod
    def load(cls, path: StrPath, *, encoder: nn.Module | None = None) -> Self:
        """Reads a file written by `save`, onto the CPU.

        If it was saved with an encoder of your own, pass a module of that architecture.
        """
        return cls.open(path, encoder, to_predict=False)

    @classmethod
    def open(cls, path: StrPath, template: nn.Module | None = None, *, to_predict: bool) -> Self:
        with record.opened(path, template, to_predict=to_predict) as contents:
            encoder, head, history, saved, object_sums, lore = contents
            model = cls(encoder, head, saved["class_names"], **saved["settings"])
            model.set_classes(ClassTable.of(saved["class_names"], saved["colours"], saved["codes"]))
            model.habits = [Habit(*habit) for habit in saved["habits"]]
            model.preprocessing = Preprocessing(**saved["preprocessing"])
            model.intake, model.history = Intake(**saved["intake"]), history
            model.object_sums, model._lore = object_sums, (None, lore) if lore else None
            model.leave_to_first_step(saved["unset"])
            history.seal(head)
            if len(head.counts):
                # Our own encoder is built from the file alone, which has checked its weights.
                model._learned_with = None if template is None else saved["encoder_fingerprint"]
                model._learned_with = model.checked_fingerprint()
        return model

    @contextmanager
    def changing(self) -> Iterator[Standing]:
        """Around any change to what it has learned. One that fails leaves all as it was."""
        self.checked_settings()
        kept, before = dict(vars(self)), Standing(self.head, self.history, self.class_names)
        head, self.history = self.head, self.history.copy()
        try:
            with head.restoring():
                yield before
                before.settle(self.head, self.history, self.class_names)
        except BaseException:
            vars(self).update(kept)
            self.head = head
            raise
        if before.frees_range(self.history):
            self.intake = replace(self.intake, ranges=(), clips=False)

    def _examples(self, pairs: Batches) -> Iterator[Example]:
        own = self.head.ignore_index, len(self.class_names), self.intake
        return from_pairs(pairs, *own, objects=self.objects)

    def _step(
        self,
        examples: Iterable[Example],
        rule: type[Rule],
        method: Method,
        team: Team,
        notes: dict[str, Any],
        *,
        backfills: bool = False,
    ) -> tuple[StepReport, Tally]:
        """One that finds nothing to change leaves no record."""
        head, history, names = self.head, self.history, self.class_names
        has_gaps = rule.needs_ledger and history.has_gaps(head)
        with head.step(method, team) as step:
            if self._learned_with or isinstance(self.encoder, Encoder):  # a lazy one has no weights
                self.checked_fingerprint()
            lesson = Lesson(
                *(head, self.recipe, history, names, rule, team),
                keeps=self.ledger and head.has_sums,
                backfills=backfills and head.has_sums,
                judges="data" in notes,
            )
            lesson.teach(step, examples, self._guesser())
            learned_with = self._learned_with or fingerprint(self.encoder)
            if len(set(team.share(learned_with))) > 1:
                raise ValueError("the workers' encoders differ")
        tally = lesson.tally
        if lesson.objects:
            self.object_sums = lesson.objects + (self.object_sums or ObjectSums.none(exact(head)))
        if tally.images or tally.removed or not (tally.unchanged or tally.unknown):
            lesson.record(notes)
            notices.of_pseudo_labels(tally, history, names)
        if has_gaps and (tally.images or tally.removed):
            notices.of_gaps(tally)
        self.object_sums = self.object_sums if step.report.classes else None
        self._learned_with = learned_with if step.report.classes else None
        self._left = {} if step.report.classes else self._left
        return step.report, tally

    def _guesser(self) -> Guesser | None:
        """The head does not change until the step ends, so the guesses are the previous model's."""
        if not self._settings().guesses or not len(self.head.counts):
            return None
        if self.tau is not None:
            return lambda rows: guesses(self.head(rows, balanced=False), self.tau)
        scorer = cache(self.scorer)  # on first use, since it costs a solve
        return lambda rows: guesses(scorer().head.for_guessing(rows), None)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
