"""Scores a model on a folder."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from segacil_ext.errors import warn
from segacil_ext.labels.classes import BACKGROUND, VOID, check_limit
from segacil_ext.labels.dataset import Drawn, Sample
from segacil_ext.labels.folder import Folder
from segacil_ext.labels.marks import Marks
from segacil_ext.labels.matching import Former, match_folder
from segacil_ext.labels.table import ClassTable
from segacil_ext.objects.finding import Counting, find
from segacil_ext.objects.matching import Matches
from segacil_ext.objects.splitting import Objects
from segacil_ext.objects.targets import shapes_of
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
    samples: Sequence[Sample]
    within: Callable[[Sample], Plane] | None = None  # a sample's pixels that count


def evaluate(
    rounds: Iterable[Round],
    classes: ClassTable,
    former: Former,
    later: Collection[str],
    folder: Folder,
) -> dict[str, Any]:
    """Classes are matched by name. What the folder does not list, it has called background.

    The `later` classes are those that came after the model's first step.
    """
    check_limit(classes)
    survey = folder.survey()
    dataset, names = survey.dataset, classes.names
    match = match_folder(classes, former, survey)
    ids = [label if label < len(names) else VOID for label in match.ids]
    for note in match.notes:
        folder.progress.note(note)
    unknown = [
        n for c, n in enumerate(dataset.classes.names) if ids[c] == VOID and survey.pixels(c)
    ]
    if set(ids) <= {BACKGROUND, VOID}:
        raise ValueError(f"the model has none of the classes of {dataset.classes.source}")
    if unknown:
        listed = ", ".join(map(repr, unknown))
        warn(f"the model has not learned {listed}, so those pixels are ignored")

    truth = np.array([*ids, *[VOID] * (VOID + 1 - len(ids))], np.uint8)
    scored = sorted(set(ids) - {VOID})
    seen_as = torch.tensor([c if c in scored else BACKGROUND for c in range(VOID + 1)]).byte()
    on_strokes = 2 * survey.pixels(VOID) > sum(map(survey.pixels, range(VOID + 1)))
    confusion = Confusion(len(names), VOID)
    each: dict[str, Tensor] = defaultdict(lambda: torch.zeros(2, len(scored), dtype=torch.float64))
    matches, has_objects = Matches(), False
    for scorer, samples, within in rounds:
        may_count = not (within or on_strokes)
        counts = may_count and bool(scorer.lore or folder.masks.objects or survey.has_objects)
        read = partial(_read, scorer.recipe.intake, within, counts)
        pairs, has_objects = (
            folder.progress.read(read, samples, "Evaluating"),
            has_objects or counts,
        )
        decide = partial(_as_the_folder_sees_it, scorer, seen_as, counts)
        for raster, (mask, objects), windows in scorer.windows(pairs, decide):
            own, known = Confusion(len(names), VOID), mask.map(truth.take)
            scored_windows = map(partial(_add, own, known), windows)
            if objects:
                how = scorer.counting(names)
                found = find(*gathered(raster.size, scored_windows), how)
                matches.add(
                    _true_objects(known, objects, how), found, known.map(lambda own: own != VOID)
                )
            deque(scored_windows, maxlen=0)
            confusion.matrix += own.matrix
            each[raster.name] += torch.stack(own.overlaps())[:, scored]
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
        "on_strokes": on_strokes,
        "objects": matches.report(names) if has_objects else None,
        "confusion": {"classes": list(names), "pixels": confusion.matrix.tolist()},
        "worst_images": [{"image": path, "miou": miou} for miou, path in sorted(by_image)[:_WORST]],
        "images": len(dataset.samples),
        "ignored_classes": unknown,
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
    intake: Intake, within: Callable[[Sample], Plane] | None, counts: bool, sample: Sample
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
