"""A run's training and validation images, with one numbering of their classes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from segacil_ext.errors import about
from segacil_ext.labels.classes import (
    BACKGROUND,
    VOID,
    check_limit,
    ids_by_key,
    is_background,
    name_key,
)
from segacil_ext.labels.dataset import Drawn, Labels, Sample
from segacil_ext.labels.folder import Folder
from segacil_ext.labels.layouts import voc
from segacil_ext.labels.listing import Listing
from segacil_ext.labels.survey import Reading, Survey
from segacil_ext.labels.table import ClassTable
from segacil_ext.progress import Progress
from segacil_ext.settings import RunSettings
from segacil_ext.team import Team


@dataclass(frozen=True)
class Splits:
    train: Survey
    val: Survey
    # If the data has none, one is put before its classes, for what a step's masks hide.
    has_background: bool

    @property
    def names(self) -> list[str]:
        return self.train.dataset.classes.names

    @property
    def digest(self) -> str:
        """With the images' order, on which base training depends."""
        digest = hashlib.sha256(repr((self.names, len(self.train.readings))).encode())
        for survey in (self.train, self.val):
            digest.update(b"".join(reading.digest for reading in survey.readings.values()))
        return digest.hexdigest()


def open_splits(
    path: Path, settings: RunSettings, progress: Progress, team: Team, *, download: bool = False
) -> Splits:
    if download and team.leads:
        voc.download(path)
    team.share(None)
    try:
        train = Folder(path, "train", progress, team, settings.masks).survey()
    except FileNotFoundError as error:
        if download or (path.exists() and any(path.glob("*/"))):
            raise
        raise about(FileNotFoundError(f"{error}; VOC can be downloaded"), "download") from error
    if settings.fold:
        train, val = _folded(train, *settings.fold)
    elif train.dataset.split is None and not settings.val:
        message = f"a run needs a train and a val split, and {path} has none"
        raise about(ValueError(message), "val", "fold")
    else:
        val = Folder(settings.val or path, "val", progress, team, settings.masks).survey()
    for survey in (train, val):
        survey.require_objects()
    learned = {(sample.image.absolute(), sample.index) for sample in train.readings}
    if both := [s.image for s in val.readings if (s.image.absolute(), s.index) in learned]:
        raise ValueError(f"{both[0]} is in both the train and the val split; unlist it from one")
    own = train.dataset.classes.names
    check_limit(names := own if (has_background := is_background(own[0])) else ["background", *own])
    return Splits(_renumbered(train, names), _renumbered(val, names), has_background)


def domain_of(sample: Sample) -> str:
    """The folder that its image is in, such as a city of Cityscapes."""
    return sample.image.parent.name


def _folded(survey: Survey, fold: int, folds: int) -> tuple[Survey, Survey]:
    """Copies of an image stay on one side."""
    images = list(dict.fromkeys(reading.image_digest for reading in survey.readings.values()))
    if len(images) < folds:
        raise about(ValueError(f"{len(images)} images cannot make {folds} folds"), "fold")
    held, pairs = set(images[fold - 1 :: folds]), survey.readings.items()
    train, val = (
        _with(survey, {s: own for s, own in pairs if (own.image_digest in held) == scored})
        for scored in (False, True)
    )
    return train, val


def _renumbered(survey: Survey, names: Sequence[str]) -> Survey:
    classes, known = survey.dataset.classes, ids_by_key(names)
    if classes.names == names:
        return survey
    known |= {name_key(classes.names[0]): BACKGROUND} if is_background(classes.names[0]) else {}
    table = np.full(VOID + 1, VOID, np.uint8)
    for label, name in enumerate(classes.names):
        if name_key(name) not in known and survey.pixels(label):
            raise ValueError(
                f"the train and val splits list different classes: only {classes.source} has "
                f"{name!r}"
            )
        table[label] = known.get(name_key(name), VOID)

    readings = {
        replace(sample, labels=partial(_looked_up, table, sample)): replace(
            own, pixels={int(table[c]): n for c, n in own.pixels.items()}
        )
        for sample, own in survey.readings.items()
    }
    return _with(survey, readings, Listing(classes.source, ClassTable.of(names)))


def _looked_up(table: Labels, sample: Sample, height: int, width: int) -> Drawn:
    return Drawn(sample.labels(height, width).classes.map(table.take))


def _with(
    survey: Survey, readings: dict[Sample, Reading], classes: Listing | None = None
) -> Survey:
    own = survey.dataset
    return Survey(replace(own, classes=classes or own.classes, samples=list(readings)), readings)
