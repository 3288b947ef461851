"""Keeps the backfills in step with the images that come and go."""

from collections.abc import Iterable, Mapping, Sequence

from segacil_ext.head.analytic import exact
from segacil_ext.head.base import Head
from segacil_ext.learning import backfill
from segacil_ext.learning.history import History, Share
from segacil_ext.learning.move import Moved
from segacil_ext.learning.visits import Visit


class SoftLabels:
    """`shares` is how the visits so far have changed each of the history's backfills."""

    def __init__(self, head: Head, history: History, names: Sequence[str]) -> None:
        self._head, self._history, self._names = head, history, names
        self._backfills = {one.id: (one, label) for one, label in history.backfills(names)}
        self._teaching = {step.id: step.backfills for step in history.steps}
        self.shares: dict[str, Share] = {}
        self._given: dict[str, Share] = {}

    def staying(self, visit: Visit) -> frozenset[str]:
        """An image has no more need of a backfill whose class its marks cover."""
        if not (visit.old and visit.marks):
            return frozenset()
        own, covers = (
            [*visit.old.values()][-1].backfills & self._backfills.keys(),
            visit.marks.covers,
        )
        return frozenset(name for name in own if self._backfills[name][1] not in covers)

    def would_change(self, visit: Visit) -> bool:
        own = (old.backfills & self._backfills.keys() for old in visit.old.values())
        return any(names != self.staying(visit) for names in own)

    def follow(self, visit: Visit, moved: Moved) -> None:
        changes = [(self.staying(visit), moved.new, 1)]
        changes += [(old.backfills, old.picks, -1) for old in visit.old.values()]
        for names, picks, sign in changes:
            for name in names & self._backfills.keys():
                teacher, rows = self._backfills[name][0].teacher, moved.labelled_rows(picks)[0]
                self._add(name, backfill.share_of_rows(teacher, rows, exact(self._head)), sign)
        for (step_id, _), old in visit.old.items():
            for one in self._teaching[step_id]:
                rows_lost = visit.lost_rows(old, self._backfills[one.id][1])
                self._add(one.id, backfill.lost(one.teacher, rows_lost))

    def presume(self) -> None:
        """For a copy of a model's head, whose steps leave no record: it gets the shares so far."""
        head = exact(self._head)
        was, now = (
            backfill.presumed(self._history, self._names, head.sums, s)
            for s in (self._given, self.shares)
        )
        head.presume(now + -was)
        self._given = dict(self.shares)

    def pool(self, workers: Iterable[Mapping[str, Share]]) -> None:
        self.shares = {}
        for shares in workers:
            for name, share in shares.items():
                self._add(name, share)

    def _add(self, name: str, share: Share, sign: int = 1) -> None:
        self.shares[name] = backfill.added(self.shares.get(name), share, sign)
