"""How a model's masks were read, so that the same flags need not be given again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

from segacil_ext.labels.classes import name_key
from segacil_ext.labels.dataset import Dataset
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.layouts import open_dataset
from segacil_ext.settings import MaskSettings


class Habit(NamedTuple):
    settings: dict[str, Any]  # of `MaskSettings`
    meanings: list[str]  # what they made of the folder's list

    @classmethod
    def of(cls, settings: MaskSettings, dataset: Dataset) -> Self:
        listed = dataset.classes
        lines = [f"{line.value} {name_key(line.name)}" for line in listed.lines]
        return cls(asdict(settings), lines or sorted(map(name_key, listed.names)))


def recalled(
    path: Path, split: str, habits: Sequence[Habit], *, objects: bool
) -> MaskSettings | None:
    """The latest settings under which this folder's values mean what the earlier ones did.

    A threshold is for masks that cannot be read without one. It would spoil those that can.
    """

    def reading(settings: MaskSettings) -> Habit | None:
        with suppress(OSError, ValueError):
            dataset = open_dataset(path, split, findings := Findings(), settings)
            return None if findings.problems else Habit.of(settings, dataset)
        return None

    for habit in reversed(habits):
        settings = MaskSettings(**habit.settings | {"objects": objects})
        is_idle = settings.threshold and reading(MaskSettings(objects=objects))
        if not is_idle and (own := reading(settings)) and own.meanings == habit.meanings:
            return settings
    return None
