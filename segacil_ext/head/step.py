"""One step of an `AnalyticHead`. It builds a change beside the head's sums, and never in them."""

import zlib
from collections.abc import Callable

import torch
from torch import Tensor

from segacil_ext import ops
from segacil_ext.files.container import raw_bytes
from segacil_ext.fit import Method, StepReport
from segacil_ext.head import memory
from segacil_ext.head.base import Head, Step
from segacil_ext.head.change import Change
from segacil_ext.head.inputs import IGNORED, as_rows
from segacil_ext.head.inverse import Inverse
from segacil_ext.head.panels import Panels
from segacil_ext.head.state import State
from segacil_ext.head.sums import widen
from segacil_ext.ops.blocks import spans
from segacil_ext.team import Team

NEVER_LEARNED = (
    "cannot relabel: these rows were not learned with those old labels, or were already moved"
)

# A row costs 4 width² operations by Woodbury, against width³ / 3 for the factorisation that it
# saves, which also runs further from the processor's peak.
_WIDTH_PER_WOODBURY_ROW = 9

# Enough rows for the products with Ψ to run at BLAS speed; few enough for S to cost nothing.
_WOODBURY_ROWS = 256

# Replaces a head's state by what a function makes of it, and returns that.
Update = Callable[[Callable[[State], State]], State]


class Recursion:
    """Ψ and Φ, carried through a step by Theorem 1."""

    def __init__(self, start: State) -> None:
        self._start = start
        self._held: tuple[Inverse, Tensor] | None = None
        self._accurate = torch.ones((), dtype=torch.bool, device=start.projection.device)

    def add_rows(self, features: Tensor, labels: Tensor, classes: int) -> None:
        for rows in spans(len(features), _WOODBURY_ROWS):
            self.add_expanded(
                ops.expand(features[rows], self._start.projection), labels[rows], classes
            )

    def add_expanded(self, levels: Tensor, labels: Tensor, classes: int) -> None:
        start = self._start
        if self._held is None and start.inverse is None:
            purpose = f"Woodbury at width {start.sums.width}"
            memory.require(16 * start.sums.width**2, start.projection.device, purpose)
        inverse, weight = self._held or start.take_inverse()
        with torch.inference_mode():  # may write to Ψ whichever mode it was made in
            weight = widen(weight, classes)
            self._held = inverse, weight
            h = levels.double() * start.unit
            self._accurate = self._accurate & inverse.update(h, labels, weight)

    def result(self) -> tuple[Inverse, Tensor] | None:
        return self._held if self._accurate else None


class AnalyticStep(Step):
    def __init__(
        self,
        head: Head,
        start: State,
        update: Update,
        method: Method,
        team: Team,
    ) -> None:
        super().__init__(head)
        if team.size > 1 and method == "woodbury":
            raise ValueError("Woodbury updates cannot be shared among workers; use 'gram'")
        self._start, self._update, self._team = start, update, team
        self._may_choose = method == "auto" and team.size == 1
        self._recursion = Recursion(start)
        also = self._recursion.add_rows if method == "woodbury" else None
        spare = start.spare
        self._added = Panels(start.projection, start.sums if team.size == 1 else None, spare, also)
        self._removed = Panels(start.projection, None, spare)
        self._change = Change.none(start.sums)
        self._rows = 0
        self._deferred: Tensor | None = None

    def learn(self, features: Tensor, labels: Tensor) -> None:
        self._added.add(features, labels)

    def relabel(self, features: Tensor, old: Tensor, new: Tensor) -> None:
        projection = self._start.projection
        old, new = (labels.to(features.device) for labels in (old, new))
        self._added.add(features, new.masked_fill(old != IGNORED, IGNORED))
        self._removed.add(features, old.masked_fill(new != IGNORED, IGNORED))
        moves = ((old != new) & (old != IGNORED) & (new != IGNORED)).flatten()
        if moves.any():
            parts = as_rows(features)[moves], old.flatten()[moves], new.flatten()[moves]
            rows, old, new = (part.to(projection.device) for part in parts)
            self._change += Change.relabelling(rows, old, new, projection)

    def close(self) -> None:
        if self._may_choose and not self._added.begun and self._woodbury_pays():
            self._added.also = self._recursion.add_rows
        only_adds = not (self._removed.rows or self._change.removes)
        if self._added.also and only_adds and (few := self._added.take_few(_WOODBURY_ROWS)):
            self._deferred, labels = few
            levels = ops.expand(self._deferred, self._start.projection)
            self._change = Change.labelling(levels, labels)
            self._recursion.add_expanded(levels, labels, len(self._change.counts))
        elif added := self._added.close():
            self._change = added + self._change
        if removed := self._removed.close():
            self._change += -removed
        self._rows = self._added.rows
        if self._team.size > 1:
            self._pool()

    def commit(self) -> StepReport:
        state = self._update(self._next_state)
        used = "woodbury" if state.inverse is not None else "gram"
        return StepReport(self._rows, state.sums.classes, used)

    def _next_state(self, current: State) -> State:
        """`current` is the starting state, unless another thread's step has overtaken this one."""
        if current.projection is not self._start.projection:
            raise RuntimeError("the head was moved or reloaded during the step")
        if not len(self._change.counts):
            return current
        if self._deferred is None:
            state = current.after(self._change, NEVER_LEARNED)
        else:
            state = current.deferring(self._deferred, self._change)
        carried = self._recursion.result()
        if carried and current is self._start and not self._change.removes:
            state.inverse, state.weight = carried
        return state

    def _pool(self) -> None:
        """Makes this step the sum of all the workers' steps."""
        start, team = self._start, self._team
        projection = zlib.crc32(raw_bytes(start.projection))
        identity = start.sums.counts.tolist(), projection, self._head.constant
        identities, rows = zip(*team.share((identity, self._rows)), strict=True)
        if any(other != identity for other in identities):
            raise ValueError("the workers' heads differ: they need one seed, size and history")
        self._rows, self._change = sum(rows), self._change.pooled(team)

    def _woodbury_pays(self) -> bool:
        start = self._start
        small = self._added.rows * _WIDTH_PER_WOODBURY_ROW < start.sums.width
        return small and start.inverse is not None and start.used
