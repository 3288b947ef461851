"""Finds what each image has added to the sums, so that exactly that can be taken out again."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple

from segacil_ext.features import Recipe
from segacil_ext.head.base import Head
from segacil_ext.labels.classes import BACKGROUND, ids_by_key
from segacil_ext.learning import older_entries
from segacil_ext.learning.entries import Entry, Learned, file_of, key_of
from segacil_ext.learning.history import History, Place
from segacil_ext.learning.move import UNCHECKED
from segacil_ext.learning.stacks import Stack, are_one_stack
from segacil_ext.raster.raster import Raster

_UNKNOWN = "its earlier labels are unknown"


class Claim(NamedTuple):
    """The entries that stand for one image, and what a new one for it is to carry."""

    places: list[Place]  # one for each time that it counts, in the order of the steps
    copy: int
    stack: str


class Ledger:
    """The entries of a history's steps, as they stand now. Its classes have the ids of `names`."""

    def __init__(self, history: History, head: Head, names: Sequence[str], recipe: Recipe) -> None:
        self.names, self._recipe, self._known = list(names), recipe, ids_by_key(names)
        self._steps, self._removed = {step.id: step for step in history.steps}, history.removed()
        self._history, self.has_gaps = history, history.has_gaps(head)
        self._claimed: set[Place] = set()
        self._copies: dict[bytes, set[int]] = defaultdict(set)
        self._kin: dict[Stack, list[str]] = {}

    def places(self, raster: Raster) -> dict[Place, int]:
        """Of every entry that those pixels have had, in the order of the steps, with its copy."""
        found: dict[Place, int] = {}
        for number in count(1):
            keyed = [
                place
                for version, places in self._places.items()
                for place in places.get(key_of(older_entries.image_id(raster, version), number), ())
            ]
            if not keyed:
                break
            found |= {place: self._entry(place).copy or number for place in keyed}
        order = {step_id: index for index, step_id in enumerate(self._steps)}
        return dict(sorted(found.items(), key=lambda item: (order[item[0][0]], item[0][1])))

    def counting(self, places: Iterable[Place]) -> list[Place]:
        """Those whose rows are in the sums."""
        return [place for place in places if place not in self._removed]

    def claim(self, raster: Raster, stack: Stack | None) -> Claim:
        """Of several equal images, each is claimed once: first that of the same file name. A slice
        claims only one of its own stack."""
        copies, kin = self.places(raster), self._kin_of(stack) if stack else []
        images: dict[tuple[int, str], list[Place]] = defaultdict(list)
        for place in self.counting(copies):
            entry = self._entry(place)
            if place not in self._claimed and (not stack or (entry.stack or place[0]) in kin):
                images[copies[place], "" if stack else entry.stack].append(place)
        taken, file = self._copies[raster.id], file_of(raster)
        free = next(copy for copy in count(1) if copy not in taken), ""
        named = [key for key, own in images.items() if self._entry(own[-1]).file == file]
        copy, tag = key = min(named or images, default=free)
        taken.add(copy)
        self._claimed.update(images[key])
        return Claim(images[key], copy, next(iter(kin), stack.tag) if stack else tag)

    def open(self, raster: Raster, place: Place) -> Learned:
        step, entry = self._steps[place[0]], self._entry(place)
        if step.keeping == "overtaken":
            raise ValueError(f"{_UNKNOWN}: the head was changed outside the model's steps")
        learned = older_entries.open_any(entry, step.id, raster, self._recipe)
        if not (learned.picks.rows_hash or older_entries.may_trust(self._recipe)):
            raise ValueError(UNCHECKED)
        ids, labels = step.ids(self._known), learned.picks.labels.unique().tolist()
        used = learned.marks.held.union(labels)
        if lost := [step.class_names[c] for c, own in enumerate(ids) if own is None and c in used]:
            raise ValueError(
                f"{_UNKNOWN}: it was learned with {lost[0]!r}, which the model no longer names"
            )
        # Masks that did not say what they cover speak for all that their step has marked.
        marked = (label for held, images in step.marked if images > 0 for label in held)
        marks = learned.marks if learned.marks.covers else learned.marks.covering(marked)
        since = (
            b.id for later in self._steps.values() for b in later.backfills if step.id in b.steps
        )
        learned = Learned(marks, learned.picks, learned.backfills.union(since))
        return learned.renumbered([label or BACKGROUND for label in ids])

    def _entry(self, place: Place) -> Entry:
        entry = self._steps[place[0]].entries[place[1]]
        assert entry is not None
        return entry

    def _kin_of(self, stack: Stack) -> list[str]:
        if stack not in self._kin:
            keys = set(map(key_of, stack.image_ids())) if self._groups else set()
            self._kin[stack] = [
                tag
                for tag, own in self._groups.items()
                if are_one_stack(keys, own, is_step=tag in self._steps)
            ]
        return self._kin[stack]

    @cached_property
    def _groups(self) -> dict[str, set[str]]:
        return self._history.groups()

    @cached_property
    def _places(self) -> dict[int, dict[str, list[Place]]]:
        """By the entries' version, and then by their key."""
        places: dict[int, dict[str, list[Place]]] = defaultdict(lambda: defaultdict(list))
        for step in self._steps.values():
            for index, entry in enumerate(step.entries):
                if entry:
                    places[entry.version][entry.key].append((step.id, index))
        return places
