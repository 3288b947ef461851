"""Joins models that have learned apart, and takes a step out of one. Both are exact in int8."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence, Sized
from dataclasses import asdict, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from segacil_ext.encoders.base import Encoder
from segacil_ext.errors import about, warn
from segacil_ext.files.atomic import StrPath
from segacil_ext.files.container import Contents, Format, raw_bytes
from segacil_ext.head.analytic import exact
from segacil_ext.head.change import Change
from segacil_ext.labels.classes import ids_by_key, name_key
from segacil_ext.labels.matching import followed
from segacil_ext.learning import backfill
from segacil_ext.learning.history import Backfill, StepRecord
from segacil_ext.learning.object_sums import ObjectSums
from segacil_ext.learning.stacks import are_one_stack
from segacil_ext.segmenter.model import Segmenter
from segacil_ext.settings import CHOSEN, describe_scales

STEP = Format("step")


def merge(
    models: Mapping[str, Segmenter], base: Segmenter | None = None, images: Sequence[Path] = ()
) -> Segmenter:
    """Makes the first of the models, given by name, into all of them, and returns it.

    `base` is the model that they all grew from. Its steps are counted once. So are images that
    several have learned, which must be among `images`.
    """
    (first, result), *others = models.items()
    identity, intake = _identity(result), result.intake
    for name, model in [*others, *([("the base", base)] if base else [])]:
        for what, own in _identity(model).items():
            if identity[what] != own:
                raise _unlike(f"{first} and {name}", what, identity[what], own)
        intake = intake.joined(model.intake, f"{first} and {name}")
    shared = _steps(base) if base else {}
    own_steps = {name: _own_steps(name, model, shared) for name, model in models.items()}
    for (a, steps), (b, others_steps) in combinations(own_steps.items(), 2):
        _refuse_overlap(f"{a} and {b}", steps, others_steps, based=base is not None)
    twice = _shared_images(list(models.values()), shared)
    if not images:
        _refuse_shared({key for key, _ in twice})

    with result.changing():
        result.intake = intake
        changes = [_learned_by(model, result, 1) for _, model in others]
        changes += [_learned_by(base, result, -1) for _ in others] if base else []
        total = sum(changes[1:], changes[0])
        exact(result.head).apply_change(total, "the base holds rows that the models lack")
        for _, model in others:
            _join_histories(result, model, shared.keys())
            result.habits = [
                *(own for own in model.habits if own not in result.habits),
                *result.habits,
            ]
            result.revisit = result.revisit if result.revisit == model.revisit else None
        result.history.seal(result.head)
    if twice:
        result.unite(images)
        counting = {(step.id, entry.sealed) for step, entry in result.history.counting()}
        _refuse_shared({key for key, both in twice if both <= counting})
    return result


def save_step(
    model: Segmenter, before: Change, path: StrPath, objects: ObjectSums | None = None
) -> None:
    """Writes what the model's last step has changed since its head had learned `before`, and
    it had those `objects`."""
    change = exact(model.head).learned() + -before
    own = model.object_sums + -objects if model.object_sums and objects else model.object_sums
    STEP.save(
        path,
        Contents(
            change.to_tensors() | (own.named() if own else {}), {"id": model.history.steps[-1].id}
        ),
    )


def subtract(model: Segmenter, path: StrPath) -> StepRecord:
    """Takes out the step that `save_step` wrote to `path`."""
    head = exact(model.head)
    model.checked_settings()
    history, names = model.history, model.class_names
    with STEP.open(path) as contents:
        step_id, change = contents.settings["id"], Change.from_tensors(contents.tensors)
        objects = ObjectSums.among(contents.tensors)
    step = next((step for step in history.steps if step.id == step_id), None)
    if step is None:
        raise ValueError(
            f"the model does not hold the step in {path}: it never did, or it was taken out"
        )
    if step.is_final:
        raise ValueError(f"{path} has emptied a class, whose pseudo-labels cannot be brought back")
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
    with model.changing():
        head.apply_change(-change.renumbered(ids), refusal)
        if objects and model.object_sums:
            model.object_sums += -objects.renumbered(ids)
        history = model.history
        history.steps = [
            _without(other, step, change) for other in history.steps if other is not step
        ]
        history.seal(head)
    names = model.class_names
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
    colours = None
    if isinstance(encoder, Encoder):
        order = encoder.spec.architecture.get("order")
        colours = (encoder.spec.mean, encoder.spec.std, *[order] * bool(order))
    return {
        "features": model.features,
        "encoder": model.checked_fingerprint(),
        "scale": describe_scales(model.scale, model.zooms),
        "emphasis": model.checked_settings().kind_of_row,
        "min_pixels": model.preprocessing.min_pixels,
        "channels": (model.intake.channels, model.intake.extras),
        "preprocessing": (asdict(model.preprocessing), colours),
        "projection (width)": head.width,
        "projection (precision)": head.precision,
        "projection (constant)": head.constant,
        "projection (seed)": zlib.crc32(raw_bytes(head.tensors()["projection"])),
    }


def _unlike(both: str, what: str, first: object, second: object) -> ValueError:
    if what not in CHOSEN:
        return ValueError(f"{both} differ in {what}, so their sums do not add")
    message = (
        f"{both} differ in {what}, {first or 'none'} and {second or 'none'}, so their sums do not "
        "add; give both the same in their first step"
    )
    return about(ValueError(message), what)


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
    pairs = ((a, b) for a in first for b in second if not (a.entries and b.entries))
    if any(a.notes.get("data_sha256", 1) == b.notes.get("data_sha256", 2) for a, b in pairs):
        raise ValueError(f"{both} have each learned the same images, which would be counted twice")
    if set.intersection(*({place for step in steps for place in step.removed} for steps in sides)):
        raise ValueError(
            f"{both} have each changed or forgotten the same image of the base, which would be "
            "taken out twice; do that in only one of them"
        )


def _refuse_shared(images: Sized) -> None:
    if images:
        message = (
            f"the models have each learned the same images, {len(images)} in all, which would be "
            "counted twice; give those images, or have one of the models forget them"
        )
        raise about(ValueError(message), "images")


def _learned_by(other: Segmenter, model: Segmenter, sign: int) -> Change:
    """In the ids of `model`, which gets any class that it lacks, and the other's objects."""
    classes, ids = model.checked_classes().matched(
        _names_in(model, other), dict(enumerate(other.colours)), dict(enumerate(other.codes))
    )
    model.set_classes(classes)
    if objects := other.object_sums and other.object_sums.renumbered(ids):
        own = model.object_sums or ObjectSums.none(exact(model.head))
        model.object_sums = own + (objects if sign > 0 else -objects)
    change = exact(other.head).learned().renumbered(ids)
    return change if sign > 0 else -change


