"""A labelled folder, which is read through once before anything is learned from it."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

from segacil_ext.errors import warn
from segacil_ext.files.atomic import StrPath, real_path
from segacil_ext.labels.dataset import NoSuchSplitError, Sample
from segacil_ext.labels.findings import Findings, noted
from segacil_ext.labels.habits import Habit, recalled
from segacil_ext.labels.layouts import open_dataset
from segacil_ext.labels.survey import Survey, inspect
from segacil_ext.progress import Progress
from segacil_ext.raster.images import PAINT_MARK
from segacil_ext.settings import MaskSettings
from segacil_ext.team import Team

_AS_THEY_SAY = MaskSettings()


class Folder:
    """From `open_folder`. With no split, `learn` reads `train` and `evaluate` reads `val`."""

    def __init__(
        self,
        path: StrPath,
        split: str | None = None,
        progress: Progress | None = None,
        team: Team | None = None,
        masks: MaskSettings = _AS_THEY_SAY,
    ) -> None:
        self.path, self.split, self.masks = Path(path).expanduser(), split, masks
        self.progress, self.team = progress or Progress(), team or Team()
        self._surveys: dict[str, Survey] = {}
        self._has_recalled = False

    @property
    def class_names(self) -> list[str]:
        return list(self.survey().dataset.classes.names)

    def __len__(self) -> int:
        return len(self.survey().dataset.samples)

    def __repr__(self) -> str:
        return f"Folder({str(self.path)!r}, split={self.split!r})"

    def survey(self) -> Survey:
        """Of its split or, with none, of `train` if it has that and otherwise of `val`."""
        if self.split is None:
            try:
                return as_folder(self, "train").survey()
            except NoSuchSplitError:
                return as_folder(self, "val").survey()
        if self.split not in self._surveys:
            unsplit = (s for s in self._surveys.values() if s.dataset.split is None)
            self._surveys[self.split] = next(unsplit, None) or self._checked(self.split)
        return self._surveys[self.split]

    def for_a_model(self, habits: Sequence[Habit], *, objects: bool) -> "Folder":
        """With the settings that it has read such masks with, unless the folder has its own."""
        masks = replace(self.masks, objects=(objects := objects or self.masks.objects))
        if habits and not (masks.given or self._has_recalled):
            masks = recalled(self.path, self.split or "train", habits, objects=objects) or masks
            if masks.given:
                self.progress.note(
                    noted("The masks are read as the model's own were", *masks.given)
                )
        is_same = masks == self.masks
        folder = (
            copy(self)
            if is_same
            else Folder(self.path, self.split, self.progress, self.team, masks)
        )
        folder._has_recalled = True
        return folder

    def _checked(self, split: str) -> Survey:
        survey, findings = check(self.path, split, self.progress, self.team, self.masks)
        findings.raise_first_problem(self.path)
        for note in (f"Data: {survey.dataset.description}", *findings.by_kind()["note"]):
            self.progress.note(note)
        for warning in findings.by_kind()["warning"]:
            warn(warning)
        return survey


def open_folder(
    path: StrPath,
    split: str | None = None,
    *,
    unlabelled: int | None = None,
    threshold: int | None = None,
    voc_colours: bool = False,
    outside: str | None = None,
    objects: bool = False,
) -> Folder:
    """Opens a labelled folder in any layout that the commands read, and checks every file.

    Args:
        split: such as "train" or "val". With None, `learn` and `evaluate` each take their own.
        unlabelled: the value, in the masks, of pixels that are not to be learned or scored.
        threshold: with one class, the least value that marks it.
        voc_colours: the masks' colours are those that VOC gives to the ids of the class list.
        outside: whether what lies outside all shapes is "background" or "unlabelled".
        objects: with one class, each value of a mask may be the number of an object.
    """
    folder = Folder(
        path, split, masks=MaskSettings(unlabelled, threshold, voc_colours, outside, objects)
    )
    folder.survey()
    return folder


def as_folder(given: Folder | StrPath, default_split: str) -> Folder:
    folder = copy(given) if isinstance(given, Folder) else Folder(given)  # the surveys are shared
    folder.split = folder.split or default_split
    return folder


def check(
    path: Path, split: str, progress: Progress, team: Team, masks: MaskSettings
) -> tuple[Survey, Findings]:
    """What can be read, and all that is wrong with the rest."""
    findings = Findings()
    real_path(path)  # for the system's error
    with progress.busy("Reading the labels"):
        dataset = open_dataset(path, split, findings, masks)
    read = partial(inspect, names=dataset.classes.names)
    parts = team.share(list(progress.read(read, team.part(dataset.samples), "Checking data")))
    if sum(map(len, parts)) != len(dataset.samples):
        raise ValueError(f"the workers find different files in {path}")
    readings = {}
    for index, sample in enumerate(dataset.samples):
        result = parts[index % team.size][index // team.size]
        if isinstance(result, str):
            findings.problems.append(result)
        else:
            readings[sample] = result
    survey = Survey(dataset, readings, painted=(path / PAINT_MARK).exists())
    survey.check_bands(findings)
    survey.check_flips(findings)
    if not findings.problems:  # or the classes may well be in the files that could not be read
        survey.check_classes(findings)
    return survey, findings


def check_splits(
    path: Path, split: str | None, progress: Progress, masks: MaskSettings
) -> list[tuple[Survey, Findings]]:
    """The split of that name or, with None, whichever of train and val the folder has."""
    results = []
    for name in [split] if split else ["train", "val"]:
        try:
            results.append(check(path, name, progress, Team(), masks))
        except NoSuchSplitError:
            if split:
                raise
        else:
            if results[-1][0].dataset.split is None:
                break
    return results


def own_part(survey: Survey, samples: Sequence[Sample], team: Team) -> list[Sample]:
    """This worker's samples. Copies of an image stay together, where the ledger counts them."""
    images = list(dict.fromkeys(survey.readings[sample].image_digest for sample in samples))
    own = set(team.part(images))
    return [sample for sample in samples if survey.readings[sample].image_digest in own]
