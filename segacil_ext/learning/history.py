"""What a model remembers of its steps. It is a log: a later step says what it took out of an
earlier one, so logs that grew apart can be joined, and a step can be undone by dropping it."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from segacil_ext.errors import about
from segacil_ext.files.container import raw_bytes
from segacil_ext.head.base import Head
from segacil_ext.labels.classes import BACKGROUND, ids_by_key, name_key
from segacil_ext.labels.matching import Former, Successor
from segacil_ext.learning.entries import Entry, key_of

# What a step's entries are worth. A step is "overtaken" once the head has been changed by other
# means, after which its rows may be gone.
Keeping = Literal["kept", "none", "overtaken"]

Place = tuple[str, int]  # of an entry: its step's id, and its index there


class Backfill(NamedTuple):
    """Soft labels of a late class, for the rows that came before it. See backfill.py."""

    id: str
    label: int  # as its step numbered it
    steps: list[str]  # whose entries get them
    teacher: list[float]  # a row's label is its h times this
    taught: int  # the class's rows, from which the teacher learned


# Σ label × h over the rows that a backfill labels; Σ label; and those of its `taught` rows that
# have since lost their mark.
Share = list[float]


@dataclass(frozen=True)
class StepRecord:
    id: str  # random, so that models learned apart can tell which steps they share
    images: int  # that it learned
    rows: int  # that it added, less those that it took out
    class_names: list[str | None]  # as they were numbered then; None has joined background since
    added: list[str]  # the classes that got their first pixels
    # How many masks brought each set of classes, less those taken out. Each set has background.
    marked: list[tuple[tuple[int, ...], int]]
    notes: dict[str, Any] = field(default_factory=dict)  # the caller's, such as the data's hash
    keeping: Keeping = "none"
    entries: list[Entry | None] = field(default_factory=list)  # None has been forgotten
    removed: list[Place] = field(default_factory=list)  # earlier entries that no longer count
    removed_images: int = 0
    backfills: list[Backfill] = field(default_factory=list)  # for the classes that it brought
    shares: dict[str, Share] = field(default_factory=dict)  # its change to each, by their ids
    is_final: bool = False  # a class's pseudo-labels went with it, so it cannot be undone
    # Those of `marked` that are strokes with none of the background, by their other classes.
    apart: list[tuple[tuple[int, ...], int]] = field(default_factory=list)

    def ids(self, known: Mapping[str, int]) -> list[int | None]:
        """Today's id for each of its classes, given `ids_by_key`, or None for a lost name."""
        later = (BACKGROUND if n is None else known.get(name_key(n)) for n in self.class_names[1:])
        return [BACKGROUND, *later]


