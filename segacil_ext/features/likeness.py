"""Passes values among the cells of an image whose features are alike.

This is label propagation, as in Zhu and Ghahramani, cut short after a few passes.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

_TEMPERATURE = 0.1  # a cell whose cosine is lower by this counts for e times less
_PASSES = 4


def shared(scores: Tensor, cells: Tensor) -> Tensor:
    """Each cell's (classes, h, w) scores from those of its likes alone. `cells` are (h, w, d)."""
    passed = scores.flatten(1).T
    with torch.autocast(scores.device.type, enabled=False):
        directions = normalize(cells.flatten(0, 1).to(scores), dim=1)
        shares = (directions @ directions.T / _TEMPERATURE).softmax(1)
        for _ in range(_PASSES):
            passed = shares @ passed
    return passed.T.reshape(scores.shape)
