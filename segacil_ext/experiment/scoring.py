"""A step's scores, from the validation images."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from segacil_ext.experiment.protocol import ProtocolStep
from segacil_ext.experiment.results import Json
from segacil_ext.experiment.splits import Splits
from segacil_ext.labels.classes import BACKGROUND, VOID
from segacil_ext.scoring.metrics import Confusion
from segacil_ext.settings import RunSettings
from segacil_ext.team import Team

_RESAMPLINGS = 500

UNSCORED: Json = {"miou": dict.fromkeys(("old", "new", "all")), "miou_error": None, "iou": {}}


def score_step(
    pairs: Iterable[tuple[Tensor, Tensor]],
    step: ProtocolStep,
    first: ProtocolStep,
    splits: Splits,
    settings: RunSettings,
    team: Team,
) -> Json:
    """From this worker's true and predicted masks."""
    names, has_background = splits.names, splits.has_background
    total, overlaps = Confusion(len(names), VOID), []
    conventions = {"score_background": settings.score_background}
    for truth, predicted in pairs:
        own = Confusion(len(names), VOID)
        own.add(step.evaluation_mask(truth, settings.future_classes, **conventions), predicted)
        total.matrix += own.matrix
        overlaps.append(torch.stack(own.overlaps()).tolist())
    total.matrix = team.add_up(total.matrix)
    # A background that the data lacks is scored only while it stands for future classes.
    counts = settings.score_background and (has_background or total.matrix[BACKGROUND].any())
    scored = [label for label in step.seen if counts or label != BACKGROUND]
    old = [label for label in scored if label in first.seen]
    groups = {"old": old, "new": scored[len(old) :], "all": scored}
    every = np.array(sorted(one for part in team.share(overlaps) for one in part))
    iou = total.iou()
    return {
        "miou": {name: total.mean_iou(classes) for name, classes in groups.items()},
        "miou_error": _standard_error(every[:, :, scored]),
        "iou": {names[label]: iou[label] for label in scored},
    }


def _standard_error(overlaps: np.ndarray) -> float | None:
    """Of the mIoU, by the bootstrap over (images, hits and unions, classes)."""
    images, random, means = len(overlaps), np.random.RandomState(0), []
    for _ in range(_RESAMPLINGS * (images > 1)):
        draws = np.bincount(random.randint(images, size=images), minlength=images)
        hits, unions = np.tensordot(draws, overlaps, 1)
        if unions.any():
            means.append(100 * np.mean(hits[unions > 0] / unions[unions > 0]))
    return float(np.std(means, ddof=1)) if means[1:] else None
