"""What the transformer's operators take. csrc/cpu/tokens.h draws the layouts."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

BUNDLE = 32  # tokens that lie side by side
ROW_GROUP = 8  # outputs whose weights are interleaved
ROTATION = 32  # features that one Hadamard matrix mixes
KEY_BLOCK = 64  # keys that share the scales of their probabilities and values


@dataclass(frozen=True, eq=False)
class Norm:
    """LayerNorm's parameters."""

    gain: Tensor
    shift: Tensor
    epsilon: float


@dataclass(frozen=True, eq=False)
class Layer:
    """A linear layer from `pack`: rotated weights, as bytes with a scale for each output."""

    inputs: int
    values: Tensor  # int8 (outputs / 8, words, 8, 4), with outputs and inputs padded to 32
    scales: Tensor
    sums: Tensor  # int32, of each output's bytes
    bias: Tensor  # not padded

    @cached_property
    def rows(self) -> Tensor:
        """The `values` as a plain matrix."""
        return self.values.transpose(1, 2).reshape(len(self.scales), -1)


def padded(tensor: Tensor, axis: int, multiple: int) -> Tensor:
    """With zeros at the end of an axis, which is counted from the last."""
    missing = -tensor.shape[axis] % multiple
    return pad(tensor, (0, 0) * (-1 - axis) + (0, missing)) if missing else tensor


def bundled(tokens: Tensor) -> Tensor:
    """(images, tokens, features) to (bundles, features, 32). Each image starts a new bundle."""
    whole = padded(tokens.to(torch.float32), -2, BUNDLE)
    return whole.reshape(-1, BUNDLE, tokens.shape[-1]).mT.contiguous()


def unbundled(bundles: Tensor, tokens: int) -> Tensor:
    """Back to (images, tokens, features)."""
    return bundles.mT.reshape(-1, tokens + -tokens % BUNDLE, bundles.shape[1])[:, :tokens]
