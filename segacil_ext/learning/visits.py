"""Looks each of a step's images up in the ledger, and says what the step is to do with it."""

from typing import NamedTuple

import torch

from segacil_ext.features import Recipe
from segacil_ext.features.picks import Picks
from segacil_ext.labels.classes import BACKGROUND
from segacil_ext.labels.marks import Marks
from segacil_ext.learning.entries import Learned
from segacil_ext.learning.examples import Example
from segacil_ext.learning.history import Place
from segacil_ext.learning.ledger import Claim, Ledger
from segacil_ext.learning.pseudo_labels import Openings, opened
from segacil_ext.learning.rules import Rule
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import Size

MAY_BE_MISSED = (
    "it is not in the ledger, but may have been learned before there was a ledger or without one, "
    "so what it added is unknown"
)


class Visit(NamedTuple):
    """An image in a step."""

    raster: Raster
    claim: Claim
    old: dict[Place, Learned]  # the entries that it takes the place of
    brought: Marks | None
    marks: Marks | None  # as the rule has combined them

    def picks(self, recipe: Recipe, grid: Size, known: int) -> tuple[Picks, Openings | None]:
        """The rows that it is to count with, for a model of `known` classes."""
        if self.marks is None:
            return Picks.none(grid), None
        old = [*self.old.values()]
        if not self.marks.is_sketch:
            return opened(recipe.pick(self.marks, grid), self.marks, known, [None, *old][-1])
        # A sketch is true only at its rows, so it keeps those, and gains only new marks.
        numbers = [learned.picks.numbers for learned in old]
        if self.brought:
            own = recipe.pick(self.brought, grid)
            numbers.append(own.numbers[(own.labels != BACKGROUND) | self.brought.is_sparse])
        picks = Picks.of(self.marks, old[-1].picks.grid, torch.cat(numbers).unique())
        return opened(picks, self.marks, known, old[-1])

    def lost_rows(self, old: Learned, label: int) -> int:
        """Those that the entry has marked as that class, and that no longer are."""
        was, now = (
            Picks.of(marks, old.picks.grid, old.picks.numbers).labels == label if marks else False
            for marks in (old.marks, self.marks)
        )
        return int(torch.as_tensor(was).gt(now).sum())

    def mended(self, old: Learned) -> set[int]:
        """The classes that the entry has had wrong or, if the image is forgotten, at all."""
        if self.marks is None:
            return set(old.marks.held) - {BACKGROUND}
        was, now = (
            Picks.of(m, old.picks.grid, old.picks.numbers).labels for m in (old.marks, self.marks)
        )
        differing = torch.cat([was[was != now], now[was != now]]).unique().tolist()
        return set(differing) & old.marks.covers & (self.brought or self.marks).covers

    def changes_nothing(self, recipe: Recipe, known: int) -> bool:
        """Apart from how often the image counts."""
        if not (self.old and self.marks):
            return False
        marks, old = self.marks, [*self.old.values()]
        if any(one.marks.held != marks.held for one in old):
            return False
        if not all(one.marks.is_sketch or one.marks.equals(marks) for one in old):
            return False
        return self.picks(recipe, old[-1].picks.grid, known)[0].equals(old[-1].picks)


def visit(example: Example, ledger: Ledger, rule: type[Rule]) -> Visit:
    raster, brought = example.raster, example.marks
    claim = ledger.claim(raster, example.stack)
    while example.stands_for_equals and (more := ledger.claim(raster, None).places):
        claim.places.extend(more)
    try:
        old = {place: ledger.open(raster, place) for place in claim.places if rule.needs_ledger}
        if brought and not old and rule.needs_all_of_it and ledger.has_gaps:
            raise ValueError(MAY_BE_MISSED)
    except ValueError as error:
        raise ValueError(f"{raster.name}: {error}") from error
    marks = rule.combine([learned.marks for learned in old.values()], brought)
    return Visit(raster, claim, old, brought, marks)
