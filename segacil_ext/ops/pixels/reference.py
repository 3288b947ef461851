"""The operators of pixel rows in plain torch. csrc/cpu/patches.h draws a row."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.ops.pixels.axis import Axis
from segacil_ext.ops.reference import ramp

SCALES = 5
FILTERS = 1 + 5 * SCALES  # of each channel
REACH = 78  # pixels: 2 (1 + 2 + 4 + 8 + 16) for the blurs, and 16 for the last one's differences

_HALF_CHANGE = 0.02  # the change that gets half of a large one's byte

_SMOOTHING_STEPS = 2, 4, 8
_TAPS = {-2: 1, -1: 4, 1: 4, 2: 1}  # beside the pixel's own 6
_COLOUR_SPREAD = 0.02  # the distance in RGB, each from 0 to 1, that halves a pixel's weight
SMOOTHING_REACH = 2 * sum(_SMOOTHING_STEPS) + 2

# The bytes of a level of 1 and of a large change: for the channel itself, and at each scale.
Gains = Sequence[tuple[int, int]]


def filter_bank(channels: Tensor, gains: Gains) -> Tensor:
    """From float32 (K, H + 2 REACH, W + 2 REACH) within ±0.5, to int8 (K FILTERS, H, W).

    A channel gives its own level and then, for each of five blurs (σ = 1, 2.2, 4.6, 9.2 and 18.5):
    the level, what the blur took from it, the gradient's length and the Hessian's two eigenvalues.
    """
    filters = [_level_byte(_inside(channels, REACH), gains[0][0])]
    finer, margin = channels, REACH
    for step, (of_level, of_change) in zip((2**n for n in range(SCALES)), gains[1:], strict=True):
        level = blurred(finer, step)
        before, margin = _inside(finer, margin), margin - 2 * step
        at = _inside(level, margin)
        changes = before - at, *_derivatives(_inside(level, margin - step), step)
        filters += [
            _level_byte(at, of_level),
            *(_change_byte(c, of_change) for c in changes),
        ]
        finer = level
    return torch.cat([one[k : k + 1] for k in range(len(channels)) for one in filters])


def blurred(planes: Tensor, step: int) -> Tensor:
    """By [1 4 6 4 1] / 16, with its taps `step` apart. Each side loses 2 `step` pixels."""
    for dim in (1, 2):
        a, b, c, d, e = (shifted(planes, dim, 2 * step, tap * step) for tap in range(-2, 3))
        planes = (a + e + 4 * (b + d) + 6 * c) * 0.0625
    return planes


def shifted(planes: Tensor, dim: int, margin: int, offset: int) -> Tensor:
    """What lies inside that margin along one dimension, `offset` further on. It needs no size."""
    return planes[*[slice(None)] * dim, margin + offset : offset - margin or None]


def score(
    cells: Tensor, filters: Tensor, down: Axis, across: Axis, projection: Tensor, weight: Tensor
) -> Tensor:
    """Float32 (classes, H, W): the head's scores of each pixel's row, with no rounding of the row
    or of h. A row is the (h, w, d) `cells`, interpolated, and then the (F, H, W) `filters`."""
    rows = torch.cat([across.blend(down.blend(cells, 0), 1), filters.movedim(0, -1)], 2).double()
    return (ramp(rows, projection.double()) @ weight.double()).movedim(-1, 0).float()


def smooth(scores: Tensor, picture: Tensor) -> Tensor:
    """Smooths the (C, H, W) scores of a (3, H, W) picture, but not across its edges.

    A pixel is scored from its own row, so its scores are noisy. Each pass blends it with four
    others along one axis, which count for less the more their colour differs. The passes reach
    further and further, as in Dammertz and others' edge-avoiding à-trous filter.
    """
    guide = guide_of(picture)
    for step in _SMOOTHING_STEPS:
        for dim in (1, 2):
            scores = _smoothing_pass(scores, guide, dim, step)
    return scores


def guide_of(picture: Tensor) -> Tensor:
    return blurred(pad(picture, (2,) * 4, "replicate"), 1) / _COLOUR_SPREAD


def _smoothing_pass(scores: Tensor, guide: Tensor, dim: int, step: int) -> Tensor:
    margins = (0, 0) * (2 - dim) + (2 * step,) * 2 + (0, 0) * (dim - 1)
    wider, colours = (pad(planes, margins, "replicate") for planes in (scores, guide))
    total, weights = scores * 6, scores.new_full((), 6)
    for tap, nearness in _TAPS.items():
        score, colour = (shifted(planes, dim, 2 * step, tap * step) for planes in (wider, colours))
        squares = (colour - guide).square()
        weight = nearness / (1 + (squares[0] + squares[1] + squares[2]))
        total, weights = total + score * weight, weights + weight
    return total / weights


def _inside(planes: Tensor, margin: int, down: int = 0, across: int = 0) -> Tensor:
    return shifted(shifted(planes, 1, margin, down), 2, margin, across)


def _derivatives(level: Tensor, step: int) -> tuple[Tensor, Tensor, Tensor]:
    def at(down: int, across: int) -> Tensor:
        return _inside(level, step, down * step, across * step)

    x, y = (at(0, 1) - at(0, -1)) * 0.5, (at(1, 0) - at(-1, 0)) * 0.5
    xx, yy = at(0, 1) + at(0, -1) - 2 * at(0, 0), at(1, 0) + at(-1, 0) - 2 * at(0, 0)
    xy = ((at(1, 1) - at(1, -1)) - (at(-1, 1) - at(-1, -1))) * 0.25
    mean, spread = (xx + yy) * 0.5, _length((xx - yy) * 0.5, xy)
    return _length(x, y), mean + spread, mean - spread


def _length(a: Tensor, b: Tensor) -> Tensor:
    return (a * a + b * b).double().sqrt().float()  # a library's float32 root may be a bit off


def _level_byte(level: Tensor, gain: int) -> Tensor:
    return (level * gain).round().to(torch.int8)


def _change_byte(change: Tensor, gain: int) -> Tensor:
    return (gain * change / (_HALF_CHANGE + change.abs())).round().to(torch.int8)
