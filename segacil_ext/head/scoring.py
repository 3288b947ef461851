"""Scores from solved weights, and `ScoringHead`, which has nothing but those."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor

from segacil_ext import ops
from segacil_ext.files.container import Contents, Tensors
from segacil_ext.head import inputs
from segacil_ext.head.base import NEVER, Head, require_classes, shaped_scores
from segacil_ext.ops import reference
from segacil_ext.settings import real

_SHARPNESS = 4

_NO_SUMS = (
    "this is a predict-only model, which has no sums; use the model that it was exported from, "
    "which learns offline too if it is made self-contained"
)


def balance_factors(counts: Tensor, balance: float) -> Tensor:
    """Each class's rows to the power -balance, scaled so that the largest class has 1."""
    rows = counts.tolist()
    return counts.new_tensor(
        [(max(rows) / max(n, 1)) ** balance for n in rows], dtype=torch.float64
    )


def ridge_sharpness(counts: Tensor) -> float:
    """A ridge score is about 1 for the right class and 0 for the rest. The logarithm gives such a
    clear case the same probability, however many classes there are."""
    return _SHARPNESS + math.log(max(1, int(counts.count_nonzero()) - 1))


def ridge_scores(
    features: Tensor, projection: Tensor, weight: Tensor, counts: Tensor, balance: float
) -> Tensor:
    """From checked features."""
    require_classes(counts)
    factors = balance_factors(counts, balance)  # first, or it would wait for a GPU's scores
    scores = ops.score(inputs.as_rows(features).to(projection.device), projection, weight)
    return shaped_scores(scores.mul_(factors), counts, features)


def balanced_staircase(
    head: Head, weight: Tensor, counts: Tensor, balance: float
) -> tuple[Tensor, Tensor] | None:
    projection = head.tensors()["projection"]
    if projection.dtype != torch.int8 or head.constant:
        return None
    return projection, weight * balance_factors(counts, balance)


class ScoringHead(Head):
    """Scores exactly as the `AnalyticHead` that it was taken from, and cannot learn.

    Its tensors are "projection", "weight" (for h in levels), "counts" (presumed rows included)
    and "own_scores".
    """

    kind = "predict-only"

    def __init__(
        self, tensors: Tensors, balance: float, ignore_index: int | None, constant: float = 0
    ) -> None:
        super().__init__(ignore_index, constant)
        self.balance = balance
        self.adopt(tensors)

    @classmethod
    def require_learning(cls) -> NoReturn:
        raise ValueError(_NO_SUMS)

    @property
    def balance(self) -> float:
        return self._balance

    @balance.setter
    def balance(self, value: float) -> None:
        self._balance = real("balance", value, 1)

    def forward(self, features: Tensor, *, balanced: bool = True) -> Tensor:
        projection, weight, counts = (self._held[n] for n in ("projection", "weight", "counts"))
        balance = self.balance if balanced else 0
        return ridge_scores(self.checked(features), projection, weight, counts, balance)

    def traceable(
        self, factors: Tensor, leads: Tensor, *, rounded: bool
    ) -> Callable[[Tensor], Tensor]:
        """Its scores of (rows, d) features in plain torch, times `factors` and plus `leads`. Unless
        it is `rounded`, the staircase is the ramp through its steps."""
        is_int8 = self._held["projection"].dtype == torch.int8
        # float32 holds the staircase's integers exactly, and is what other runtimes are quick in.
        dtype = torch.float32 if is_int8 else torch.float64
        projection = self._held["projection"].to(dtype)
        factors = factors * balance_factors(self.counts, self.balance)
        weight = (self._held["weight"] * factors).to(dtype)
        offsets = leads.masked_fill(self.counts == 0, NEVER).float()

        def expand(rows: Tensor) -> Tensor:
            if not is_int8:
                return reference.expand(rows, projection)
            if not rounded:
                return reference.ramp(rows, projection)
            levels, scale = reference.quantise(rows)
            return reference.staircase(levels.float() @ projection, scale).float()

        def scores(rows: Tensor) -> Tensor:
            return (expand(inputs.with_constant(rows, self.constant)) @ weight).float() + offsets

        return scores

    def own_scores(self) -> Tensor:
        return self._held["own_scores"]

    def staircase(self) -> tuple[Tensor, Tensor] | None:
        return balanced_staircase(self, self._held["weight"], self.counts, self.balance)

    def sharpness(self) -> float:
        return ridge_sharpness(self.counts)

    def adjust(self, *, balance: float | None = None, gamma: float | None = None) -> None:
        if gamma is not None:
            raise ValueError(_NO_SUMS)
        if balance is not None:
            self.balance = balance

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("balance", "ignore_index", "constant")}

    def tensors(self) -> Tensors:
        return dict(self._held)

    def adopt(self, tensors: Tensors) -> None:
        projection, weight, counts = tensors["projection"], tensors["weight"], tensors["counts"]
        fits = weight.shape == (*projection.shape[1:], *counts.shape) and weight.ndim == 2
        if not fits or tensors["own_scores"].shape != counts.shape:
            raise ValueError("the weights do not fit the projection and the classes")
        self._held = tensors

    def move(self, device: torch.device) -> None:
        self._held = {name: tensor.to(device) for name, tensor in self._held.items()}

    @classmethod
    def from_contents(cls, contents: Contents) -> "ScoringHead":
        return cls(contents.tensors, **contents.settings)
