"""Which pixels of a mask are learned. It depends on the mask's regions alone, and not on their ids.

Neighbouring pixels are nearly the same row, so a sample of a full mask teaches as much as all of
it. Each pixel has a fixed rank, and is picked if that is below its class's rate. A small change to
a mask therefore changes few picks.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from segacil_ext.head.inputs import IGNORED, MAX_CLASSES
from segacil_ext.ops.blocks import spans

_ONE_IN = 32  # of a full mask's pixels
_FEWEST, _MOST, _MOST_PAINTED = 2**12, 2**17, 2**19

# Roberts's R2 sequence, 2³² / p and 2³² / p² for the plastic number p. The pixels below any rank
# lie evenly over the image, with none of the clumps of a random sample.
_DOWN, _ACROSS = np.uint32(0xC13FA9A9), np.uint32(0x91E10DA6)

_BAND_PIXELS = 2**20


def pixels_to_learn(mask: Tensor) -> Tensor:
    """The more of a mask is unlabelled, the more of the rest is picked: all of it from four
    fifths on, as in a scribble."""
    counts = _counts(labels := mask.cpu().numpy())
    sampled = min(max(labels.size / _ONE_IN, _FEWEST), _MOST)
    painted = min((labels.size - int(counts.sum())) / 4, _MOST_PAINTED)
    return _sample(labels, counts, max(sampled, painted))


def cells_to_learn(grid: Tensor) -> Tensor:
    """Every labelled one, unless there are very many."""
    return _sample(labels := grid.numpy(), _counts(labels), _MOST)


def _counts(labels: NDArray[np.integer]) -> NDArray[np.int64]:
    counts = np.zeros(MAX_CLASSES + 1, np.int64)
    for rows in _bands(labels):
        counts += np.bincount(labels[rows].ravel() - IGNORED, minlength=len(counts))
    return counts[1:]


def _sample(labels: NDArray[np.integer], counts: NDArray[np.int64], budget: float) -> Tensor:
    limits = np.append(np.ceil(_rates(counts, budget) * 2**32), 0).astype(np.int64)  # IGNORED last
    width, picks = labels.shape[1], []
    across = np.arange(width, dtype=np.uint32) * _ACROSS
    for rows in _bands(labels):
        ranks = np.arange(rows.start, rows.stop, dtype=np.uint32)[:, None] * _DOWN + across
        picks.append(np.flatnonzero(ranks < limits[labels[rows]]) + rows.start * width)
    return torch.from_numpy(np.concatenate(picks))


def _rates(counts: NDArray[np.int64], budget: float) -> NDArray[np.float64]:
    """A class's share of the budget grows with the root of its pixels, which keeps thin and rare
    classes. One that has fewer pixels than its share is picked whole, and leaves the rest."""
    sampled = sorted(counts[counts > 0].tolist(), reverse=True)
    while sampled:
        level = budget / math.fsum(map(math.sqrt, sampled))
        if level < math.sqrt(sampled[-1]):
            return np.minimum(1, level / np.sqrt(np.maximum(counts, 1)))
        budget -= sampled.pop()
    return np.ones(len(counts))


def _bands(labels: NDArray[np.integer]) -> Iterator[slice]:
    return spans(len(labels), _BAND_PIXELS // labels.shape[1] + 1)
