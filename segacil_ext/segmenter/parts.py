"""`Parts`: a model's encoder, head, classes and settings, and how its first step settles them."""

from collections.abc import Callable, Collection, Iterable, Sequence, Set
from copy import deepcopy
from dataclasses import asdict, fields, replace
from itertools import chain, islice
from typing import Any, Self

import torch
from torch import Tensor, nn

from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.cache import FeatureCache
from segacil_ext.encoders.identity import fingerprint
from segacil_ext.encoders.own import as_encoder
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.encoders.sources import from_name
from segacil_ext.errors import about
from segacil_ext.features import Recipe, choosing, recipe_type, zooms_for
from segacil_ext.features.emphasis import emphasis_for
from segacil_ext.fit import Batches, Learner
from segacil_ext.head.analytic import AnalyticHead
from segacil_ext.head.base import Head
from segacil_ext.labels.classes import Colour
from segacil_ext.labels.folder import Folder
from segacil_ext.labels.habits import Habit
from segacil_ext.labels.table import ClassTable
from segacil_ext.learning.history import History
from segacil_ext.learning.object_sums import ObjectSums
from segacil_ext.raster.given import is_raw, is_unusual, levels_of
from segacil_ext.raster.intake import Intake
from segacil_ext.scoring.relief import Lore
from segacil_ext.settings import (
    CHOSEN,
    ENCODER_DEFAULTS,
    HEAD_DEFAULTS,
    NO_ENCODER,
    OF_THE_HEAD,
    HeadSettings,
    ImageSettings,
    ModelSettings,
    Scale,
    checked_min_pixels,
    for_objects,
)
from segacil_ext.team import Team


def solved_lore(head: AnalyticHead, sums: ObjectSums) -> Lore:
    return Lore.solved(head, sums.cross, sums.least(len(head.counts)), sums.has_touching)


