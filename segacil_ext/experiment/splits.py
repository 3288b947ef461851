"""A run's training and validation images."""

import hashlib
from pathlib import Path

from segacil_ext.data.folder import open_checked
from segacil_ext.data.layouts import voc
from segacil_ext.data.survey import Survey
from segacil_ext.errors import about
from segacil_ext.progress import Progress
from segacil_ext.team import Team


def open_splits(
    path: Path, progress: Progress, team: Team, *, download: bool
) -> tuple[Survey, Survey]:
    if download and team.leads:
        voc.download(path)
    team.share(None)
    try:
        train = open_checked(path, "train", progress, team)
    except FileNotFoundError as error:
        if download or (path.exists() and any(path.glob("*/"))):
            raise
        raise about(FileNotFoundError(f"{error}; VOC can be downloaded"), "download") from error
    if train.dataset.split is None:
        raise ValueError(f"a run needs a train and a val split, and {path} has none")
    val = open_checked(path, "val", progress, team)
    if train.dataset.classes.names != val.dataset.classes.names:
        raise ValueError(f"the train and val splits of {path} list different classes")
    learned = {sample.image for sample in train.readings}
    if both := [sample.image for sample in val.readings if sample.image in learned]:
        raise ValueError(f"{both[0]} is in both the train and the val split; unlist it from one")
    return train, val


def splits_digest(train: Survey, val: Survey) -> str:
    """With the images' order, on which base training depends."""
    digest = hashlib.sha256(repr((train.dataset.classes.names, len(train.readings))).encode())
    for survey in (train, val):
        digest.update(b"".join(reading.digest for reading in survey.readings.values()))
    return digest.hexdigest()
