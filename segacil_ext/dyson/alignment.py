"""Trains the projection toward the prototypes, on one batch and on samples of every class."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from segacil_ext.dyson.state import State
from segacil_ext.settings import integer, real

# A batch is dealt out to at least this many updates, and to more if each would get over this many
# rows. A class may be in only a few batches, and one update for each learns it too slowly.
_UPDATES = 8
_UPDATE_ROWS = 128

# An update's samples of each class come in pairs, mirrored in its mean.
_PAIRS = 4

# Samples lack the correlations between features, so they are drawn wider than the class.
_WIDENING = 1.5


@dataclass(frozen=True)
class Settings:
    placeholders: int = 4
    learning_rate: float = 40.0
    balance: float = 0.3
    seed: int = 0

    def __post_init__(self) -> None:
        vars(self).update(
            placeholders=integer("placeholders", self.placeholders, 1),
            learning_rate=real("learning_rate", self.learning_rate, 1e6, positive=True),
            balance=real("balance", self.balance, 1),
            seed=integer("seed", self.seed, 0, math.inf),
        )


def align(state: State, rows: Tensor, slots: Tensor, settings: Settings) -> State:
    """The state after its updates on these unit rows, which it has already observed."""
    counts = state.counts[state.order].double()
    row_weights = counts**-settings.balance
    class_weights = counts * row_weights
    sample_slots = torch.arange(len(counts), device=rows.device).repeat(2 * _PAIRS)
    spreads = _WIDENING * state.variances.sqrt()
    # The rows learned so far name the batch, so there is no generator to save.
    random = np.random.RandomState(np.random.PCG64([settings.seed, int(state.counts.sum())]))

    affine, prototypes = state.affine, state.prototypes
    updates = max(_UPDATES, math.ceil(len(rows) / _UPDATE_ROWS))
    for update in range(updates):
        some = slice(update, None, updates)
        normal = torch.from_numpy(random.standard_normal((_PAIRS, *spreads.shape)))
        noise = normal.to(rows.device) * spreads
        samples = (state.means + torch.cat([noise, -noise])).flatten(0, 1)
        halves = row_weights[slots[some]], class_weights[sample_slots]
        _descend(
            affine,
            prototypes,
            state.inputs(torch.cat([rows[some], samples])),
            torch.cat([slots[some], sample_slots]),
            torch.cat([half / (2 * half.sum()) for half in halves])[:, None],
            settings.learning_rate,
        )
    return replace(state, projection=affine[:-1].clone(), bias=affine[-1:].clone())


def _descend(
    affine: Tensor, prototypes: Tensor, inputs: Tensor, slots: Tensor, weights: Tensor, rate: float
) -> None:
    """One step down the weighted cross-entropy of the inner products with the prototypes."""
    chances = (inputs @ (affine @ prototypes.T)).softmax(1)
    gradient = inputs.T @ (weights * (chances - one_hot(slots, len(prototypes))))
    # The step stops at the minimum of the loss's parabola along it. A rate that suits one encoder
    # would otherwise overshoot on another, whose variance lies in fewer directions.
    change = inputs @ (gradient @ (prototypes @ prototypes.T))
    deviations = change - (chances * change).sum(1, keepdim=True)
    curvature = (weights * chances * deviations.square()).sum()
    direction = gradient @ prototypes
    furthest = direction.square().sum() / curvature.clamp(min=torch.finfo(torch.float64).tiny)
    affine.addcmul_(direction, furthest.clamp(max=rate), value=-1)
