"""Scores from solved weights, and `ScoringHead`, which has nothing but those."""

import math
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from segacil_ext import ops
from segacil_ext.files.container import Contents, Tensors
from segacil_ext.head import inputs
from segacil_ext.head.base import NEVER, Head, require_classes, shaped_scores
from segacil_ext.ops import reference
from segacil_ext.settings import real

_SHARPNESS = 4

_NO_SUMS = (
    "this is a predict-only model, which has no sums; use the model that it was exported from"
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
    scores = ops.score(inputs.as_rows(features).to(projection.device), projection, weight)
    return shaped_scores(scores.mul_(balance_factors(counts, balance)), counts, features)


def balanced_staircase(head: Head, weight: Tensor, balance: float) -> tuple[Tensor, Tensor] | None:
    projection = head.tensors()["projection"]
    if projection.dtype != torch.int8 or head.constant:
        return None
    return projection, weight * balance_factors(head.counts, balance)


class ScoringHead(Head):
    """Scores exactly as the `AnalyticHead` that it was taken from, and cannot learn.

    Its tensors are "projection", "weight" (for h in levels), "counts" and "own_scores".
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

    def traceable(self, factors: Tensor, *, rounded: bool = True) -> nn.Module:
        """Its scores of (rows, d) features, each class's times its factor, in plain torch. Unless
        it is `rounded`, the staircase is the ramp through its steps."""
        return _Traceable(self, factors * balance_factors(self.counts, self.balance), rounded)

    def own_scores(self) -> Tensor:
        return self._held["own_scores"]

    def staircase(self) -> tuple[Tensor, Tensor] | None:
        return balanced_staircase(self, self._held["weight"], self.balance)

    def sharpness(self) -> float:
        return ridge_sharpness(self.counts)

    def adjust(self, *, balance: float | None = None, gamma: float | None = None) -> None:
        if gamma is not None:
            raise ValueError(_NO_SUMS)
        if balance is not None:
            self.balance = balance

    def exact(self) -> NoReturn:
        raise ValueError(_NO_SUMS)

    def without_sums(self) -> "ScoringHead":
        return self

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


class _Traceable(nn.Module):
    """float32 holds the staircase's integers exactly, and is what other runtimes are quick in."""

    def __init__(self, head: ScoringHead, factors: Tensor, rounded: bool) -> None:
        super().__init__()
        tensors, self.rounded = head.tensors(), rounded
        self.constant, self.staircase = head.constant, tensors["projection"].dtype == torch.int8
        dtype = torch.float32 if self.staircase else torch.float64
        self.projection = nn.Buffer(tensors["projection"].to(dtype))
        self.weight = nn.Buffer((tensors["weight"] * factors).to(dtype))
        self.floor = nn.Buffer(torch.where(tensors["counts"] == 0, NEVER, 0).float())

    def forward(self, rows: Tensor) -> Tensor:
        rows = inputs.with_constant(rows, self.constant)
        if self.staircase and not self.rounded:
            h = reference.ramp(rows, self.projection)
        elif self.staircase:
            levels, scale = reference.quantise(rows)
            h = reference.staircase(levels.float() @ self.projection, scale).float()
        else:
            h = reference.expand(rows, self.projection)
        scores: Tensor = (h @ self.weight).float() + self.floor
        return scores
