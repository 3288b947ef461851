"""Scores a model on a folder."""

import warnings
from typing import TYPE_CHECKING, Any

import torch

from segacil_ext.data.classes import BACKGROUND, VOID, check_limit, ids_by_key, name_key
from segacil_ext.data.dataset import Sample
from segacil_ext.data.folder import Folder
from segacil_ext.segmenter.metrics import Confusion

if TYPE_CHECKING:
    from segacil_ext.segmenter.model import Segmenter

_WORST = 5  # images


def evaluate(model: "Segmenter", folder: Folder) -> dict[str, Any]:
    """Classes are matched by name. What the folder does not list, it has called background."""
    check_limit(model.class_names)
    survey = folder.survey()
    dataset, names = survey.dataset, model.class_names
    known = ids_by_key(names)
    ids = [known.get(name_key(name), VOID) for name in dataset.classes.names]
    if model.classes.is_first(dataset.classes.names[0]):
        ids[0] = BACKGROUND
    unknown = [
        n for c, n in enumerate(dataset.classes.names) if ids[c] == VOID and survey.pixels(c)
    ]
    if set(ids) <= {BACKGROUND, VOID}:
        raise ValueError(f"the model has none of the classes of {dataset.classes.source}")
    if unknown:
        listed = ", ".join(map(repr, unknown))
        warnings.warn(
            f"the model has not learned {listed}, so those pixels are ignored", stacklevel=1
        )

    truth = torch.tensor([*ids, *[VOID] * (VOID + 1 - len(ids))], dtype=torch.uint8)
    scored = sorted(set(ids) - {VOID})
    seen_as = torch.tensor([c if c in scored else BACKGROUND for c in range(len(names))]).byte()
    confusion, by_image = Confusion(len(names), VOID), []
    pairs = folder.progress.read(
        Sample.read, [s.through(model.intake) for s in dataset.samples], "Evaluating"
    )
    for ((_, mask), predicted), sample in zip(
        model.predict_each(pairs), dataset.samples, strict=True
    ):
        own = Confusion(len(names), VOID)
        own.add(truth[mask.int()], seen_as[predicted.mask.int()])
        confusion.matrix += own.matrix
        if (miou := own.mean_iou(scored)) is not None:
            by_image.append((miou, sample.name))

    later = {name for step in model.history.steps[1:] for name in step.added}
    groups = {
        "old": [label for label in scored if names[label] not in later],
        "new": [label for label in scored if names[label] in later],
        "all": scored,
    }
    return {
        "miou": {name: confusion.mean_iou(classes) for name, classes in groups.items()},
        **{
            measure.__name__: dict(zip(names, measure(), strict=True))
            for measure in (confusion.iou, confusion.dice, confusion.precision, confusion.recall)
        },
        "confusion": {"classes": list(names), "pixels": confusion.matrix.tolist()},
        "worst_images": [{"image": path, "miou": miou} for miou, path in sorted(by_image)[:_WORST]],
        "images": len(dataset.samples),
        "ignored_classes": unknown,
    }
