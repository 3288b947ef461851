"""Finds what each image has added to the sums, so that exactly that can be taken out again."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count, takewhile

from segacil_ext.features import Recipe
from segacil_ext.head.base import Head
from segacil_ext.labels.classes import BACKGROUND, ids_by_key
from segacil_ext.learning import older_entries
from segacil_ext.learning.entries import Learned, key_of
from segacil_ext.learning.history import History, Place
from segacil_ext.raster.raster import Raster

_UNKNOWN = "its earlier labels are unknown"


class Ledger:
    """The entries of a history's steps, as they stand now. Its classes have the ids of `names`."""

    def __init__(self, history: History, head: Head, names: Sequence[str], recipe: Recipe) -> None:
        self.names, self._recipe, self._known = list(names), recipe, ids_by_key(names)
        self._steps, self._removed = {step.id: step for step in history.steps}, history.removed()
        self.has_gaps = history.has_gaps(head)
        self.has_only_revisits = history.accounts_for(head) and all(
            step.revisit for step in history.steps if step.images
        )

    def places(self, raster: Raster) -> list[Place]:
        """Of every entry that the image has had, in the order of the steps."""
        order = {step_id: index for index, step_id in enumerate(self._steps)}
        copies = takewhile(bool, (self.of_copy(raster, copy) for copy in count(1)))
        places = (place for found in copies for place in found)
        return sorted(places, key=lambda place: (order[place[0]], place[1]))

    def of_copy(self, raster: Raster, copy: int) -> list[Place]:
        return [
            place
            for version, places in self._places.items()
            for place in places.get(key_of(older_entries.image_id(raster, version), copy), ())
        ]

    def counting(self, places: Iterable[Place]) -> list[Place]:
        """Those whose rows are in the sums."""
        return [place for place in places if place not in self._removed]

    def open(self, raster: Raster, place: Place, *, on_trust: bool = False) -> Learned:
        """Unless it is `on_trust`, an entry must have a hash of its rows."""
        step = self._steps[place[0]]
        entry = step.entries[place[1]]
        assert entry is not None
        if step.keeping == "overtaken":
            raise ValueError(f"{_UNKNOWN}: the head was changed outside the model's steps")
        learned = older_entries.open_any(entry, step.id, raster, self._recipe)
        if not (learned.picks.rows_hash or (on_trust and older_entries.may_trust(self._recipe))):
            raise ValueError(
                "it was learned before there was a ledger, so its rows cannot be checked"
            )
        ids, labels = step.ids(self._known), learned.picks.labels.unique().tolist()
        used = learned.marks.held.union(labels)
        if lost := [step.class_names[c] for c, own in enumerate(ids) if own is None and c in used]:
            raise ValueError(
                f"{_UNKNOWN}: it was learned with {lost[0]!r}, which the model no longer names"
            )
        return learned.renumbered([label or BACKGROUND for label in ids])

    @cached_property
    def _places(self) -> dict[int, dict[str, list[Place]]]:
        """By the entries' version, and then by their key."""
        places: dict[int, dict[str, list[Place]]] = defaultdict(lambda: defaultdict(list))
        for step in self._steps.values():
            for index, entry in enumerate(step.entries):
                if entry:
                    places[entry.version][entry.key].append((step.id, index))
        return places