class Parts(Learner):
    """`Segmenter` documents the arguments, and adds what a model does."""

    class_names: list[str]
    colours: list[Colour]
    codes: list[int]
    emphasis: str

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
        revisit: bool | None = ModelSettings.revisit,
        max_pixels: int | None = None,
        ledger: bool = ModelSettings.ledger,
        features: str | None = None,
        scale: Scale | None = None,
        propagate: bool | None = None,
        min_pixels: int | None = None,
        backfill: bool = ModelSettings.backfill,
        emphasis: str | None = None,
        polish: bool = ModelSettings.polish,
        zooms: Sequence[float] | None = None,
        objects: bool = False,
    ) -> None:
        super().__init__()
        self.pseudo_labels, self.tau, self.backfill, self.polish = (
            pseudo_labels,
            tau,
            backfill,
            polish,
        )
        self.calibrate, self.refine, self.revisit, self.ledger = calibrate, refine, revisit, ledger
        encoder = from_name(NO_ENCODER) if encoder is None else encoder
        if not isinstance(encoder, nn.Module):
            raise TypeError(f"the encoder must be an nn.Module, not {type(encoder).__name__}")
        if not isinstance(head, Head | None):
            raise TypeError(f"the head must be an AnalyticHead, not {type(head).__name__}")
        self.encoder = encoder = as_encoder(encoder)
        given: dict[str, Any] = {
            "features": features,
            "scale": scale,
            "propagate": propagate,
            "emphasis": emphasis,
        }
        given = {name: value for name, value in given.items() if value is not None}
        given = for_objects(given) if objects else given
        unset = CHOSEN - given.keys() - ({"min_pixels"} if min_pixels or max_pixels else set())
        if isinstance(encoder, Encoder):
            given = {
                k: v for k, v in ENCODER_DEFAULTS.get(encoder.name, {}).items() if k in CHOSEN
            } | given
        rows = self._set_rows(ModelSettings(**given, zooms=None if zooms is None else tuple(zooms)))
        if max_pixels is not None and self.scale is not None:
            message = "an image that is worked on in tiles has no limit on its pixels; scale it"
            raise about(ValueError(message), "max_pixels", "scale")
        own = encoder.preprocessing if isinstance(encoder, Encoder) else Preprocessing()
        self.preprocessing = own.within(max_pixels, checked_min_pixels(min_pixels, self.scale))
        self.cache: FeatureCache | None = None
        self.intake = Intake()  # until `learn` has seen the first images
        if head is None:
            head = AnalyticHead(self.recipe.row_size(), **HEAD_DEFAULTS[rows.kind_of_row])
        else:
            unset = frozenset()
        self.recipe.check_head(head.in_features)
        self.head: Head = head
        self.set_classes(ClassTable.of(class_names))
        self.history, self.habits = History(), list[Habit]()
        self.object_sums: ObjectSums | None = None  # until it has learned some
        self._lore: tuple[object, Lore] | None = None  # and what that was solved from
        self._learned_with: str | None = None  # the encoder's fingerprint
        self.checked_settings()
        self.leave_to_first_step(unset)

    @property
    def features(self) -> str:
        return self._features

    @property
    def objects(self) -> bool:
        return self.recipe.learns_objects

    def lore(self) -> Lore | None:
        """Of its objects. A model with no sums has that of its file."""
        head, sums = self.head, self.object_sums
        if sums and isinstance(head, AnalyticHead) and len(head.counts):
            if not self._lore or self._lore[0] != (sums, head.counts.tolist(), head.gamma):
                self._lore = (sums, head.counts.tolist(), head.gamma), solved_lore(head, sums)
        elif head.has_sums:
            return None
        return self._lore and self._lore[1]

    @property
    def recipe(self) -> Recipe:
        settings = self._settings()
        own = self.encoder, self.preprocessing, settings.scale, self.intake, self.cache
        return recipe_type(settings)(*own, zooms_for(settings, self.encoder), settings.emphasis)

    def suit(self, folder: Folder, asked: ImageSettings) -> None:
        """Settles its rows and how images are read, as far as these are still open."""
        survey, intake, is_new = folder.survey(), self.intake, not len(self.head.counts)
        if self._unset() - OF_THE_HEAD - {"emphasis"}:
            trial = intake.extended(survey.levels(), asked, all_bands=True)
            if reason := self._choose(
                lambda: choosing.read(survey, survey.readings, trial, objects=self.objects),
                folder.team,
            ):
                folder.progress.note(reason)
        if is_new or intake.bands:
            intake = intake.extended(survey.levels(), asked, all_bands=self._needs_all_bands())
            intake.require_room(survey.levels())
        intake.refuse_other(asked)
        if intake.ranges != self.intake.ranges:
            folder.progress.note(intake.describe())
        self.adopt(intake)

    def suit_tensors(self, pairs: Batches, team: Team) -> Batches:
        """As `suit`, for the bands and the range of the first images. Returns all the pairs."""
        is_own = not (isinstance(self.encoder, Encoder) or self.recipe.reads_all_bands)
        with team.together():
            first, seen = list(islice(pairs, 1)), []
            if first and is_unusual(first[0][0]):  # a loader may reuse its buffers
                first = [*deepcopy(first), *map(deepcopy, islice(pairs, choosing.IMAGES - 1))]
                seen = levels_of([image for image, _ in first], takes_any_floats=is_own)
            are_raw = is_own and any(is_raw(image) for image, _ in first)
        each, raw = zip(*team.share((seen, are_raw)), strict=True)
        if seen := list(chain(*each)):
            all_bands = self._needs_all_bands() or "features" in self._unset()
            intake = self.intake.extended(seen, ImageSettings(), all_bands=all_bands)
            self.adopt(replace(intake, floats="measured" if intake.ranges else "unit"))
        if any(raw):
            self.intake = replace(self.intake, floats="raw")
        self._require_bands(self.intake)
        return chain(first, pairs)

    def adopt(self, intake: Intake) -> None:
        """A head that has yet to learn is made again, if extra bands lengthen the rows."""
        self._require_bands(intake)
        is_longer, self.intake = intake.extras != self.intake.extras, intake
        if "emphasis" in (unset := self._unset()) and self.recipe.reads_all_bands:
            self.emphasis = emphasis_for(intake, self.emphasis)
        if is_longer or unset:
            self._fit_head(unset)

    def leave_to_first_step(self, names: Collection[str]) -> None:
        self._left = {name: value for name, value in self._choosable().items() if name in names}

    def set_classes(self, classes: ClassTable) -> None:
        """Their ids become their places in the table."""
        self.class_names, self.colours, self.codes = classes.names, classes.colours, classes.codes
        self._names_in_history = classes.names

    def checked_classes(self) -> ClassTable:
        """As callers have left `class_names` and `colours`. The history follows any renaming."""
        classes, learned = (
            ClassTable.of(self.class_names, self.colours, self.codes),
            len(self.head.counts),
        )
        if len(classes) < learned:
            named = f"there are {len(classes)} class names"
            raise ValueError(f"the head has {learned} classes, but {named}")
        pairs = zip(self._names_in_history, classes.names, strict=False)
        self.history.follow({old: new for old, new in pairs if old != new})
        self.set_classes(classes)
        return classes

    def checked_settings(self) -> ModelSettings:
        """Checks the attributes, which callers may have changed."""
        self.checked_classes()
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

    def _require_bands(self, intake: Intake) -> None:
        if (own := self.recipe.encoder_bands()) not in (1, 3, intake.bands):
            bands = intake.bands or 3
            raise ValueError(f"the encoder takes {own} bands, and the images have {bands}")

    def _needs_all_bands(self) -> bool:
        return self.recipe.reads_all_bands or self.recipe.encoder_bands() > 3

    def _choosable(self) -> dict[str, Any]:
        every = {**asdict(self._settings()), **asdict(self.preprocessing), **self.head.arguments()}
        return {name: every.get(name) for name in CHOSEN}

    def _unset(self) -> set[str]:
        """Those that are left to the first step, and that no caller has set since."""
        if len(self.head.counts) or not isinstance(self.head, AnalyticHead):
            return set()
        now = self._choosable()
        return {name for name, value in self._left.items() if now[name] == value}

    def _choose(
        self, pairs: Callable[[], list[choosing.Pair]], team: Team, *, any_worker: bool = False
    ) -> str:
        """The first worker that has images chooses for all. Returns the reason."""
        unset = self._unset()
        with team.together():
            own = pairs() if team.leads or any_worker else []
            made = choosing.choose(self.encoder, self.preprocessing, own, self._settings(), unset)
        chosen, reason = next((one for one in team.share(made) if one.settings), made)
        self.preprocessing = self.preprocessing.within(None, chosen.pop("min_pixels", None))
        self._set_rows(replace(self._settings(), **chosen))
        self._fit_head(unset & (OF_THE_HEAD | {"emphasis"}))
        return reason

    def _set_rows(self, settings: ModelSettings) -> ModelSettings:
        self._features, self.scale, self.emphasis = (
            settings.features,
            settings.scale,
            settings.emphasis,
        )
        self.zooms, self.propagate = zooms_for(settings, self.encoder), settings.propagate
        return settings

    def _fit_head(self, unset: Set[str]) -> None:
        """To the rows, with their defaults for those of its settings that are `unset`."""
        head, usual = (
            self.head,
            asdict(HeadSettings()) | HEAD_DEFAULTS[self._settings().kind_of_row],
        )
        arguments = head.arguments() | {name: usual[name] for name in OF_THE_HEAD & unset}
        arguments["in_features"] = self.recipe.row_size()
        if arguments != head.arguments():
            self.head = type(head)(**arguments).to(head.device)
        self.leave_to_first_step(unset)

    def _settings(self) -> ModelSettings:
        return ModelSettings(**{own.name: getattr(self, own.name) for own in fields(ModelSettings)})

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """On Apple's GPU only the encoder can run, and in int8 it needs the CPU's kernels."""
        if fn(torch.empty(0, dtype=torch.int8)).device.type != "mps":
            return super()._apply(fn, recurse)  # type: ignore[no-any-return]
        if not (isinstance(self.encoder, Encoder) and self.encoder.precision == "int8"):
            self.encoder._apply(fn)
        return self

    def _load_from_state_dict(self, *arguments: Any, **keywords: Any) -> None:
        self._learned_with = None  # the encoder and the head are replaced together
        super()._load_from_state_dict(*arguments, **keywords)
