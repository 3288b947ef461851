"""Shares scores among the cells of an image whose features are alike.

The head scores each cell alone, so it may get one part of an object wrong. DINOv2 gives the parts
of one object similar features, and a mean over those evens that out.
"""

import torch
from torch import Tensor

from segacil_ext.features.likeness import shared

_OWN_SHARE = 0.5

_MOST_CELLS = 2**12  # it costs their square. An image with more is left as it is


def propagate(scores: Tensor, cells: Tensor) -> Tensor:
    """(classes, h, w) scores, from their (h, w, d) cells."""
    return _mixed(scores, cells) if scores[0].numel() <= _MOST_CELLS else scores


def traceable(scores: Tensor, cells: Tensor) -> Tensor:
    few = torch.full((), cells.shape[0] * cells.shape[1]) <= _MOST_CELLS
    return _mixed(scores, cells).where(few, scores)


def _mixed(scores: Tensor, cells: Tensor) -> Tensor:
    return _OWN_SHARE * scores + (1 - _OWN_SHARE) * shared(scores, cells)
