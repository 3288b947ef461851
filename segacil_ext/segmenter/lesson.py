"""The bookkeeping of one step of a `Segmenter`: which rows come and go, and what is recorded."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from segacil_ext.data.classes import BACKGROUND
from segacil_ext.encoders.base import Encoder
from segacil_ext.features import Cells
from segacil_ext.head.base import Head, Step
from segacil_ext.head.inputs import IGNORED
from segacil_ext.segmenter.history import Entry, History, Place, StepRecord
from segacil_ext.segmenter.inputs import Example
from segacil_ext.segmenter.ledger import Contribution, ImageId, hash_rows, seal
from segacil_ext.segmenter.policies import Adding, Revisiting
from segacil_ext.settings import ModelSettings
from segacil_ext.team import Team

_OTHER_ROWS = (
    "its features are not those that it was learned with, so they cannot be taken out; use the "
    "encoder precision, device, processor and thread count that learned it"
)


@dataclass(frozen=True)
class Visit:
    """An example, and what it is to take the place of."""

    example: Example
    id: ImageId
    copy: int
    earlier: dict[Place, Contribution]


class Lesson:
    def __init__(
        self,
        head: Head,
        names: Sequence[str],
        policy: Adding,
        team: Team,
        settings: ModelSettings,
        encoder: nn.Module,
    ) -> None:
        self._head, self._names, self._policy, self._team = head, list(names), policy, team
        self._keeps, self._revisit = settings.ledger and head.has_sums, settings.revisit
        self._in_float32 = not isinstance(encoder, Encoder) or encoder.precision == "float32"
        self._id = team.share(secrets.token_hex(8))[0]
        self._before = head.counts.tolist()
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
                earlier = {p: policy.ledger.open(image, p) for p in policy.superseded(image, copy)}
                if not all(self._can_take_out(one) for one in earlier.values()):
                    raise ValueError(
                        "it was learned before there was a ledger, so its rows cannot be checked"
                    )
            only = next(iter(earlier.values())) if len(earlier) == 1 else None
            if only and policy.is_settled(only, example.mask, example.held):
                continue
            if earlier or policy.learns:
                yield Visit(example, image, copy, earlier)

    def teach(
        self, step: Step, visits: Sequence[Visit], cells: Cells, marked: Tensor, labels: Tensor
    ) -> None:
        """`labels` are those of the masks, `marked`, with pseudo-labels added."""
        rows = self._head.canonical(self._head.checked(cells.rows))
        hashed = self._keeps or self._policy.needs_ledger
        hashes = map(hash_rows, cells.by_image(rows.cpu())) if hashed else [""] * len(visits)
        parts = (cells.by_image(values) for values in (rows, marked, labels))
        fresh = []
        for visit, grid, rows_hash, own, marks, guesses in zip(
            visits, cells.grids, hashes, *parts, strict=True
        ):
            made = Contribution(guesses, guesses != marks, visit.example.held, grid, rows_hash)
            if visit.earlier:
                made = replace(made, labels=marks, guessed=torch.zeros_like(made.guessed))
                with _blaming(visit.example):
                    made = self._supersede(step, visit, own, made)
            fresh.append(torch.full_like(marks, IGNORED) if visit.earlier else made.labels)
            self._enter(visit, made)
        if self._head.learns_by_batch:
            for own, own_labels in zip(cells.by_image(rows), fresh, strict=True):
                step.learn(own, own_labels)
        else:
            step.learn(rows, torch.cat(fresh))

    def pool(self) -> None:
        """Makes this the lesson of all the workers."""
        counted = self._images, self._removed_images, self._marked
        parts = self._team.share((*counted, self._entries, self._removed))
        images, removed_images, marked, entries, removed = zip(*parts, strict=True)
        self._images, self._removed_images, self._marked = (
            sum(images),
            sum(removed_images),
            Counter(),
        )
        for part in marked:
            self._marked.update(part)
        self._entries = [entry for part in entries for entry in part]
        self._removed = [place for part in removed for place in part]
        keys = [entry.key for entry in self._entries if entry]
        if self._policy.needs_ledger and any(len(set(x)) < len(x) for x in (keys, self._removed)):
            raise ValueError("two workers were given the same image, which the ledger cannot count")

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

    def _can_take_out(self, earlier: Contribution) -> bool:
        """Format version 1 kept no hash of the rows, and revisited on trust, in float32."""
        trusted = isinstance(self._policy, Revisiting) and self._in_float32
        return bool(earlier.rows_hash) or trusted

    def _supersede(
        self, step: Step, visit: Visit, rows: Tensor, made: Contribution
    ) -> Contribution:
        *others, last = visit.earlier.values()
        for earlier in visit.earlier.values():
            if earlier.rows_hash not in ("", made.rows_hash):
                raise ValueError(_OTHER_ROWS)
            self._marked[earlier.held] -= 1
        made = replace(self._policy.combine(last, made), rows_hash=last.rows_hash)
        step.relabel(rows, last.labels, made.labels)
        for earlier in others:
            step.relabel(rows, earlier.labels, torch.full_like(earlier.labels, IGNORED))
        self._removed += visit.earlier
        self._removed_images += 1
        return made

    def _enter(self, visit: Visit, made: Contribution) -> None:
        if not self._policy.learns:
            self._erased += self._policy.ledger.places(visit.id)
            return
        self._images += 1
        self._marked[made.held] += 1
        if self._keeps:
            self._entries.append(seal(visit.id, visit.copy, self._id, made))


@contextmanager
def _blaming(example: Example) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{example.name}: {error}") from error
