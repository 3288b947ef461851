"""`DysonHead`: an online, task-free classifier by nearest prototype."""

import threading
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from segacil_ext.dyson import simplex
from segacil_ext.dyson.alignment import Settings, align
from segacil_ext.dyson.state import State, unit_rows
from segacil_ext.files.container import Format, Tensors
from segacil_ext.fit import Method, StepReport
from segacil_ext.head import inputs, memory
from segacil_ext.head.base import Head, Step, require_classes, shaped_scores
from segacil_ext.ops.checks import MAX_FEATURES
from segacil_ext.settings import integer
from segacil_ext.team import Team

# Rows that are held in float64 at a time. A larger batch is learned as several, in its order.
_MOST_ROWS = 2**13

_replacing = threading.Lock()


class DysonHead(Head):
    """Projects a feature row, and predicts the class of the nearest simplex prototype.

    Teach it with `fit_step`. It learns batch by batch, and where a step ends makes no difference.

    Args:
        in_features: the size of a feature row. The classes and placeholders cannot outnumber it.
        placeholders: prototypes of no class, which bound the drift of the others (Theorem 2).
        learning_rate: the longest step of gradient descent.
        balance: in the loss, a row weighs its class's count to the power of -balance.
        seed: selects the placeholders and the Gaussian samples.
        ignore_index: the label of rows that are not learned, or None if all are.
    """

    kind = "dyson"
    file_format = Format("dyson")
    learns_by_batch = True

    def __init__(
        self,
        in_features: int = 256,
        *,
        placeholders: int = Settings.placeholders,
        learning_rate: float = Settings.learning_rate,
        balance: float = Settings.balance,
        seed: int = Settings.seed,
        ignore_index: int | None = 255,
    ) -> None:
        super().__init__(ignore_index)
        size = integer("in_features", in_features, 2, MAX_FEATURES)
        self._settings = settings = Settings(placeholders, learning_rate, balance, seed)
        simplex.require_room(settings.placeholders, 1, size)
        # The head's projection, and a step's with its working copies.
        memory.require(48 * size**2, torch.device("cpu"), f"a projection of width {size}")
        basis = simplex.placeholder_basis(size, settings.placeholders, settings.seed)
        self._state = State.empty(basis)

    @property
    def balance(self) -> float:
        """It is part of the training, so it cannot be changed."""
        return self._settings.balance

    def forward(self, features: Tensor, *, balanced: bool = True) -> Tensor:
        """Float64 scores, (N, classes) or (B, classes, h, w), on the features' device.

        A score is the projected row's inner product with a unit prototype, so the highest is the
        nearest's. The balance is in the projection: `balanced` changes nothing.
        """
        state = self._state
        rows = inputs.as_rows(self.checked(features))
        require_classes(state.counts)
        parts = (unit_rows(part.to(state.counts.device)) for part in rows.split(_MOST_ROWS))
        return shaped_scores(torch.cat([state.scores(p) for p in parts]), state.counts, features)

    def begin_step(self, method: Method, team: Team) -> Step:
        if team.size > 1:
            raise ValueError(
                "a DysonHead learns batch after batch, so workers cannot share its step"
            )
        if method != "auto":
            raise ValueError(f"a DysonHead has no Gram sum: method must be 'auto', not {method!r}")
        return _OnlineStep(self)

    def arguments(self) -> dict[str, Any]:
        own = {"in_features": self.in_features, "ignore_index": self.ignore_index}
        return {**own, **asdict(self._settings)}

    def tensors(self) -> Tensors:
        return dict(vars(self._state))

    def adopt(self, tensors: Tensors) -> None:
        self._state = State.checked(tensors, self.in_features, self._settings.placeholders)

    def move(self, device: torch.device) -> None:
        self._state = self._state.to(device)


class _OnlineStep(Step):
    def __init__(self, head: DysonHead) -> None:
        super().__init__(head)
        self._owner = head
        self._state = self._start = head._state

    def learn(self, features: Tensor, labels: Tensor) -> None:
        device = self._start.counts.device
        for rows, own in inputs.labelled_rows(features, labels, _MOST_ROWS):
            unit = unit_rows(rows.to(device))
            state, slots = self._state.observe(unit, own.to(device))
            self._state = align(state, unit, slots, self._owner._settings)

    def commit(self) -> StepReport:
        state, start = self._state, self._start
        rows = int(state.counts.sum() - start.counts.sum())
        with _replacing:
            if self._owner._state is not start:
                raise RuntimeError("the head was taught, moved or reloaded during the step")
            self._owner._state = state
        return StepReport(rows, len(state.counts), "online")
