"""The bookkeeping of one step of a `Segmenter`: which rows come and go, and what is recorded."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from segacil_ext.data.classes import BACKGROUND
from segacil_ext.encoders.base import Encoder
from segacil_ext.features import Featuriser, Rows
from segacil_ext.head.base import Head, Step
from segacil_ext.head.inputs import IGNORED
from segacil_ext.segmenter.history import Entry, History, Place, StepRecord
from segacil_ext.segmenter.inputs import Example
from segacil_ext.segmenter.ledger import Contribution, ImageId, hash_rows, seal
from segacil_ext.segmenter.policies import Adding, Revisiting
from segacil_ext.segmenter.visit import Visit
from segacil_ext.settings import ModelSettings
from segacil_ext.team import Team

_OTHER_ROWS = (
    "its features are not those that it was learned with, so they cannot be taken out; use the "
    "scale, encoder precision, device, processor and thread count that learned it"
)


class Lesson:
    def __init__(
        self,
        head: Head,
        names: Sequence[str],
        policy: Adding,
        team: Team,
        settings: ModelSettings,
        featuriser: Featuriser,
    ) -> None:
        self._head, self._names, self._policy, self._team = head, list(names), policy, team
        self._keeps, self._revisit = settings.ledger and head.has_sums, settings.revisit
        self._featuriser, encoder = featuriser, featuriser.encoder
        self._in_float32 = not isinstance(encoder, Encoder) or encoder.precision == "float32"
        self._id = team.share(secrets.token_hex(8))[0]
        self._before = head.counts.tolist()
        self._rows: Counter[int] = Counter()  # that each class gains
        self._copies: Counter[bytes] = Counter()
        self._images = self._removed_images = 0
        self._marked: Counter[frozenset[int]] = Counter()
        self._entries: list[Entry | None] = []
        self._removed: list[Place] = []
        self._erased: list[Place] = []

    def visits(self, examples: Iterable[Example]) -> Iterator[Visit]:
        """Looks each example up, and passes over those that would change nothing."""
        policy = self._policy
        for example in examples:
            image, copy = ImageId(example.image), 1
            if self._keeps or policy.needs_ledger:
                copy = self._copies[image.content] = self._copies[image.content] + 1
            with _blaming(example):
                visit = self._visit(example, image, copy)
            if (visit.earlier or policy.learns) and not self._is_settled(visit):
                yield visit

    def marks(self, visits: Sequence[Visit], rows: Rows) -> Tensor:
        """The masks' label for each row."""
        return torch.cat(list(map(Visit.needed_labels, visits, rows.grids, rows.counts)))

    def teach(
        self, step: Step, visits: Sequence[Visit], rows: Rows, marked: Tensor, labels: Tensor
    ) -> None:
        """`labels` are those of the masks, `marked`, with pseudo-labels added."""
        values = self._head.canonical(self._head.checked(rows.values))
        hashed = self._keeps or self._policy.needs_ledger
        parts = map(rows.by_image, (values, values.cpu() if hashed else values, marked, labels))
        fresh = []
        for visit, grid, own, on_cpu, marks, guesses in zip(
            visits, rows.grids, *parts, strict=True
        ):
            hashes = [hash_rows(on_cpu[part]) if hashed else "" for part in visit.parts()]
            mine, mask = visit.parts()[0], visit.mask if self._keeps_mask(visit) else None
            guessed, held = (guesses != marks)[mine], visit.example.held
            made = Contribution(guesses[mine], guessed, held, grid, hashes[0], visit.picks, mask)
            if visit.earlier:
                with _blaming(visit.example):
                    made = self._supersede(step, visit, own, made, hashes[1:])
            fresh.append(torch.full_like(marks, IGNORED) if visit.earlier else made.labels)
            self._enter(visit, made)
        if self._head.learns_by_batch:
            for own, own_labels in zip(rows.by_image(values), fresh, strict=True):
                step.learn(own, own_labels)
        else:
            step.learn(values, torch.cat(fresh))

    def pool(self) -> None:
        """Makes this the lesson of all the workers."""
        counted = self._images, self._removed_images, self._marked, self._rows
        parts = self._team.share((*counted, self._entries, self._removed))
        images, removed_images, marked, rows, entries, removed = zip(*parts, strict=True)
        self._images, self._removed_images = sum(images), sum(removed_images)
        self._marked, self._rows = Counter(), Counter()
        for their_marked, their_rows in zip(marked, rows, strict=True):
            self._marked.update(their_marked)
            self._rows.update(their_rows)
        self._entries = [entry for part in entries for entry in part]
        self._removed = [place for part in removed for place in part]
        keys = [entry.key for entry in self._entries if entry]
        if self._policy.needs_ledger and any(len(set(x)) < len(x) for x in (keys, self._removed)):
            raise ValueError("two workers were given the same image, which the ledger cannot count")

    def has_rows(self, label: int) -> bool:
        """Whether that class will have any, once the lesson is pooled and the head has it."""
        return sum(self._before[label : label + 1]) + self._rows[label] > 0

    def record(self, history: History, notes: dict[str, Any]) -> None:
        """Once the head has learned it."""
        counts = self._head.counts.tolist()
        had = {BACKGROUND, *(label for label, count in enumerate(self._before) if count)}
        record = StepRecord(
            self._id,
            self._images,
            sum(counts) - sum(self._before),
            list(self._names),
            [self._names[label] for label, n in enumerate(counts) if n and label not in had],
            sorted((tuple(sorted(held)), n) for held, n in self._marked.items() if n),
            notes,
            self._revisit,
            "kept" if self._keeps else "none",
            self._entries,
            self._removed,
            self._removed_images,
        )
        history.erase(set(self._erased))
        history.steps.append(record)
        history.seal(self._head)

    def _visit(self, example: Example, image: ImageId, copy: int) -> Visit:
        policy, mask = self._policy, example.mask
        earlier = {p: policy.ledger.open(image, p) for p in policy.superseded(image, copy)}
        if not all(self._can_take_out(one) for one in earlier.values()):
            raise ValueError(
                "it was learned before there was a ledger, so its rows cannot be checked"
            )
        if earlier:
            mask = policy.whole_mask(list(earlier.values())[-1], mask, example.held)
        picks = self._featuriser.picks(mask)
        if any((one.picks is None) != (picks is None) for one in earlier.values()):
            raise ValueError(_OTHER_ROWS)
        return Visit(example, image, copy, earlier, mask, picks)

    def _is_settled(self, visit: Visit) -> bool:
        only, *others = visit.earlier.values() or [None]
        if only is None or others or not only.grid:
            return False
        labels, mask = visit.labels(only.grid), visit.mask if self._keeps_mask(visit) else None
        guessed = torch.zeros_like(labels, dtype=torch.bool)
        marked = Contribution(labels, guessed, visit.example.held, picks=visit.picks, mask=mask)
        return self._policy.is_settled(only, marked)

    def _keeps_mask(self, visit: Visit) -> bool:
        return self._revisit and visit.picks is not None

    def _can_take_out(self, earlier: Contribution) -> bool:
        """Format version 1 kept no hash of the rows, and revisited on trust, in float32."""
        trusted = isinstance(self._policy, Revisiting) and self._in_float32
        return bool(earlier.rows_hash) or trusted

    def _supersede(
        self, step: Step, visit: Visit, rows: Tensor, made: Contribution, hashes: Sequence[str]
    ) -> Contribution:
        entries, (mine, *theirs) = list(visit.earlier.values()), visit.parts()
        for earlier, found in zip(entries, hashes, strict=True):
            if earlier.rows_hash not in ("", found):
                raise ValueError(_OTHER_ROWS)
            self._marked[earlier.held] -= 1
            self._rows.subtract(_counted(earlier.labels))
        made, leaving = (
            self._policy.combine(entries[-1], made),
            list(zip(entries, theirs, strict=True)),
        )
        if visit.picks is None:  # the same rows, so only those whose label changes cost anything
            last, _ = leaving.pop()
            made = replace(made, rows_hash=last.rows_hash)
            step.relabel(rows, last.labels, made.labels)
        else:
            step.learn(rows[mine], made.labels)
        for earlier, part in leaving:
            step.relabel(rows[part], earlier.labels, torch.full_like(earlier.labels, IGNORED))
        self._removed += visit.earlier
        self._removed_images += 1
        return made

    def _enter(self, visit: Visit, made: Contribution) -> None:
        if not self._policy.learns:
            self._erased += self._policy.ledger.places(visit.id)
            return
        self._images += 1
        self._rows.update(_counted(made.labels))
        self._marked[made.held] += 1
        if self._keeps:
            self._entries.append(seal(visit.id, visit.copy, self._id, made))


def _counted(labels: Tensor) -> dict[int, int]:
    return dict(enumerate(torch.bincount(labels - IGNORED).tolist(), IGNORED))


@contextmanager
def _blaming(example: Example) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{example.name}: {error}") from error
