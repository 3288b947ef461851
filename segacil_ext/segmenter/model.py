"""`Segmenter`: a frozen encoder in front of a head. It joins the parts, and holds the one loop."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import fields, replace
from datetime import UTC, datetime
from functools import cache
from typing import Any, Self

import torch
from torch import Tensor, nn

from segacil_ext import features as featurisers
from segacil_ext.data.classes import BACKGROUND, Colour, check_limit
from segacil_ext.data.folder import Folder, as_folder, own_part
from segacil_ext.data.intake import Intake
from segacil_ext.encoders import sources
from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.cache import FeatureCache
from segacil_ext.encoders.identity import fingerprint
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.errors import about
from segacil_ext.files.atomic import StrPath
from segacil_ext.fit import Batches, Learner, Method, StepReport
from segacil_ext.head import AnalyticHead
from segacil_ext.head.base import Head, require_classes
from segacil_ext.segmenter import evaluation, inputs, storage
from segacil_ext.segmenter.audit import Audit
from segacil_ext.segmenter.classes import ClassTable, check_names
from segacil_ext.segmenter.decoder import Decoder, Prediction
from segacil_ext.segmenter.history import History
from segacil_ext.segmenter.inputs import AnyImage, Example, check_image
from segacil_ext.segmenter.lesson import Lesson
from segacil_ext.segmenter.policies import Adding, Forgetting, Replacing, Revisiting
from segacil_ext.segmenter.pseudo_labels import pseudo_label
from segacil_ext.settings import (
    HEAD_DEFAULTS,
    MAX_BANDS,
    NO_ENCODER,
    ImageSettings,
    ModelSettings,
    checked_min_pixels,
)
from segacil_ext.team import Team


class Segmenter(Learner):
    """Teach it with `learn(folder)`, or with `fit_step(model, batches)` of (images, masks).

    Images are uint8 or float RGB, (B, 3, H, W), and masks are class ids, (B, H, W); lists of
    single ones serve for mixed sizes. The encoder sees uint8 as floats in [0, 1]. Only the members
    that docs/python.md lists are public.

    Args:
        encoder: a module from (B, 3, H, W) to (B, d, h, w), which is never trained. With pixel
            features, None leaves the filters alone.
        head: an `AnalyticHead` or a `DysonHead`. None is an `AnalyticHead` with the defaults that
            suit the features.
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
        revisit: relabels an image that comes back with another class marked. It takes the place
            of pseudo-labels, and must be on from the first step.
        max_pixels: a larger image is scaled down for the encoder. None is the encoder's own limit.
        min_pixels: a smaller image is enlarged for the encoder, which gives it finer cells.
        ledger: records what each image adds, so that it can be replaced or forgotten.
        features: "cells" makes a row of each of the encoder's cells, and "pixels" of each pixel.
        scale: works on the image at this many times its size, in tiles. None is 1 for pixels; for
            cells the encoder then sees the image whole.
    """

    def __init__(
        self,
        encoder: nn.Module | None,
        head: Head | None = None,
        class_names: Iterable[str] = ("background",),
        *,
        pseudo_labels: bool = ModelSettings.pseudo_labels,
        tau: float | None = ModelSettings.tau,
        calibrate: bool = ModelSettings.calibrate,
        refine: bool = ModelSettings.refine,
        revisit: bool = ModelSettings.revisit,
        max_pixels: int | None = None,
        ledger: bool = ModelSettings.ledger,
        features: str = ModelSettings.features,
        scale: float | None = ModelSettings.scale,
        propagate: bool = ModelSettings.propagate,
        min_pixels: int | None = None,
    ) -> None:
        super().__init__()
        self._features, self.scale = features, ModelSettings(features=features, scale=scale).scale
        if encoder is None and features == "pixels":
            encoder = sources.from_name(NO_ENCODER)
        if not isinstance(encoder, nn.Module):
            raise TypeError(f"the encoder must be an nn.Module, not {type(encoder).__name__}")
        if not isinstance(head, Head | None):
            raise TypeError(f"the head must be an AnalyticHead, not {type(head).__name__}")
        if max_pixels is not None and self.scale is not None:
            message = "an image that is worked on in tiles has no limit on its pixels; scale it"
            raise about(ValueError(message), "max_pixels", "scale")
        own = encoder.preprocessing if isinstance(encoder, Encoder) else Preprocessing()
        self.preprocessing = own.within(max_pixels, checked_min_pixels(min_pixels, self.scale))
        self.encoder = encoder
        self.cache: FeatureCache | None = None
        self.intake = Intake()  # until `learn` has seen the first images
        self.head: Head = self._fitting(head)
        self.classes = ClassTable(check_names(class_names, len(self.head.counts)))
        self.history = History()
        self.pseudo_labels, self.tau, self.propagate = pseudo_labels, tau, propagate
        self.calibrate, self.refine, self.revisit, self.ledger = calibrate, refine, revisit, ledger
        self._learned_with: str | None = None  # the encoder's fingerprint
        self.checked_settings()

    @property
    def class_names(self) -> list[str]:
        return self.classes.names

    @class_names.setter
    def class_names(self, names: list[str]) -> None:
        self.classes.names = names

    @property
    def colours(self) -> list[Colour]:
        return self.classes.colours

    @colours.setter
    def colours(self, colours: list[Colour]) -> None:
        self.classes.colours = colours

    @property
    def features(self) -> str:
        return self._features

    @property
    def featuriser(self) -> featurisers.Featuriser:
        scale = ModelSettings(features=self.features, scale=self.scale).scale
        return featurisers.make(
            self.encoder,
            self.preprocessing,
            self.cache,
            self.features,
            scale,
            len(self.intake.extras),
        )

    def decoder(self) -> Decoder:
        require_classes(counts := self.head.counts)
        self._check_names()
        images = self.history.images_of(self.class_names[: len(counts)])
        return Decoder(self.featuriser, self.head, images, self._settings())

    def forward(self, images: Tensor) -> Tensor:
        """Float32 scores at the images' size, (B, classes, H, W)."""
        if not isinstance(images, Tensor) or images.ndim != 4 or not len(images):
            raise ValueError("images must be a (B, 3, H, W) tensor; `predict` takes a single one")
        decoder = self.decoder()
        checked = (check_image(image, self.intake) for image in images)
        groups = self.featuriser.groups(checked, lambda image: image)
        return torch.stack([scores for group in groups for scores in decoder.scores(group)])

    def predict(self, image: AnyImage) -> Tensor:
        """The (H, W) class ids of a path, a PIL image, an array or a (3, H, W) tensor."""
        ((_, prediction),) = self.predict_each([(check_image(image, self.intake), None)])
        return prediction.mask.long()

    def predict_proba(self, image: AnyImage) -> Tensor:
        """Float32 (classes, H, W), for any image that `predict` takes. A pixel's sum is 1."""
        (learned,) = self.decoder().probabilities([check_image(image, self.intake)])
        unlearned = len(self.class_names) - len(learned)
        return nn.functional.pad(learned, (0, 0, 0, 0, 0, unlearned)) if unlearned else learned

    def predict_each(
        self, items: Iterable[tuple[Tensor, Any]], *, confidence: bool = False
    ) -> Iterator[tuple[Any, Prediction]]:
        """For (image, anything) pairs, each pair and its prediction."""
        decoder = self.decoder()
        for group in self.featuriser.groups(items, lambda item: item[0]):
            made = decoder.predictions([image for image, _ in group], confidence=confidence)
            yield from zip(group, made, strict=True)

    def evaluate(self, folder: Folder | StrPath) -> dict[str, Any]:
        """What `segacil evaluate` prints as JSON. A folder's default split is `val`."""
        return evaluation.evaluate(self, as_folder(folder, "val"))

    def learn(
        self,
        folder: Folder | StrPath,
        replace: bool = False,
        *,
        again: bool = False,
        channels: Sequence[int] | None = None,
        range: tuple[float, float] | None = None,
    ) -> StepReport:
        """Learns a folder as one step, and adds its classes. Its default split is `train`.

        Args:
            replace: an image that the model knows takes this mask in place of its earlier ones.
            again: allows a folder that an earlier step has learned, which then counts twice.
            channels: the three bands that the encoder sees, counted from 1.
            range: the values that are black and white in images of more than 8 bits. By default
                the first such images decide it.
        """
        folder = as_folder(folder, "train")
        survey, team = folder.survey(), folder.team
        if not (again or replace):
            self._refuse_repeat(survey.digest)
        listed = survey.dataset.classes
        with self._restoring():
            self.suit(folder, ImageSettings(tuple(channels) if channels else None, range))
            ids = self.classes.match_folder(listed.names, {n: c for c, n in listed.colours.items()})
            check_limit(self.class_names)
            samples = own_part(survey, survey.dataset.samples, team)
            examples = inputs.from_survey(survey, samples, ids, folder.progress, self.intake)
            notes = {"data": str(folder.path), "data_sha256": survey.digest, "time": _now()}
            policy = Replacing if replace else None
            marked = {own for label, own in enumerate(ids) if survey.pixels(label)}
            audit = Audit(self.class_names, marked, of_cells=self.features == "cells")
            return self._take_step(
                examples, policy, "auto", team, set(ids) - {BACKGROUND}, notes, audit
            )

    def suit(self, folder: Folder, asked: ImageSettings) -> None:
        """Settles how images are read, as far as what it has learned leaves that open."""
        intake, is_new = self.intake, not len(self.head.counts)
        if is_new or intake.bands:
            all_bands = self.features == "pixels"
            intake = intake.extended(folder.survey().levels(), asked, all_bands=all_bands)
        intake.refuse_other(asked)
        if intake.ranges != self.intake.ranges:
            folder.progress.note(f"Values from {intake.describe()} are read as black to white")
        self.adopt(intake)

    def adopt(self, intake: Intake) -> None:
        """A head that has yet to learn is made again, if extra bands lengthen the rows."""
        if intake.extras != self.intake.extras:
            size = featurisers.row_size(
                self.featuriser.encoder_features(), self.features, len(intake.extras)
            )
            if size != self.head.in_features:
                self.head = type(self.head)(**{**self.head.arguments(), "in_features": size}).to(
                    self.head.device
                )
        self.intake = intake

    def teach(self, batches: Batches, method: Method, team: Team) -> StepReport:
        examples = inputs.from_batches(
            batches, self.head.ignore_index, len(self.class_names), self.intake
        )
        is_new = not len(self.head.counts)
        report = self._take_step(examples, None, method, team, (), {})
        if is_new and not self.intake.bands:
            self.intake = replace(self.intake, bands=3)
        return report

    def forget(self, images: AnyImage | Folder | Iterable[AnyImage]) -> int:
        """Takes images out, as if they had never been learned, and returns how many."""
        examples = inputs.unlabelled(images, self.intake)
        self._take_step(examples, Forgetting, "auto", Team(), (), {"time": _now()})
        return self.history.steps[-1].removed_images

    def rename(self, old: str, new: str, join: bool = False) -> None:
        """With `join`, `old` becomes part of the class `new`, and the later ids move up by one."""
        self.checked_settings()
        label = self.classes.require(old)
        if not join:
            self.classes.rename(label, new)
            self._check_names()
            return
        target, names = self.classes.require(new), self.class_names
        if label in (BACKGROUND, target):
            raise ValueError(f"{names[label]!r} cannot become part of {names[target]!r}")
        joined = [target if other == label else other for other in range(len(names))]
        self.head.exact().renumber([other - (other > label) for other in joined])
        self.history.rename({names[label]: None if target == BACKGROUND else names[target]})
        self.history.seal(self.head)
        self.classes.remove(label)

    def save(self, path: StrPath) -> None:
        """Writes a safetensors file, encoder included. `path` is replaced whole or not at all."""
        storage.save(self, path)

    @classmethod
    def load(cls, path: StrPath, *, encoder: nn.Module | None = None) -> Self:
        """Reads a file written by `save`, onto the CPU.

        If it was saved with an encoder of your own, pass a module of that architecture.
        """
        return storage.load(cls, path, encoder)

    def checked_settings(self) -> ModelSettings:
        """Checks the attributes, which callers may have changed."""
        self._check_names()
        self.history.check(self.head)
        return self._settings()

    def checked_fingerprint(self) -> str:
        found = fingerprint(self.encoder)
        if self._learned_with not in (None, found):
            raise ValueError(
                "the encoder has changed since the head learned with it, so what it has learned "
                "no longer fits the features; restore the encoder, or start a new model"
            )
        return found

    def _take_step(
        self,
        examples: Iterable[Example],
        kind: type[Adding] | None,
        method: Method,
        team: Team,
        labelled: Collection[int],
        notes: dict[str, Any],
        audit: Audit | None = None,
    ) -> StepReport:
        """The loop of all that learns. The masks mark every pixel of the `labelled` classes."""
        featuriser, kind = self.featuriser, kind or (Revisiting if self.revisit else Adding)
        with self.head.step(method, team) as step:
            settings = self.checked_settings()
            if self._learned_with or isinstance(self.encoder, Encoder):  # a lazy one has no weights
                self.checked_fingerprint()
            policy = kind(self.head, self.history, self.class_names, labelled)
            lesson = Lesson(self.head, self.class_names, policy, team, settings, featuriser)
            guess = self._guesser(labelled) if policy.guesses else None

            for visits in featuriser.groups(lesson.visits(examples), lambda v: v.example.image):
                images = [visit.example.image for visit in visits]
                rows = featuriser.rows(images, [visit.needed() for visit in visits])
                marked = lesson.marks(visits, rows)
                labels = guess(rows.values, marked) if guess else marked
                lesson.teach(step, visits, rows, marked, labels)
                if audit:
                    audit.see(visits, rows)

            lesson.pool()
            if audit:
                audit.conclude(lesson, team)
            learned_with = self._learned_with or fingerprint(self.encoder)
            if len(set(team.share(learned_with))) > 1:
                raise ValueError("the workers' encoders differ")
        lesson.record(self.history, notes)
        self._learned_with = learned_with if step.report.classes else None
        return step.report

    def _guesser(self, labelled: Collection[int]) -> Callable[[Tensor, Tensor], Tensor] | None:
        """The head does not change until the step ends, so the guesses are the previous model's."""
        if not self.pseudo_labels or self.revisit or not len(self.head.counts):
            return None
        decoder = cache(self.decoder)  # on first use, since it costs a solve

        def guess(rows: Tensor, marked: Tensor) -> Tensor:
            plain = self.tau is not None
            scores = self.head(rows, balanced=False) if plain else decoder().row_scores(rows)
            return pseudo_label(marked.to(scores.device), scores, self.tau, labelled).cpu()

        return guess

    def _fitting(self, head: Head | None) -> Head:
        """Rows of cells are as the encoder makes them, so a head is held to them on first use."""
        if head is not None and self.features == "cells":
            return head
        size = featurisers.row_size(self.featuriser.encoder_features(), self.features)
        if head is None:
            return AnalyticHead(size, **HEAD_DEFAULTS[self.features])
        extras = range(MAX_BANDS)
        if head.in_features not in (size + n * featurisers.BAND_FILTERS for n in extras):
            raise ValueError(
                f"a pixel's row has {size} values, the filters included, but the head has "
                f"in_features={head.in_features}"
            )
        return head

    def _settings(self) -> ModelSettings:
        return ModelSettings(**{own.name: getattr(self, own.name) for own in fields(ModelSettings)})

    def _check_names(self) -> None:
        self.history.rename(self.classes.check(len(self.head.counts)))

    def _refuse_repeat(self, digest: str) -> None:
        for number, step in enumerate(self.history.steps, 1):
            if step.notes.get("data_sha256") == digest and self.history.still_counts(step):
                source = f" (from {step.notes['data']})" if "data" in step.notes else ""
                message = (
                    f"these images and masks were already learned, in step {number}{source}; "
                    "learn them again to count them twice, or replace them"
                )
                raise about(ValueError(message), "again", "replace")

    @contextmanager
    def _restoring(self) -> Iterator[None]:
        """A step that fails adds no class, and settles nothing."""
        self._check_names()
        before = deepcopy(self.classes), self.intake, self.head
        try:
            yield
        except BaseException:
            self.classes, self.intake, self.head = before
            raise

    def _load_from_state_dict(self, *arguments: Any, **keywords: Any) -> None:
        self._learned_with = None  # the encoder and the head are replaced together
        super()._load_from_state_dict(*arguments, **keywords)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
