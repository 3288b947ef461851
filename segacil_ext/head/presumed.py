"""Soft labels for rows that a head has learned: a change to Q and the counts, held beside the sums.

The sums thus stay those of real labels, which can be checked, merged and taken out.
"""

import torch
from torch import Tensor

from segacil_ext.files.container import Tensors
from segacil_ext.head.change import Change
from segacil_ext.head.sums import widen

NAMES = "presumed_cross", "presumed_counts"

_KEEPS_ONE_IN = 10  # of a class's rows. With fewer, balance would raise its score without bound


def added(presumed: Change | None, cross: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Q and the counts, with those labels. A class with no rows stays empty."""
    if presumed is None:
        return cross, counts
    more, rows = (widen(t, len(counts))[..., : len(counts)] for t in named(presumed).values())
    least = (counts + _KEEPS_ONE_IN - 1) // _KEEPS_ONE_IN
    return cross + more, torch.maximum(counts + rows, least) * (counts > 0)


def trimmed(presumed: Change) -> Change | None:
    """Without the classes at its end that have none."""
    used = (presumed.cross.any(0) | presumed.counts.bool()).nonzero()
    classes = int(used.max()) + 1 if len(used) else 0
    cross, counts = presumed.cross[:, :classes].contiguous(), presumed.counts[:classes]
    return Change((), cross, counts) if classes else None


def named(presumed: Change | None) -> Tensors:
    return dict(zip(NAMES, (presumed.cross, presumed.counts), strict=True)) if presumed else {}


def among(tensors: Tensors) -> Change | None:
    """From a head's tensors."""
    if NAMES[0] not in tensors:
        return None
    (cross, counts), own = (tensors[name] for name in NAMES), tensors["cross"]
    if (cross.shape, cross.dtype) != ((len(own), *counts.shape), own.dtype):
        raise ValueError("the presumed labels do not fit the sums")
    return Change((), cross, counts)
