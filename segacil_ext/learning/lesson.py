"""`Lesson`: the loop of one step of a model, and the record that it leaves."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from copy import copy
from functools import reduce
from typing import Any

import torch

from segacil_ext.features import Recipe
from segacil_ext.features.picks import Picks
from segacil_ext.features.view import View
from segacil_ext.head.analytic import exact
from segacil_ext.head.base import Head, Step
from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.classes import BACKGROUND
from segacil_ext.learning import backfill
from segacil_ext.learning.entries import Learned, seal
from segacil_ext.learning.examples import Example
from segacil_ext.learning.history import Backfill, History, StepRecord
from segacil_ext.learning.ledger import Claim, Ledger
from segacil_ext.learning.move import Move, Moved, move
from segacil_ext.learning.object_sums import ObjectSums
from segacil_ext.learning.pseudo_labels import Guesser
from segacil_ext.learning.rules import Rule
from segacil_ext.learning.soft_labels import SoftLabels
from segacil_ext.learning.tally import Tally
from segacil_ext.learning.visits import Visit, visit
from segacil_ext.team import Team


class Lesson:
    """Its classes have the ids of `names`.

    Args:
        keeps: whether it writes entries to the ledger.
        backfills: whether a class that it brings is to be labelled in the earlier rows.
        judges: whether it notes how well the rows draw the marks.
    """

    def __init__(
        self,
        head: Head,
        recipe: Recipe,
        history: History,
        names: Sequence[str],
        rule: type[Rule],
        team: Team,
        *,
        keeps: bool,
        backfills: bool,
        judges: bool,
    ) -> None:
        self._head = exact(head) if rule.needs_ledger else head
        self._recipe, self._history, self._rule, self._team = recipe, history, rule, team
        self._ledger, self._soft = (
            Ledger(history, head, names, recipe),
            SoftLabels(head, history, names),
        )
        self._keeps, self._hashes, self._judges = keeps, keeps or rule.needs_ledger, judges
        self._id, self._before = team.share(secrets.token_hex(8))[0], head.counts.tolist()
        # What the head has learned of the images that this step does not bring.
        self._others = copy(exact(head)) if backfills and self._before else None
        self.tally = Tally()
        self.objects = ObjectSums.none(exact(head)) if recipe.learns_objects else None  # its change

    def teach(self, step: Step, examples: Iterable[Example], guess: Guesser | None) -> None:
        known, others = len(self._before), self._others if self._rule.needs_ledger else None
        with others.step("gram", self._team) if others else nullcontext() as leaving:
            for visits in self._recipe.groups(self._visits(examples), lambda one: one.raster):
                views = self._recipe.views([one.raster for one in visits])
                moves = [
                    Move.of(view, one.old.values(), *one.picks(self._recipe, view.numbering, known))
                    for one, view in zip(visits, views, strict=True)
                ]
                made = move(self._head, step, moves, guess, hashed=self._hashes)
                for one, view, moved in zip(visits, views, made, strict=True):
                    self._enter(one, view, moved)
                    if leaving:
                        moved.take_out_of(leaving)
        self._pool()

    def record(self, notes: dict[str, Any]) -> None:
        """Once the head has learned it."""
        counts, tally, names = self._head.counts.tolist(), self.tally, self._ledger.names
        had = {BACKGROUND, *(label for label, count in enumerate(self._before) if count)}
        added = [label for label, count in enumerate(counts) if count and label not in had]
        record = StepRecord(
            self._id,
            tally.images,
            sum(counts) - sum(self._before),
            list(names),
            [names[label] for label in added],
            _listed(tally.marked),
            notes,
            "kept" if self._keeps else "none",
            tally.entries,
            tally.removed,
            tally.removed_images,
            shares=self._soft.shares,
            apart=_listed(tally.apart),
        )
        self._backfill(record, backfill.teachable(added, History([record]).companies(names)))
        self._history.steps.append(record)
        # An image's entries are erased together with those of all its equals.
        gone = self._history.removed()
        self._history.erase({p for _, own in tally.forgotten if gone.issuperset(own) for p in own})
        self._history.seal(self._head)

    def _visits(self, examples: Iterable[Example]) -> Iterator[Visit]:
        """Passes over those that would change nothing."""
        tally, known = self.tally, len(self._before)
        for example in examples:
            raster, marks = example.raster, example.marks
            tally.shown.update(marks.shown if marks else ())
            if not self._hashes:
                one = Visit(raster, Claim([], 1, ""), {}, marks, marks)
            elif not (one := visit(example, self._ledger, self._rule)).old and not marks:
                if not self._ledger.counting(self._ledger.places(raster)) or example.stack:
                    tally.unknown.append((example.source, raster.name))
                else:  # it has been given twice
                    tally.sources[example.source] += 1
                continue
            tally.sources[example.source] += 1
            is_same = len(one.old) == 1 or self._rule.keeps_repeats
            is_same = is_same and one.changes_nothing(self._recipe, known)
            is_same = is_same and not self._soft.would_change(one)
            tally.new += not one.old
            tally.unchanged += is_same
            tally.changed += bool(one.old) and not is_same
            if self._others or not is_same:  # a teacher must know where its class is absent
                yield one

    def _enter(self, one: Visit, view: View, moved: Moved) -> None:
        tally, marks = self.tally, one.marks
        self._soft.follow(one, moved)
        if self.objects:
            scale = self._recipe.scale or 1
            self.objects = self.objects.following(one, moved, exact(self._head), scale)
        tally.removed_images += bool(one.old)
        tally.removed += one.old
        for (step_id, _), old in one.old.items():
            tally.count(old.marks, -1)
            tally.rows.subtract(_counted(old.picks))
            tally.mended += [(step_id, label) for label in one.mended(old)]
        if marks is None:
            name = "" if one.claim.stack else one.raster.name
            tally.forgotten.append((name, list(self._ledger.places(one.raster))))
            return
        tally.images += 1
        tally.united += len(one.old) > 1
        tally.sketched += marks.is_sketch and moved.new.grid == marks.size
        tally.count(marks, 1)
        tally.rows.update(_counted(moved.new))
        if self._keeps:
            learned = Learned(marks, moved.new, self._soft.staying(one))
            tally.entries.append(
                seal(learned, one.raster, one.claim.copy, one.claim.stack, self._id)
            )
        if self._judges:
            view.judge(marks, tally.fit)

    def _pool(self) -> None:
        """Makes this the lesson of all the workers."""
        tallies, shares = zip(*self._team.share((self.tally, self._soft.shares)), strict=True)
        self._soft.pool(shares)
        if self.objects:
            self.objects = reduce(ObjectSums.__add__, self._team.share(self.objects))
        self.tally = total = Tally()
        for tally in tallies:
            total.add(tally)
        keys = [(entry.key, entry.copy, entry.stack) for entry in total.entries if entry]
        if (
            self._rule.needs_ledger
            and len(tallies) > 1
            and any(len(set(x)) < len(x) for x in (keys, total.removed))
        ):
            raise ValueError("two workers were given the same image, which the ledger cannot count")

    def _backfill(self, record: StepRecord, labels: list[int]) -> None:
        """One worker fits the teachers, so that all have the same bits."""
        others, team = self._others, self._team
        if not (others and labels and others.counts[:1].any()):
            return
        head, sums = exact(self._head), others.sums
        with team.together():
            encoded = self._recipe.encoder_features()
            found = backfill.teachers(head, sums, labels, encoded) if team.leads else None
        found, steps = team.share(found)[0], [step.id for step in self._history.steps]
        for label, teacher in zip(labels, [] if found is None else found.T.tolist(), strict=False):
            name, taught = f"{self._id}:{label}", int(head.counts[label])
            record.backfills.append(Backfill(name, label, steps, teacher, taught))
            record.shares[name] = backfill.share_of_sums(teacher, sums.gram, sums.cross)


def _listed(counts: Counter[frozenset[int]]) -> list[tuple[tuple[int, ...], int]]:
    return sorted((tuple(sorted(labels)), count) for labels, count in counts.items() if count)


def _counted(picks: Picks) -> dict[int, int]:
    return dict(enumerate(torch.bincount(picks.labels - IGNORED).tolist(), IGNORED))