class History:
    def __init__(self, steps: Iterable[StepRecord] = (), former: Former | None = None) -> None:
        self.steps, self.former = list(steps), dict(former or {})
        self._seal: int | None = None

    def copy(self) -> "History":
        made = History(self.steps, self.former)
        made._seal = self._seal
        return made

    def seal(self, head: Head) -> None:
        """The steps now account for this head."""
        self._edit(_discreet)
        self._seal = _checksum(head)

    def check(self, head: Head) -> None:
        """Notices a head that has been taught, relabelled or replaced behind the model's back."""
        if self._seal not in (None, _checksum(head)):
            self._edit(lambda step: replace(step, keeping="overtaken") if step.entries else step)
        self.seal(head)

    def accounts_for(self, head: Head) -> bool:
        return sum(step.rows for step in self.steps) == int(head.counts.sum())

    def has_gaps(self, head: Head) -> bool:
        """Whether the head may have learned images that the ledger does not know."""
        unkept = any(step.images and step.keeping == "none" for step in self.steps)
        return unkept or not self.accounts_for(head)

    def images_of(self, names: Sequence[str]) -> list[int]:
        """How many images have taught each class. Background, the first, counts them all."""
        totals: Counter[int | None] = Counter()
        known = ids_by_key(names)
        for step in self.steps:
            ids = step.ids(known)
            for labels, count in step.marked:
                joined = {ids[label] for label in labels} - {BACKGROUND}
                totals.update(dict.fromkeys(joined | {BACKGROUND}.intersection(labels), count))
        return [totals[label] for label in range(len(names))]

    def companies(self, names: Sequence[str]) -> Counter[frozenset[int]]:
        """How many images have each `Marks.company`."""
        totals, known = Counter[frozenset[int]](), ids_by_key(names)
        for step in self.steps:
            ids = [own or BACKGROUND for own in step.ids(known)]
            for labels, count in (*step.marked, *((own, -n) for own, n in step.apart)):
                totals[frozenset(ids[label] for label in (BACKGROUND, *labels))] += count
            for labels, count in step.apart:
                totals[frozenset(ids[label] for label in labels)] += count
        return totals

    def outweighed(self, names: Sequence[str], images: Sequence[int]) -> list[int]:
        """Those images of each class, but 0 for one that earlier images are not held against."""
        filled = {label for _, label in self.backfills(names)} - {BACKGROUND}
        return [count * (label not in filled) for label, count in enumerate(images)]

    def backfills(self, names: Sequence[str]) -> Iterator[tuple[Backfill, int]]:
        """Each with today's id of its class."""
        known = ids_by_key(names)
        for step in self.steps:
            yield from ((one, step.ids(known)[one.label] or BACKGROUND) for one in step.backfills)

    def removed(self) -> set[Place]:
        return {place for step in self.steps for place in step.removed}

    def counting(self) -> Iterator[tuple[StepRecord, Entry]]:
        """The entries whose rows are in the sums."""
        removed = self.removed()
        for step in self.steps:
            for index, entry in enumerate(step.entries):
                if entry and (step.id, index) not in removed:
                    yield step, entry

    def groups(self) -> dict[str, set[str]]:
        """The keys of each stack, by its tag, and those of each step's other images, by its id."""
        groups = defaultdict(set)
        for step, entry in self.counting():
            groups[entry.stack or step.id].add(entry.key)
        return groups

    def holds_other_than(self, image_ids: Iterable[bytes]) -> bool:
        keys = set(map(key_of, image_ids))
        return any(entry.key not in keys for _, entry in self.counting())

    def needs_range(self) -> bool:
        """Whether it may hold an image of more than 8 bits."""
        unkept = any(step.images and step.keeping == "none" for step in self.steps)
        return unkept or any(entry.is_deep for _, entry in self.counting())

    def refuse_repeat(self, digest: str, *, by_ledger: bool) -> None:
        """Of a step's data, unless its images are gone, or will be known again `by_ledger`."""
        counting = {step.id for step, _ in self.counting()} if not by_ledger else ()
        for number, step in enumerate(self.steps, 1):
            if step.notes.get("data_sha256") == digest and (
                step.id in counting or not step.entries
            ):
                source = f" (from {step.notes['data']})" if "data" in step.notes else ""
                message = (
                    f"these images and masks were already learned, in step {number}{source}; "
                    "learn them again to count them twice"
                )
                raise about(ValueError(message), "again")

    def erase(self, places: Collection[Place]) -> None:
        def without(step: StepRecord) -> StepRecord:
            kept = [None if (step.id, n) in places else e for n, e in enumerate(step.entries)]
            return replace(step, entries=kept)

        if places:
            self._edit(without)

    def anonymise(self) -> None:
        """For a model that is handed out: nothing is left that tells of anyone's files."""

        def bare(step: StepRecord) -> StepRecord:
            backfills = [one._replace(teacher=[]) for one in step.backfills]
            step = replace(_anonymous(step), backfills=backfills, shares={})
            return replace(step, keeping="none", entries=[], removed=[])

        self._edit(bare)
        self.former = {}

    def follow(self, changes: Mapping[str, str], *, by_joining: bool = False) -> None:
        """`rename`, where a folder that still has an old name is to mean the new one."""
        self.rename(changes)
        heirs = {name_key(old): Successor(new, by_joining) for old, new in changes.items()}
        for key, (name, joined) in self.former.items():
            heir = heirs.get(name_key(name), Successor(name, joined))
            self.former[key] = Successor(heir.name, joined or heir.by_joining)
        self.former |= heirs

    def rename(self, changes: Mapping[str, str | None]) -> None:
        """All at once. A class that takes another's name joins it, and None is background."""
        by_key, seen = {name_key(old): new for old, new in changes.items()}, set[str]()

        def new(name: str | None) -> str | None:
            return name and by_key.get(name_key(name), name)

        def renamed(step: StepRecord) -> StepRecord:
            added = [n for n in dict.fromkeys(map(new, step.added)) if n and n not in seen]
            seen.update(added)
            return replace(step, class_names=list(map(new, step.class_names)), added=added)

        if changes:
            self._edit(renamed)

    def _edit(self, change: Callable[[StepRecord], StepRecord]) -> None:
        self.steps = [change(step) for step in self.steps]


def _discreet(step: StepRecord) -> StepRecord:
    """A step names its folder, and keeps its teachers, only while some image of it is held."""
    if step.entries and not any(step.entries):
        own = {backfill.id for backfill in step.backfills}
        shares = {name: share for name, share in step.shares.items() if name not in own}
        return replace(_anonymous(step), backfills=[], shares=shares)
    if not step.images and "data" in step.notes:
        return replace(step, notes={n: note for n, note in step.notes.items() if n != "data"})
    return step


def _anonymous(step: StepRecord) -> StepRecord:
    return replace(step, notes={name: note for name, note in step.notes.items() if name == "time"})


def _checksum(head: Head) -> int:
    """Q changes with every row and every label, and is small."""
    tensors = head.tensors()
    return zlib.crc32(raw_bytes(tensors["cross"])) if "cross" in tensors else 0
