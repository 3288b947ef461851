"""A head's tensors, as one object: a step takes effect by one assignment, or not at all."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from segacil_ext.files.container import Tensors
from segacil_ext.head import presumed, ridge, triangle
from segacil_ext.head.change import Change
from segacil_ext.head.inputs import MAX_CLASSES
from segacil_ext.head.projection import sum_dtype, unit
from segacil_ext.head.sums import Sums, widen
from segacil_ext.ops import floats
from segacil_ext.ops.reference import TOP


@dataclass(eq=False)
class State:
    projection: Tensor
    sums: Sums
    gamma: float
    presumed: Change | None = None  # soft labels, which reach the weights and never the sums

    # Caches: each can be had again from the above.
    weight: Tensor | None = None  # Φ
    inverse: Tensor | None = None  # Ψ, after a Woodbury step. The CPU keeps its lower triangle.
    spare: triangle.Spare = field(default_factory=triangle.Spare)  # passes from state to state
    snapped: Tensor | None = field(default=None, init=False)
    own: Tensor | None = field(default=None, init=False)
    used: bool = field(default=False, init=False)  # the weights have been asked for

    @classmethod
    def checked(cls, tensors: Tensors, gamma: float) -> Self:
        """A state from tensors that came from outside."""
        projection, gram, cross, counts = (tensors[n] for n in ("projection", *Sums.__match_args__))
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
        return {"projection": self.projection, **vars(self.sums), **presumed.named(self.presumed)}

    @cached_property
    def fitted(self) -> Sums:
        """What the weights are solved for."""
        return Sums(
            self.sums.gram, *presumed.added(self.presumed, self.sums.cross, self.sums.counts)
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

    def take_inverse(self) -> tuple[Tensor, Tensor]:
        """Ψ and a copy of Φ, for the caller to update in place. This state gives Ψ up."""
        inverse, self.inverse = self.inverse, None
        if inverse is not None and self.weight is not None:
            return inverse, self.weight.clone()
        if not self.sums.classes:
            inverse = triangle.zeros(len(self.sums.gram), torch.float64, self.projection.device)
            return inverse.fill_diagonal_(1 / self.gamma), self.sums.cross.double().clone()
        factor = ridge.factorise(self.sums, self.gamma, self.unit, self.spare)
        return ridge.invert(factor), ridge.solve(factor, self.fitted, self.unit)

    def after(self, change: Change, refusal: str) -> "State":
        """The next state. Where G stays, so does Ψ if it is held: Φ changes by Ψ ΔQ."""
        sums = change.applied_to(self.sums, refusal)
        state = State(self.projection, sums, self.gamma, self.presumed, spare=self.spare)
        if not change.grams and self.inverse is not None and self.weight is not None:
            shift = floats.multiply_symmetric(self.inverse, change.cross.to(self.inverse))
            shift *= self.unit
            classes = max(self.sums.classes, shift.shape[1])
            weight = widen(self.weight, classes) + widen(shift, classes)
            state.weight = weight[:, : state.sums.classes].contiguous()
            state.inverse, self.inverse = self.inverse, None
        return state

    def to(self, device: torch.device) -> "State":
        if device == self.projection.device:
            return self
        inverse = self.inverse if self.inverse is None else triangle.symmetric(self.inverse.tril())
        optional: Any = self.presumed, self.weight, inverse
        soft, weight, inverse = (part if part is None else part.to(device) for part in optional)
        sums = self.sums.to(device)
        return State(self.projection.to(device), sums, self.gamma, soft, weight, inverse)
