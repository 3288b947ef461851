"""Smooths the scores of pixels, but not across the image's edges.

A pixel is scored from its own row, so its scores are noisy. Each pass blends it with four others
along one axis, which count for less the more their colour differs. The passes reach further and
further, as in Dammertz and others' edge-avoiding à-trous filter.
"""

from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.ops.pixels.reference import blurred, shifted

_STEPS = 2, 4, 8
_TAPS = {-2: 1, -1: 4, 1: 4, 2: 1}  # beside the pixel's own 6
_COLOUR_SPREAD = 0.02  # the distance in RGB, each from 0 to 1, that halves a pixel's weight

REACH = 2 * sum(_STEPS) + 2


def smooth(scores: Tensor, picture: Tensor) -> Tensor:
    """(C, H, W) scores of a (3, H, W) picture."""
    guide = blurred(pad(picture, (2,) * 4, "replicate"), 1) / _COLOUR_SPREAD
    for step in _STEPS:
        for dim in (1, 2):
            scores = _pass(scores, guide, dim, step)
    return scores


def _pass(scores: Tensor, guide: Tensor, dim: int, step: int) -> Tensor:
    margins = (0, 0) * (2 - dim) + (2 * step,) * 2 + (0, 0) * (dim - 1)
    wider, colours = (pad(planes, margins, "replicate") for planes in (scores, guide))
    total, weights = scores * 6, scores.new_full((), 6)
    for tap, nearness in _TAPS.items():
        score, colour = (shifted(planes, dim, 2 * step, tap * step) for planes in (wider, colours))
        weight = nearness / (1 + (colour - guide).square().sum(0))
        total, weights = total.addcmul(score, weight), weights + weight
    return total / weights
