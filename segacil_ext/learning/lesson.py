"""`Lesson`: the loop of one step of a model, and the record that it leaves."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from segacil_ext.errors import about, settings_of, warn
from segacil_ext.features import Recipe
from segacil_ext.features.advice import GridFit
from segacil_ext.features.picks import Picks
from segacil_ext.features.view import View
from segacil_ext.head.base import Head, Step
from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.classes import BACKGROUND
from segacil_ext.labels.marks import Marks
from segacil_ext.learning.entries import Entry, Learned, seal
from segacil_ext.learning.examples import Example
from segacil_ext.learning.history import History, Place, StepRecord
from segacil_ext.learning.move import Move, move
from segacil_ext.learning.pseudo_labels import Guesser, Openings, opened
from segacil_ext.learning.rules import Rule
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import Size
from segacil_ext.settings import ModelSettings
from segacil_ext.team import Team


class Visit(NamedTuple):
    """An image in a step."""

    raster: Raster
    copy: int
    old: dict[Place, Learned]  # the entries that it takes the place of
    marks: Marks | None  # as the rule has combined them


@dataclass
class _Tally:
    """What one worker has done, or all of them."""

    images: int = 0
    removed_images: int = 0
    rows: Counter[int] = field(default_factory=Counter)  # that each class gains
    marked: Counter[frozenset[int]] = field(default_factory=Counter)  # as in `StepRecord`
    shown: Counter[int] = field(default_factory=Counter)  # the images with pixels of each class
    entries: list[Entry | None] = field(default_factory=list)
    removed: list[Place] = field(default_factory=list)
    erased: list[Place] = field(default_factory=list)
    fit: GridFit = field(default_factory=GridFit)

    def add(self, other: "_Tally") -> None:
        for name, theirs in vars(other).items():
            if isinstance(mine := getattr(self, name), Counter):
                mine.update(theirs)  # `+` would drop what is negative
            else:
                setattr(self, name, mine + theirs)


class Lesson:
    """With `audit`, it warns of marks that the rows do no justice to, and refuses a lost class."""

    def __init__(
        self,
        head: Head,
        recipe: Recipe,
        rule: Rule,
        settings: ModelSettings,
        team: Team,
        *,
        audit: bool,
    ) -> None:
        self._head, self._recipe, self._rule, self._team = head, recipe, rule, team
        self._keeps, self._revisit = settings.ledger and head.has_sums, settings.revisit
        self._hashes, self._audits = self._keeps or rule.needs_ledger, audit
        self._id = team.share(secrets.token_hex(8))[0]
        self._before, self._tally = head.counts.tolist(), _Tally()

    def teach(self, step: Step, examples: Iterable[Example], guess: Guesser | None) -> None:
        for visits in self._recipe.groups(self._visits(examples), lambda visit: visit.raster):
            views = self._recipe.views([visit.raster for visit in visits])
            moves = [
                Move.of(view, visit.old.values(), *self._picks(visit, view.numbering))
                for visit, view in zip(visits, views, strict=True)
            ]
            made = move(self._head, step, moves, guess, hashed=self._hashes)
            for visit, view, picks in zip(visits, views, made, strict=True):
                self._enter(visit, view, picks)
        self._pool()
        if self._audits:
            self._audit()

    def record(self, history: History, notes: dict[str, Any]) -> None:
        """Once the head has learned it."""
        counts, tally, names = self._head.counts.tolist(), self._tally, self._rule.ledger.names
        had = {BACKGROUND, *(label for label, count in enumerate(self._before) if count)}
        record = StepRecord(
            self._id,
            tally.images,
            sum(counts) - sum(self._before),
            list(names),
            [names[label] for label, n in enumerate(counts) if n and label not in had],
            sorted((tuple(sorted(held)), n) for held, n in tally.marked.items() if n),
            notes,
            self._revisit,
            "kept" if self._keeps else "none",
            tally.entries,
            tally.removed,
            tally.removed_images,
        )
        history.erase(set(tally.erased))
        history.steps.append(record)
        history.seal(self._head)

    def _visits(self, examples: Iterable[Example]) -> Iterator[Visit]:
        """Looks each example up, and passes over those that would change nothing."""
        rule, copies = self._rule, Counter[bytes]()
        for raster, marks in examples:
            copy = 1
            if self._hashes:
                copy = copies[raster.id] = copies[raster.id] + 1
            self._tally.shown.update(marks.shown if marks else ())
            with _blaming(raster):
                places = rule.superseded(raster, copy)
                old = {p: rule.ledger.open(raster, p, on_trust=rule.trusts_rows) for p in places}
                if old and marks:
                    marks = rule.combine([*old.values()][-1], marks)
            visit = Visit(raster, copy, old, marks)
            if (old or marks) and not self._is_unchanged(visit):
                yield visit

    def _is_unchanged(self, visit: Visit) -> bool:
        if not (self._rule.skips_unchanged and visit.marks and len(visit.old) == 1):
            return False
        (old,), marks = visit.old.values(), visit.marks
        if old.marks.held != marks.held or not (old.marks.is_sketch or old.marks.equals(marks)):
            return False
        return self._picks(visit, old.picks.grid)[0].equals(old.picks)

    def _picks(self, visit: Visit, grid: Size) -> tuple[Picks, Openings | None]:
        if visit.marks is None:
            return Picks.none(grid), None
        picks, last = self._recipe.pick(visit.marks, grid), [None, *visit.old.values()][-1]
        return opened(picks, visit.marks, len(self._before), last)

    def _enter(self, visit: Visit, view: View, picks: Picks) -> None:
        tally, (raster, copy, old, marks) = self._tally, visit
        tally.removed_images += bool(old)
        tally.removed += old
        for learned in old.values():
            tally.marked[learned.marks.held] -= 1
            tally.rows.subtract(_counted(learned.picks))
        if marks is None:
            tally.erased += self._rule.ledger.places(raster)
            return
        tally.images += 1
        tally.marked[marks.held] += 1
        tally.rows.update(_counted(picks))
        if self._keeps:
            tally.entries.append(seal(Learned(marks, picks), raster.id, copy, self._id))
        if self._audits:
            view.judge(marks, tally.fit)

    def _pool(self) -> None:
        """Makes this the lesson of all the workers."""
        total = _Tally()
        for tally in self._team.share(self._tally):
            total.add(tally)
        self._tally, keys = total, [entry.key for entry in total.entries if entry]
        if self._rule.needs_ledger and any(len(set(x)) < len(x) for x in (keys, total.removed)):
            raise ValueError("two workers were given the same image, which the ledger cannot count")

    def _audit(self) -> None:
        tally, names, before = self._tally, self._rule.ledger.names, dict(enumerate(self._before))
        for warning in tally.fit.advice(names):
            warn(str(warning), *settings_of(warning))
        if lost := [c for c in sorted(tally.shown) if before.get(c, 0) + tally.rows[c] <= 0]:
            message = (
                f"nothing would be learned of {', '.join(repr(names[c]) for c in lost)}, since no "
                "marked pixel lies at the centre of a cell; start a model with pixel features, or "
                "mark more"
            )
            raise about(ValueError(message), "pixels")


def _counted(picks: Picks) -> dict[int, int]:
    return dict(enumerate(torch.bincount(picks.labels - IGNORED).tolist(), IGNORED))


@contextmanager
def _blaming(raster: Raster) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{raster.name}: {error}") from error
