"""Scores a model on a folder."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from segacil_ext.errors import warn
from segacil_ext.labels.classes import BACKGROUND, VOID, check_limit
from segacil_ext.labels.dataset import Sample
from segacil_ext.labels.folder import Folder
from segacil_ext.labels.marks import kept
from segacil_ext.labels.matching import Former, match_folder
from segacil_ext.labels.table import ClassTable
from segacil_ext.raster.given import as_raster
from segacil_ext.raster.intake import Intake
from segacil_ext.raster.plane import Plane
from segacil_ext.raster.raster import Raster
from segacil_ext.scoring.metrics import Confusion
from segacil_ext.scoring.scorer import Scorer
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
    confusion = Confusion(len(names), VOID)
    each: dict[str, Tensor] = defaultdict(lambda: torch.zeros(2, len(scored), dtype=torch.float64))
    for scorer, samples, within in rounds:
        pairs = folder.progress.read(
            partial(_read, scorer.recipe.intake, within), samples, "Evaluating"
        )
        for raster, mask, windows in scorer.windows(pairs, Piece.best_classes):
            own = Confusion(len(names), VOID)
            for window, predicted in windows:
                if (labels := mask.read(window)).min() < VOID:
                    own.add(torch.from_numpy(truth[labels]), seen_as[predicted.cpu().int()])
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
        "on_strokes": 2 * survey.pixels(VOID) > sum(map(survey.pixels, range(VOID + 1))),
        "confusion": {"classes": list(names), "pixels": confusion.matrix.tolist()},
        "worst_images": [{"image": path, "miou": miou} for miou, path in sorted(by_image)[:_WORST]],
        "images": len(dataset.samples),
        "ignored_classes": unknown,
    }


def _read(
    intake: Intake, within: Callable[[Sample], Plane] | None, sample: Sample
) -> tuple[Raster, Plane]:
    """What is not scored need not be predicted."""
    picture, (mask, _) = sample.opened()
    if within:
        mask = kept(
            mask.map(lambda own, counts: np.where(counts, own, np.uint8(VOID)), within(sample))
        )
    raster = as_raster(picture, intake)
    raster.name, raster.valid = sample.name, mask.map(lambda own: own != VOID)
    return raster, mask
