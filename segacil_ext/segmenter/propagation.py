"""Shares scores among the cells of an image whose features are alike.

The head scores each cell alone, so it may get one part of an object wrong. DINOv2 gives the parts
of one object similar features, and a mean over those evens that out. This is label propagation, as
in Zhu and Ghahramani, cut short after a few passes.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

_TEMPERATURE = 0.1  # a cell whose cosine is lower by this counts for e times less
_PASSES, _OWN_SHARE = 4, 0.5

MOST_CELLS = 2**12  # it costs their square. An image with more is left as it is


def propagate(scores: Tensor, features: Tensor) -> Tensor:
    """(cells, classes) scores, from their (cells, d) features."""
    with torch.autocast(scores.device.type, enabled=False):
        directions = normalize(features.to(scores), dim=1)
        shares, shared = (directions @ directions.T / _TEMPERATURE).softmax(1), scores
        for _ in range(_PASSES):
            shared = shares @ shared
    return _OWN_SHARE * scores + (1 - _OWN_SHARE) * shared