def _names_in(model: Segmenter, other: Segmenter) -> list[str]:
    """The other's classes as the model calls them, where either has renamed one."""
    table = model.checked_classes()
    earlier = {
        name_key(heir.name): heir._replace(name=table.names[label])
        for key, heir in other.history.former.items()
        if not heir.by_joining and (label := table.find(key)) is not None
    }
    return followed(other.class_names, table, earlier | model.history.former)


def _join_histories(model: Segmenter, other: Segmenter, shared: Collection[str]) -> None:
    history, theirs = model.history, other.history.copy()
    theirs.follow(
        {a: b for a, b in zip(other.class_names, _names_in(model, other), strict=True) if a != b}
    )
    mine = [step for step in history.steps if step.id not in shared]
    own = [step for step in theirs.steps if step.id not in shared]
    mine, own = _unspoilt(mine, own, ()), _unspoilt(own, mine, _backfilled(mine))
    common = {step.id: step for step in theirs.steps}
    history.steps = [
        *(_reconciled(s, common[s.id]) for s in history.steps if s.id in shared),
        *mine,
        *own,
    ]
    history.former = theirs.former | history.former


def _backfilled(steps: Sequence[StepRecord]) -> set[tuple[str | None, str]]:
    """Each class's name, with each step in whose rows it has soft labels."""
    return {
        (s.class_names[b.label], earlier) for s in steps for b in s.backfills for earlier in b.steps
    }


def _unspoilt(
    steps: Sequence[StepRecord],
    others: Sequence[StepRecord],
    done: Collection[tuple[str | None, str]],
) -> list[StepRecord]:
    """Without the backfills of rows that the other branch has changed, or has `done` itself."""
    changed = {owner for step in others for owner, _ in step.removed}

    def is_sound(step: StepRecord, one: Backfill) -> bool:
        name = step.class_names[one.label]
        if spoilt := changed.intersection(one.steps):
            warn(f"a model has changed images of the base, so they lose their soft {name!r}")
        return not spoilt and not any((name, earlier) in done for earlier in one.steps)

    return [replace(s, backfills=[one for one in s.backfills if is_sound(s, one)]) for s in steps]


def _shared_images(
    models: Sequence[Segmenter], shared: Collection[str]
) -> list[tuple[str, set[tuple[str, bytes]]]]:
    """The key of each image that two of them have learned apart, with its two entries."""
    found = []
    for pair in combinations(models, 2):
        groups = [model.history.groups() for model in pair]
        sides = [[(s.id, e) for s, e in m.history.counting() if s.id not in shared] for m in pair]
        by_key = defaultdict(list)
        for step_id, entry in sides[0]:
            by_key[entry.key, entry.copy or 1].append((step_id, entry))
        for step_id, entry in sides[1]:
            for other_id, other in by_key[entry.key, entry.copy or 1]:
                keys = groups[0][other.stack or other_id], groups[1][entry.stack or step_id]
                if not (entry.stack and other.stack) or are_one_stack(*keys, is_step=False):
                    found.append((entry.key, {(step_id, entry.sealed), (other_id, other.sealed)}))
    return found


def _without(later: StepRecord, step: StepRecord, change: Change) -> StepRecord:
    """Its backfills no longer label that step's rows."""
    shares = dict(later.shares)
    for one in (one for one in later.backfills if step.id in one.steps):
        share = backfill.share_of_sums(one.teacher, change.grams[0][0], change.cross)
        shares[one.id] = backfill.added(shares[one.id], share, -1)
    return replace(later, shares=shares)


def _reconciled(mine: StepRecord, theirs: StepRecord) -> StepRecord:
    """A shared step, without what either model has forgotten."""
    entries = [b and a for a, b in zip(mine.entries, theirs.entries, strict=True)]
    keeping = "overtaken" if theirs.keeping == "overtaken" else mine.keeping
    return replace(mine, entries=entries, keeping=keeping)
