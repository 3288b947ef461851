"""`Segmenter`: a frozen encoder in front of a head. It joins the parts, and holds the one loop."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import Any, Self

import torch
from torch import Tensor, nn

from segacil_ext.data.classes import BACKGROUND, Colour, check_limit
from segacil_ext.data.folder import Folder, as_folder, own_part
from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.cache import FeatureCache
from segacil_ext.encoders.identity import fingerprint
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.errors import about
from segacil_ext.features import Featuriser
from segacil_ext.files.atomic import StrPath
from segacil_ext.fit import Batches, Learner, Method, StepReport
from segacil_ext.head import AnalyticHead
from segacil_ext.head.base import NEVER, Head, require_classes
from segacil_ext.segmenter import evaluation, inputs, storage
from segacil_ext.segmenter.classes import ClassTable, check_names
from segacil_ext.segmenter.decoder import Decoder, Prediction
from segacil_ext.segmenter.history import History
from segacil_ext.segmenter.inputs import AnyImage, Example, check_image
from segacil_ext.segmenter.lesson import Lesson
from segacil_ext.segmenter.policies import Adding, Forgetting, Replacing, Revisiting
from segacil_ext.segmenter.pseudo_labels import pseudo_label
from segacil_ext.segmenter.upsampling import probabilities, upsample
from segacil_ext.settings import ModelSettings
from segacil_ext.team import Team


class Segmenter(Learner):
    """Teach it with `learn(folder)`, or with `fit_step(model, batches)` of (images, masks).

    Images are uint8 or float RGB, (B, 3, H, W), and masks are class ids, (B, H, W); lists of
    single ones serve for mixed sizes. The encoder sees uint8 as floats in [0, 1]. Only the members
    that docs/python.md lists are public.

    Args:
        encoder: a module from (B, 3, H, W) to (B, head.in_features, h, w). It is never trained.
        head: an `AnalyticHead` or a `DysonHead`. None is an `AnalyticHead` with its defaults.
        class_names: name n is class id n, and 0 is background. `learn` adds a folder's classes;
            before `fit_step` brings more, extend `model.class_names`.
        pseudo_labels: from the second step on, a background pixel takes the class that the model
            predicts there. Turn it off for masks that label every class.
        tau: takes pseudo-labels as the paper does (Eq. 15): from the plain scores, where they are
            this confident.
        calibrate: raises the scores of classes that earlier steps called background, and of those
            that have very few images.
        refine: upsamples the scores along the image's own edges, not just bilinearly.
        revisit: relabels an image that comes back with another class marked. It takes the place
            of pseudo-labels, and must be on from the first step.
        max_pixels: a larger image is scaled down for the encoder. None is the encoder's own limit.
        ledger: records what each image adds, so that it can be replaced or forgotten.
    """

    def __init__(
        self,
        encoder: nn.Module,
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
    ) -> None:
        super().__init__()
        if not isinstance(encoder, nn.Module):
            raise TypeError(f"the encoder must be an nn.Module, not {type(encoder).__name__}")
        if not isinstance(head, Head | None):
            raise TypeError(f"the head must be an AnalyticHead, not {type(head).__name__}")
        own = encoder.preprocessing if isinstance(encoder, Encoder) else Preprocessing()
        self.preprocessing = own if max_pixels is None else replace(own, max_pixels=max_pixels)
        self.encoder = encoder
        self.cache: FeatureCache | None = None
        self.head: Head = AnalyticHead(self.featuriser.row_size()) if head is None else head
        self.classes = ClassTable(check_names(class_names, len(self.head.counts)))
        self.history = History()
        self.pseudo_labels, self.tau = pseudo_labels, tau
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
    def featuriser(self) -> Featuriser:
        return Featuriser(self.encoder, self.preprocessing, self.cache)

    def decoder(self) -> Decoder:
        require_classes(counts := self.head.counts)
        self._check_names()
        images = self.history.images_of(self.class_names[: len(counts)])
        return Decoder(self.head, images, calibrate=self.calibrate, refine=self.refine)

    def forward(self, images: Tensor) -> Tensor:
        """Float32 scores at the images' size, (B, classes, H, W)."""
        if not isinstance(images, Tensor) or images.ndim != 4 or not len(images):
            raise ValueError("images must be a (B, 3, H, W) tensor; `predict` takes a single one")
        featuriser, decoder = self.featuriser, self.decoder()
        groups = featuriser.groups(map(check_image, images), lambda image: image)
        grids = (grid for group in groups for grid in decoder.grid_scores(featuriser.cells(group)))
        return torch.stack([upsample(grid, *images.shape[2:]) for grid in grids]).to(images.device)

    def predict(self, image: AnyImage) -> Tensor:
        """The (H, W) class ids of a path, a PIL image, an array or a (3, H, W) tensor."""
        ((_, prediction),) = self.predict_each([(check_image(image), None)])
        return prediction.mask.long()

    def predict_proba(self, image: AnyImage) -> Tensor:
        """Float32 (classes, H, W), for any image that `predict` takes. A pixel's sum is 1."""
        pixels, decoder = check_image(image), self.decoder()
        (scores,) = decoder.grid_scores(self.featuriser.cells([pixels]))
        unlearned = len(self.class_names) - len(scores)
        logits = nn.functional.pad(decoder.logits(scores), (0, 0, 0, 0, 0, unlearned), value=NEVER)
        return probabilities(logits, *pixels.shape[1:]).to(pixels.device)

    def predict_each(
        self, items: Iterable[tuple[Tensor, Any]], *, confidence: bool = False
    ) -> Iterator[tuple[Any, Prediction]]:
        """For (image, anything) pairs, each pair and its prediction."""
        featuriser, decoder = self.featuriser, self.decoder()
        for group in featuriser.groups(items, lambda item: item[0]):
            images = [image for image, _ in group]
            made = decoder.predictions(featuriser.cells(images), images, confidence=confidence)
            yield from zip(group, made, strict=True)

    def evaluate(self, folder: Folder | StrPath) -> dict[str, Any]:
        """What `segacil evaluate` prints as JSON. A folder's default split is `val`."""
        return evaluation.evaluate(self, as_folder(folder, "val"))

    def learn(
        self, folder: Folder | StrPath, replace: bool = False, *, again: bool = False
    ) -> StepReport:
        """Learns a folder as one step, and adds its classes. Its default split is `train`.

        Args:
            replace: an image that the model knows takes this mask in place of its earlier ones.
            again: allows a folder that an earlier step has learned, which then counts twice.
        """
        folder = as_folder(folder, "train")
        survey, team = folder.survey(), folder.team
        if not (again or replace):
            self._refuse_repeat(survey.digest)
        listed = survey.dataset.classes
        with self._restoring_classes():
            ids = self.classes.match(listed.names, {n: c for c, n in listed.colours.items()})
            check_limit(self.class_names)
            samples = own_part(survey, survey.dataset.samples, team)
            examples = inputs.from_survey(survey, samples, ids, folder.progress)
            notes = {"data": str(folder.path), "data_sha256": survey.digest, "time": _now()}
            policy = Replacing if replace else None
            return self._take_step(examples, policy, "auto", team, ids[1:], notes)

    def teach(self, batches: Batches, method: Method, team: Team) -> StepReport:
        examples = inputs.from_batches(batches, self.head.ignore_index, len(self.class_names))
        return self._take_step(examples, None, method, team, (), {})

    def forget(self, images: AnyImage | Folder | Iterable[AnyImage]) -> int:
        """Takes images out, as if they had never been learned, and returns how many."""
        examples = inputs.unlabelled(images)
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
        switches = self.calibrate, self.refine, self.revisit, self.ledger
        return ModelSettings(self.pseudo_labels, self.tau, *switches)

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
    ) -> StepReport:
        """The loop of all that learns. The masks mark every pixel of the `labelled` classes."""
        featuriser, kind = self.featuriser, kind or (Revisiting if self.revisit else Adding)
        with self.head.step(method, team) as step:
            settings = self.checked_settings()
            if self._learned_with or isinstance(self.encoder, Encoder):  # a lazy one has no weights
                self.checked_fingerprint()
            policy = kind(self.head, self.history, self.class_names, labelled)
            lesson = Lesson(self.head, self.class_names, policy, team, settings, self.encoder)
            guess = self._guesser(labelled) if policy.guesses else None

            for visits in featuriser.groups(lesson.visits(examples), lambda v: v.example.image):
                cells = featuriser.cells(visit.example.image for visit in visits)
                marked = cells.labels(visit.example.mask for visit in visits)
                labels = guess(cells.rows, marked) if guess else marked
                lesson.teach(step, visits, cells, marked, labels)

            lesson.pool()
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
            scores = self.head(rows, balanced=False) if plain else decoder().scores(rows)
            return pseudo_label(marked.to(scores.device), scores, self.tau, labelled).cpu()

        return guess

    def _check_names(self) -> None:
        self.history.rename(self.classes.check(len(self.head.counts)))

    def _refuse_repeat(self, digest: str) -> None:
        for number, step in enumerate(self.history.steps, 1):
            if step.notes.get("data_sha256") == digest and self.history.still_counts(step):
                message = (
                    f"these images and masks were already learned, in step {number} (from "
                    f"{step.notes['data']}); learn them again to count them twice, or replace them"
                )
                raise about(ValueError(message), "again", "replace")

    @contextmanager
    def _restoring_classes(self) -> Iterator[None]:
        """A step that fails adds no class."""
        self._check_names()
        before = deepcopy(self.classes)
        try:
            yield
        except BaseException:
            self.classes = before
            raise

    def _load_from_state_dict(self, *arguments: Any, **keywords: Any) -> None:
        self._learned_with = None  # the encoder and the head are replaced together
        super()._load_from_state_dict(*arguments, **keywords)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
