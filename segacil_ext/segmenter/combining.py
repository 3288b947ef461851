"""Joins models that have learned apart, and takes a step out of one. Both are exact in int8."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import combinations
from typing import Any

from segacil_ext.encoders.base import Encoder
from segacil_ext.errors import about
from segacil_ext.files.atomic import StrPath
from segacil_ext.files.container import Contents, Format, raw_bytes
from segacil_ext.head.analytic import exact
from segacil_ext.head.change import Change
from segacil_ext.labels.classes import ids_by_key, name_key
from segacil_ext.learning.history import StepRecord
from segacil_ext.segmenter.model import Segmenter

STEP = Format("step")


def merge(models: Mapping[str, Segmenter], base: Segmenter | None = None) -> Segmenter:
    """Makes the first of the models, given by name, into all of them, and returns it.

    `base` is the model that they all grew from. Its steps are counted once.
    """
    (first, result), *others = models.items()
    identity = _identity(result)
    for name, model in [*others, *([("the base", base)] if base else [])]:
        for what, own in _identity(model).items():
            if identity[what] != own:
                raise ValueError(f"{first} and {name} differ in {what}, so their sums do not add")
    shared = _steps(base) if base else {}
    own_steps = {name: _own_steps(name, model, shared) for name, model in models.items()}
    for (a, steps), (b, others_steps) in combinations(own_steps.items(), 2):
        _refuse_overlap(f"{a} and {b}", steps, others_steps, based=base is not None)

    changes = [_learned_by(model, result) for _, model in others]
    changes += [-_learned_by(base, result)] * len(others) if base else []
    total = sum(changes[1:], changes[0])
    exact(result.head).apply_change(total, "the base holds rows that the models lack")
    for name, model in others:
        theirs = _steps(model)
        result.history.steps = [
            *(_reconciled(s, theirs[s.id]) if s.id in shared else s for s in result.history.steps),
            *own_steps[name],
        ]
        result.revisit &= model.revisit
    result.history.seal(result.head)
    return result


def save_step(model: Segmenter, before: Change, path: StrPath) -> None:
    """Writes what the model's last step has changed since its head had learned `before`."""
    change = exact(model.head).learned() + -before
    STEP.save(path, Contents(change.to_tensors(), {"id": model.history.steps[-1].id}))


def subtract(model: Segmenter, path: StrPath) -> StepRecord:
    """Takes out the step that `save_step` wrote to `path`."""
    head = exact(model.head)
    model.checked_settings()
    history, names = model.history, model.class_names
    with STEP.open(path) as contents:
        step_id, change = contents.settings["id"], Change.from_tensors(contents.tensors)
    step = next((step for step in history.steps if step.id == step_id), None)
    if step is None:
        raise ValueError(
            f"the model does not hold the step in {path}: it never did, or it was taken out"
        )
    if any(owner == step.id for owner, _ in history.removed()):
        raise ValueError(
            f"a later step has relabelled, replaced or forgotten images of {path}; take that one "
            "out first, or forget the images instead"
        )
    found = step.ids(ids_by_key(names))
    ids = [label for label in found if label is not None]
    if len(ids) < len(found):
        lost = step.class_names[found.index(None)]
        raise ValueError(f"the step has the class {lost!r}, which the model no longer names")

    refusal = "cannot subtract: the step holds rows that this model no longer has"
    head.apply_change(-change.renumbered(ids), refusal)
    history.steps.remove(step)
    history.seal(head)
    # Ids stay as they are, so only the names at the end can go.
    needed = {name_key(name) for other in history.steps for name in other.class_names if name}
    while len(names) > max(1, len(head.counts)) and name_key(names[-1]) not in needed:
        names.pop()
    model.checked_classes()
    return step


def _identity(model: Segmenter) -> dict[str, Any]:
    """The encoder's precision is no part of it: the features are near enough to share a head."""
    head, encoder = exact(model.head), model.encoder
    model.checked_settings()
    colours = (encoder.spec.mean, encoder.spec.std) if isinstance(encoder, Encoder) else None
    return {
        "features": model.features,
        "encoder": model.checked_fingerprint(),
        "scale": model.scale,
        "channels": (model.intake.channels, model.intake.extras),
        "range": set(model.intake.ranges) - {(0, 1), (0, 65535)} and model.intake.ranges,
        "preprocessing": (asdict(model.preprocessing), colours),
        "projection (width)": head.width,
        "projection (precision)": head.precision,
        "projection (constant)": head.constant,
        "projection (seed)": zlib.crc32(raw_bytes(head.tensors()["projection"])),
    }


def _steps(model: Segmenter) -> dict[str, StepRecord]:
    if not model.history.accounts_for(model.head):
        raise ValueError(
            "a model's head has learned rows outside its steps, which might be counted twice; "
            "merge the heads themselves"
        )
    return {step.id: step for step in model.history.steps}


def _own_steps(name: str, model: Segmenter, shared: Mapping[str, StepRecord]) -> list[StepRecord]:
    def classes(step: StepRecord) -> list[str | None]:
        return [name and name_key(name) for name in step.class_names[1:]]

    steps = _steps(model)
    if not shared.keys() <= steps.keys():
        raise ValueError(f"{name} did not grow from the base: it lacks some of the base's steps")
    if any(classes(step) != classes(steps[step.id]) for step in shared.values()):
        raise ValueError(
            f"a class of the base has been renamed or joined in {name}, or in the base alone; "
            "make the same change in the base and in every model"
        )
    return [step for step in steps.values() if step.id not in shared]


def _refuse_overlap(
    both: str, first: Sequence[StepRecord], second: Sequence[StepRecord], *, based: bool
) -> None:
    if shared := {step.id for step in first} & {step.id for step in second}:
        steps = f"{len(shared)} step{'s' * (len(shared) > 1)}{' beyond the base' * based}"
        message = (
            f"{both} share {steps}, which would be counted twice; "
            "give the last model that both grew from as the base"
        )
        raise about(ValueError(message), "base")
    sides = first, second
    data = [{step.notes.get("data_sha256") for step in steps} - {None} for steps in sides]
    images = [{e.key for s in steps if s.revisit for e in s.entries if e} for steps in sides]
    if data[0] & data[1] or images[0] & images[1]:
        raise ValueError(f"{both} have each learned the same images, which would be counted twice")
    if set.intersection(*({place for step in steps for place in step.removed} for steps in sides)):
        raise ValueError(
            f"{both} have each changed or forgotten the same image of the base, which would be "
            "taken out twice; do that in only one of them"
        )


def _learned_by(other: Segmenter, model: Segmenter) -> Change:
    """In the ids of `model`, which gets any class that it lacks."""
    classes, ids = model.checked_classes().matched(
        other.class_names, dict(enumerate(other.colours))
    )
    model.set_classes(classes)
    return exact(other.head).learned().renumbered(ids)


def _reconciled(mine: StepRecord, theirs: StepRecord) -> StepRecord:
    """A shared step, without what either model has forgotten."""
    entries = [b and a for a, b in zip(mine.entries, theirs.entries, strict=True)]
    keeping = "overtaken" if theirs.keeping == "overtaken" else mine.keeping
    return replace(mine, entries=entries, keeping=keeping)
