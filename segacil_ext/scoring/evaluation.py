"""Scores a model on labelled images."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from segacil_ext.errors import warn
from segacil_ext.labels.classes import BACKGROUND, VOID
from segacil_ext.labels.dataset import Drawn, Labelled
from segacil_ext.labels.folder import Folder
from segacil_ext.labels.marks import Marks
from segacil_ext.labels.matching import Former, match_folder
from segacil_ext.labels.table import ClassTable
from segacil_ext.objects.finding import Counting, find
from segacil_ext.objects.matching import Matches
from segacil_ext.objects.splitting import Objects
from segacil_ext.objects.targets import shapes_of
from segacil_ext.progress import Progress
from segacil_ext.raster.given import as_raster
from segacil_ext.raster.intake import Intake
from segacil_ext.raster.packed import kept
from segacil_ext.raster.plane import Plane
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import Window
from segacil_ext.scoring.layers import gathered
from segacil_ext.scoring.metrics import Confusion
from segacil_ext.scoring.scorer import Prediction, Scorer
from segacil_ext.scoring.upsampling import Piece

_WORST = 5  # images


class Round(NamedTuple):
    """Some of a folder's pixels, and who scores them."""

    scorer: Scorer
    samples: Sequence[Labelled]
    within: Callable[[Labelled], Plane] | None = None  # a sample's pixels that count


class Paper(NamedTuple):
    """How the masks are to be read."""

    ids: Sequence[int]  # the model's, for their values
    progress: Progress = Progress()
    unknown: Sequence[str] = ()  # their classes that the model lacks
    on_strokes: bool | None = None  # None until all have been seen
    has_objects: bool = False

    @classmethod
    def of(cls, folder: Folder, classes: ClassTable, former: Former) -> Self:
        """Classes are matched by name. What the folder does not list, it has called background."""
        survey = folder.survey()
        listed, match = survey.dataset.classes, match_folder(classes, former, survey)
        ids = [label if label < len(classes) else VOID for label in match.ids]
        for note in match.notes:
            folder.progress.note(note)
        unknown = [n for c, n in enumerate(listed.names) if ids[c] == VOID and survey.pixels(c)]
        if set(ids) <= {BACKGROUND, VOID}:
            raise ValueError(f"the model has none of the classes of {listed.source}")
        if unknown:
            quoted = ", ".join(map(repr, unknown))
            warn(f"the model has not learned {quoted}, so those pixels are ignored")
        on_strokes = 2 * survey.pixels(VOID) > sum(map(survey.pixels, range(VOID + 1)))
        has_objects = folder.masks.objects or survey.has_objects
        return cls(ids, folder.progress, unknown, on_strokes, has_objects)


def evaluate(
    rounds: Iterable[Round], names: Sequence[str], later: Collection[str], paper: Paper
) -> dict[str, Any]:
    """The `later` classes are those that came after the model's first step."""
    ids, areas = paper.ids, {}
    truth = np.array([*ids, *[VOID] * (VOID + 1 - len(ids))], np.uint8)
    scored = sorted(set(ids) - {VOID})
    seen_as = torch.tensor([c if c in scored else BACKGROUND for c in range(VOID + 1)]).byte()
    confusion = Confusion(len(names), VOID)
    each: dict[str, Tensor] = defaultdict(lambda: torch.zeros(2, len(scored), dtype=torch.float64))
    matches, has_objects = Matches(), False
    for scorer, samples, within in rounds:
        may_count = not (within or paper.on_strokes)
        counts = may_count and bool(scorer.lore or paper.has_objects)
        read = partial(_read, scorer.recipe.intake, within, counts)
        pairs = paper.progress.read(read, samples, "Evaluating")
        decide = partial(_as_the_folder_sees_it, scorer, seen_as, counts)
        for raster, (mask, objects), windows in scorer.windows(pairs, decide):
            own, known = Confusion(len(names), VOID), mask.map(truth.take)
            scored_windows = map(partial(_add, own, known), windows)
            if objects:
                how, has_objects = scorer.counting(names), True
                found = find(*gathered(raster.size, scored_windows), how)
                matches.add(
                    _true_objects(known, objects, how), found, known.map(lambda own: own != VOID)
                )
            deque(scored_windows, maxlen=0)
            confusion.matrix += own.matrix
            areas[raster.name] = math.prod(raster.size)
            each[raster.name] += torch.stack(own.overlaps())[:, scored]
    if not areas:
        raise ValueError("there is no image to score")
    by_image = [
        (100 * float((hits / unions)[unions > 0].mean()), name)
        for name, (hits, unions) in each.items()
        if unions.any()
    ]

    groups = {
        "old": [label for label in scored if names[label] not in later],
        "new": [label for label in scored if names[label] in later],
        "all": scored,
    }
    return {
        "miou": {name: confusion.mean_iou(group) for name, group in groups.items()},
        **{
            measure.__name__: dict(zip(names, measure(), strict=True))
            for measure in (confusion.iou, confusion.dice, confusion.precision, confusion.recall)
        },
        "accuracy": confusion.accuracy(),
        "kappa": confusion.kappa(),
        "on_strokes": 2 * int(confusion.matrix.sum()) < sum(areas.values())
        if paper.on_strokes is None
        else paper.on_strokes,
        "objects": matches.report(names) if has_objects else None,
        "confusion": {"classes": list(names), "pixels": confusion.matrix.tolist()},
        "worst_images": [{"image": path, "miou": miou} for miou, path in sorted(by_image)[:_WORST]],
        "images": len(areas),
        "ignored_classes": list(paper.unknown),
    }


def _as_the_folder_sees_it(
    scorer: Scorer, seen_as: Tensor, counts: bool, piece: Piece
) -> Prediction:
    made = scorer.predict(piece, confidence=counts)
    return made._replace(mask=seen_as[made.mask.cpu().int()])


def _add(
    confusion: Confusion, truth: Plane, made: tuple[Window, Prediction]
) -> tuple[Window, Prediction]:
    if (labels := truth.read(made[0])).min() < VOID:
        confusion.add(torch.tensor(labels), made[1].mask)
    return made


def _read(
    intake: Intake, within: Callable[[Labelled], Plane] | None, counts: bool, sample: Labelled
) -> tuple[Raster, Drawn]:
    """It has objects if it `counts` them."""
    picture, (mask, objects) = sample.opened()
    if within:
        mask = kept(mask.map(lambda own, fold: np.where(fold, own, np.uint8(VOID)), within(sample)))
    raster = as_raster(picture, intake)
    raster.name = sample.name
    if counts:
        return raster, Drawn(mask, Marks.of_bytes(mask).with_objects(objects).objects)
    raster.valid = mask.map(lambda own: own != VOID)  # what is not scored need not be predicted
    return raster, Drawn(mask)


def _true_objects(mask: Plane, numbers: Plane, how: Counting) -> Objects:
    """Those of the model's classes."""
    labels = shapes_of(numbers, mask.map(lambda own: own.astype(np.int16))).labels
    counts = np.append(how.is_object, [False] * (VOID + 1 - len(how.is_object)))[labels]
    counts[0] = False
    return Objects(numbers.map(lambda own: own * counts[own]), labels + 1)
