"""What the user must be told of a step, or else it is refused."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from segacil_ext.errors import about, settings_of, warn
from segacil_ext.files.atomic import real_path
from segacil_ext.labels.classes import ids_by_key
from segacil_ext.learning.history import History
from segacil_ext.learning.tally import Tally
from segacil_ext.learning.visits import MAY_BE_MISSED

_NAMED = 10

_UNKNOWN = (
    "the model has not learned this image, or has forgotten it already; an image that was scaled "
    "or saved again as a JPEG is another image"
)


def of_learning(tally: Tally, names: Sequence[str], counts: Sequence[int]) -> None:
    """`counts` are the rows of each class, with the step."""
    for warning in tally.fit.advice(names):
        warn(str(warning), *settings_of(warning))
    if lost := [names[c] for c in sorted(tally.shown) if c >= len(counts) or not counts[c]]:
        message = (
            f"nothing would be learned of {quoted(lost)}, since no marked pixel lies at the centre "
            "of a cell; start a model with pixel features, or mark more"
        )
        raise about(ValueError(message), "pixels")
    if tally.new + tally.changed and sum(map(bool, counts)) == 1:
        warn(
            f"only {names[counts.index(max(counts))]!r} has labelled pixels so far, so it is "
            "predicted everywhere; label the background too, or another class"
        )
    if tally.united:
        warn(f"{tally.united} of the images had been counted more than once, and now count once")
    if tally.sketched:
        message = (
            f"for {tally.sketched} of the images, an earlier release has kept only a sample of the "
            "mask. Their other classes keep that sample, so the sums are not those of one step; "
            "for those, bring masks with all the classes"
        )
        warn(message)


def of_gaps(tally: Tally) -> None:
    """For a model that has learned images outside its ledger."""
    if tally.new:
        warn(
            "some of the model's steps kept no ledger, so it cannot know their images again; any "
            f"of those among the {tally.new} new ones now count twice"
        )
    else:
        warn("some of the model's steps kept no ledger; whatever they learned stays as it is")


def of_forgetting(
    tally: Tally, history: History, folders: Iterable[Path], *, has_gaps: bool
) -> None:
    """Each file or folder that was named must hold some image that the model knows."""
    for source, _ in tally.unknown:
        if not tally.sources[source]:
            raise ValueError(f"{source}: {MAY_BE_MISSED if has_gaps else _UNKNOWN}")
    if tally.unknown:
        warn(f"the ledger has nothing of {_some([name for _, name in tally.unknown])}")
    removed = history.removed()
    if twins := [
        name for name, places in tally.forgotten if name and not removed.issuperset(places)
    ]:
        warn(f"the model still holds an equal image, from another file, of {_some(twins)}")
    for folder in map(real_path, folders):
        left = 0
        for step, _ in history.counting():
            data = real_path(step.notes["data"]) if "data" in step.notes else None
            left += bool(data and (data.is_relative_to(folder) or data / "images" == folder))
        if left:
            warn(
                f"the model still holds {left} of the images that it learned from {folder}, which "
                "are no longer there; it can forget an image only if it is given that image"
            )


def of_pseudo_labels(tally: Tally, history: History, names: Sequence[str]) -> None:
    """Names the later images whose pseudo-labels a model with the old marks has drawn."""
    known, mended, touched = ids_by_key(names), set(tally.mended), history.steps[-1]
    wrong: dict[str, set[int | None]] = {}  # the classes that were so when each step was taken
    so_far: set[int | None] = set()
    for step in history.steps[:-1]:
        wrong[step.id] = so_far
        so_far = so_far | {label for step_id, label in mended if step_id == step.id}
    found, ids = dict[str, None](), {step.id: step.ids(known) for step in history.steps}
    for step, entry in history.counting():
        if step is touched or not wrong[step.id]:
            continue
        if entry.copy and wrong[step.id] & {ids[step.id][label] for label in entry.guessed}:
            found[entry.name] = None
        elif not entry.copy and wrong[step.id].difference(
            ids[step.id][c] for held, _ in step.marked for c in held
        ):
            number = history.steps.index(step) + 1
            found[
                f"perhaps the images of step {number}, whose names an earlier release did not keep"
            ] = None
    if found:
        warn(
            f"the old marks have helped to draw the pseudo-labels of {_some(found)}. Those stay as "
            "they are; to have them drawn anew, forget these images and learn them again"
        )


def quoted(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
    return ", ".join(list(names)[:_NAMED]) + more


def of_scoring(history: History, digest: str) -> None:
    unkept = (step for step in history.steps if not step.entries)
    if any(step.notes.get("data_sha256") == digest for step in unkept):
        warn("the model has learned this folder with no ledger, so the score is too high")
