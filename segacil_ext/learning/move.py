"""`move`: takes images from the labels that the sums hold for them to their new ones.

Learning a new image, revisiting, replacing, forgetting and a painted stroke are each a case of it.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from segacil_ext.features.picks import Picks
from segacil_ext.features.view import View
from segacil_ext.files.container import raw_bytes
from segacil_ext.head.base import Head, Step
from segacil_ext.head.inputs import IGNORED
from segacil_ext.learning.entries import Learned
from segacil_ext.learning.pseudo_labels import Guesser, Openings
from segacil_ext.ops.blocks import PANEL_ROWS, spans
from segacil_ext.ops.devices import moved
from segacil_ext.progress import give_way

OTHER_ROWS = (
    "its features are not those that it was learned with, so they cannot be taken out; use the "
    "scale, encoder precision, device, processor and thread count that learned it"
)
UNCHECKED = "it was learned before there was a ledger, so its rows cannot be checked"


@dataclass(frozen=True)
class Move:
    """Of one image, or of a part of one."""

    name: str  # for messages
    rows: Callable[[Tensor], Tensor]  # from their numbers
    old: Sequence[Picks]  # one for each time that the sums hold it
    new: Picks
    openings: Openings | None = None  # where it may take pseudo-labels

    @classmethod
    def of(
        cls, view: View, old: Iterable[Learned], new: Picks, openings: Openings | None = None
    ) -> Self:
        """Of a whole image, from its entries in the ledger."""
        earlier = [learned.picks for learned in old]
        if any(picks.grid != view.numbering for picks in earlier):
            raise ValueError(f"{view.raster.name}: {OTHER_ROWS}")
        return cls(view.raster.name, view.rows, earlier, new, openings)

    @cached_property
    def numbers(self) -> Tensor:
        """Of the rows that it needs."""
        every = [picks.numbers for picks in (self.new, *self.old)]
        numbers: Tensor = torch.cat(every).unique() if self.old else self.new.numbers
        return numbers

    def among(self, values: Tensor, picks: Picks) -> Tensor:
        """Those picks' part of what has an entry for each of its `numbers`."""
        if len(picks) == len(self.numbers):
            return values
        return values[torch.searchsorted(self.numbers, picks.numbers)]


class Moved(NamedTuple):
    move: Move
    rows: Tensor  # all that it needed, as the head sees them
    new: Picks

    def labelled_rows(self, picks: Picks) -> tuple[Tensor, Tensor]:
        """Of its old or its new picks, with their labels."""
        kept = picks.labels != IGNORED
        return self.move.among(self.rows, picks)[kept.to(self.rows.device)], picks.labels[kept]

    def take_out_of(self, step: Step) -> None:
        """Its old rows, from another head that has them."""
        for rows, labels in map(self.labelled_rows, self.move.old):
            step.relabel(rows, labels, torch.full_like(labels, IGNORED))


def move(
    head: Head,
    step: Step,
    moves: Sequence[Move],
    guess: Guesser | None = None,
    *,
    hashed: bool = False,
) -> list[Moved]:
    """The new picks that it returns are as the step has them: with any pseudo-labels and, if they
    are `hashed`, the hash of their rows. Old picks that have a hash are held to it.

    A GPU is waited for a fixed number of times, however many new images there are.
    """
    each = [one.rows(one.numbers) for one in moves]
    rows, counts = torch.cat(each) if each[1:] else each[0], [len(own) for own in each]
    news = [one.new for one in moves]
    if guess and any(one.openings for one in moves):
        guesses = zip(moves, torch.split(guess(rows), counts), strict=True)
        news = [
            one.openings.filled(one.new, one.among(own, one.new)) if one.openings else one.new
            for one, own in guesses
        ]
    rows = head.canonical(head.checked(rows))
    if hashed:
        news = list(map(_hashed, moves, torch.split(rows.cpu(), counts), news))

    fresh = []
    for one, own, new in zip(moves, torch.split(rows, counts), news, strict=True):
        labels, nothing = new.at(one.numbers).labels, torch.full_like(one.numbers, IGNORED)
        fresh.append(nothing if one.old else labels)
        for old in one.old:  # the last becomes the new, and any others leave
            now = labels if old is one.old[-1] else nothing
            _relabel(step, own, old.at(one.numbers).labels, now)
    if head.learns_by_batch:
        for own, labels in zip(torch.split(rows, counts), fresh, strict=True):
            step.learn(own, labels)
    elif not all(one.old for one in moves):
        step.learn(rows, torch.cat(fresh))
    return list(map(Moved, moves, torch.split(rows, counts), news))


def aligned(old: Picks, new: Picks) -> tuple[Picks, Picks]:
    """Both, at the rows that the old has labelled or the new has picked."""
    every = torch.cat([old.numbers[old.labels != IGNORED], new.numbers]).unique()
    return old.at(every), new.at(every)


def _hashed(one: Move, rows: Tensor, new: Picks) -> Picks:
    """Rows with no hash may not be those in the sums. They can change class, but cannot leave, and
    get no hash now."""

    def hash_of(picks: Picks) -> str:
        return hashlib.sha256(raw_bytes(one.among(rows, picks))).hexdigest()[:32]

    if any(old.rows_hash and old.rows_hash != hash_of(old) for old in one.old):
        raise ValueError(f"{one.name}: {OTHER_ROWS}")
    for old in (old for old in one.old if not old.rows_hash):
        leaving = (new.at(old.numbers).labels == IGNORED) & (old.labels != IGNORED)
        if leaving.any() or old is not one.old[-1]:
            raise ValueError(f"{one.name}: {UNCHECKED}")
    return replace(new, rows_hash=hash_of(new) if all(old.rows_hash for old in one.old) else "")


def _relabel(step: Step, rows: Tensor, old: Tensor, new: Tensor) -> None:
    changed = (old != new).nonzero()[:, 0]
    for some in (changed[span] for span in spans(len(changed), PANEL_ROWS)):
        give_way()
        step.relabel(rows[moved(some, rows.device)], old[some], new[some])
