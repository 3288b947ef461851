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

_MOST_CELLS = 2**12  # it costs their square. An image with more is left as it is


def propagate(scores: Tensor, cells: Tensor) -> Tensor:
    """(classes, h, w) scores, from their (h, w, d) cells."""
    return _mixed(scores, cells) if scores[0].numel() <= _MOST_CELLS else scores


def traceable(scores: Tensor, cells: Tensor) -> Tensor:
    few = torch.full((), cells.shape[0] * cells.shape[1]) <= _MOST_CELLS
    return _mixed(scores, cells).where(few, scores)


def shared(scores: Tensor, cells: Tensor) -> Tensor:
    """Each cell's scores from those of its likes alone."""
    passed = scores.flatten(1).T
    with torch.autocast(scores.device.type, enabled=False):
        directions = normalize(cells.flatten(0, 1).to(scores), dim=1)
        shares = (directions @ directions.T / _TEMPERATURE).softmax(1)
        for _ in range(_PASSES):
            passed = shares @ passed
    return passed.T.reshape(scores.shape)


def _mixed(scores: Tensor, cells: Tensor) -> Tensor:
    return _OWN_SHARE * scores + (1 - _OWN_SHARE) * shared(scores, cells)
