"""A head's tensors, as one object: a step takes effect by one assignment, or not at all."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from segacil_ext.files.container import Tensors
from segacil_ext.head import presumed, ridge, triangle
from segacil_ext.head.change import Change
from segacil_ext.head.deferred import Deferred
from segacil_ext.head.inputs import MAX_CLASSES
from segacil_ext.head.inverse import Inverse
from segacil_ext.head.projection import sum_dtype, unit
from segacil_ext.head.sums import Sums, widen
from segacil_ext.ops.reference import TOP

_NAMES = "projection", "gram", "cross", "counts"


@dataclass(eq=False)
class State:
    projection: Tensor
    sums: Sums
    gamma: float
    presumed: Change | None = None  # soft labels, which reach the weights and never the sums

    # Caches: each can be had again from the above.
    weight: Tensor | None = None  # Φ
    inverse: Inverse | None = None  # Ψ, after a Woodbury step
    spare: triangle.Spare = field(default_factory=triangle.Spare)  # passes from state to state
    snapped: Tensor | None = field(default=None, init=False)
    own: Tensor | None = field(default=None, init=False)
    used: bool = field(default=False, init=False)  # the weights have been asked for

    @classmethod
    def checked(cls, tensors: Tensors, gamma: float) -> Self:
        """A state from tensors that came from outside."""
        projection, gram, cross, counts = (tensors[n] for n in _NAMES)
        width, dtype = projection.shape[1], sum_dtype(projection)
        if counts.ndim != 1 or len(counts) > MAX_CLASSES or (counts < 0).any():
            raise ValueError("counts must hold the number of rows of each class")
        for name, tensor, shape, wanted in (
            ("gram", gram, (width, width), dtype),
            ("cross", cross, (width, len(counts)), dtype),
            ("counts", counts, (len(counts),), torch.int64),
        ):
            if tensor.shape != shape or tensor.dtype != wanted:
                raise ValueError(
                    f"{name} must be {wanted} {shape}, not {tensor.dtype} {tuple(tensor.shape)}"
                )
        if projection.dtype == torch.int8 and projection.min() < -TOP:
            raise ValueError(f"an int8 projection must lie within ±{TOP}")
        sums = Sums(gram, cross.contiguous(), counts)
        return cls(projection.contiguous(), sums, gamma, presumed.among(tensors))

    def tensors(self) -> Tensors:
        own = self.projection, self.sums.gram, self.sums.cross, self.sums.counts
        return dict(zip(_NAMES, own, strict=True)) | presumed.named(self.presumed)

    @cached_property
    def fitted(self) -> Sums:
        """What the weights are solved for."""
        return Sums(
            self.sums.held, *presumed.added(self.presumed, self.sums.cross, self.sums.counts)
        )

    @property
    def unit(self) -> float:
        return unit(self.projection)

    def solved(self) -> Tensor:
        """Φ, solved on first use."""
        if self.weight is None:
            if self.sums.classes:
                factor = ridge.factorise(self.sums, self.gamma, self.unit, self.spare)
                self.weight = ridge.solve(factor, self.fitted, self.unit)
            else:
                self.weight = self.sums.cross.double()
        self.used = True
        return self.weight

    def scoring_weight(self) -> Tensor:
        weight = self.solved()
        if self.snapped is None:
            self.snapped = ridge.scoring_weight(weight, self.projection)
        return self.snapped

    def own_scores(self) -> Tensor:
        if self.own is None:
            fitted = self.fitted
            self.own = ridge.own_scores(self.scoring_weight(), fitted.cross, fitted.counts)
        return self.own

    def take_inverse(self) -> tuple[Inverse, Tensor]:
        """Ψ and a copy of Φ, for the caller to update in place. This state gives Ψ up."""
        inverse, self.inverse = self.inverse, None
        if inverse is not None and self.weight is not None:
            return inverse, self.weight.clone()
        if not self.sums.classes:
            zeros = triangle.zeros(self.sums.width, torch.float64, self.projection.device)
            return Inverse(zeros.fill_diagonal_(1 / self.gamma)), self.sums.cross.double().clone()
        factor = ridge.factorise(self.sums, self.gamma, self.unit, self.spare)
        return Inverse(ridge.invert(factor)), ridge.solve(factor, self.fitted, self.unit)

    def after(self, change: Change, refusal: str) -> "State":
        """The next state. Where G stays, so does Ψ if it is held: Φ changes by Ψ ΔQ."""
        sums = change.applied_to(self.sums, refusal)
        state = State(self.projection, sums, self.gamma, self.presumed, spare=self.spare)
        if not change.grams and self.inverse is not None and self.weight is not None:
            shift = self.inverse.times(change.cross.to(self.weight)) * self.unit
            classes = max(self.sums.classes, shift.shape[1])
            weight = widen(self.weight, classes) + widen(shift, classes)
            state.weight = weight[:, : state.sums.classes].contiguous()
            state.inverse, self.inverse = self.inverse, None
        return state

    def deferring(self, rows: Tensor, change: Change) -> "State":
        """The next state, where `change` has those rows' part of Q and none of G."""
        gram = Deferred(self.sums.held, rows, self.projection, self.spare)
        whole = change + Change((), self.sums.cross, self.sums.counts)
        sums = Sums(gram, whole.cross, whole.counts)
        return State(self.projection, sums, self.gamma, self.presumed, spare=self.spare)

    def to(self, device: torch.device) -> "State":
        if device == self.projection.device:
            return self
        optional: Any = self.presumed, self.weight, self.inverse
        soft, weight, inverse = (part if part is None else part.to(device) for part in optional)
        sums = self.sums.to(device)
        return State(self.projection.to(device), sums, self.gamma, soft, weight, inverse)
