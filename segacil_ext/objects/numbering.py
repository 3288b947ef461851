"""The objects of a labelled image: a plane of numbers from 1, with 0 elsewhere."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from segacil_ext.objects.splitting import split
from segacil_ext.raster.packed import kept
from segacil_ext.raster.plane import Array, Plane


def numbered(ids: Plane, given: Plane | None) -> Plane:
    """With none `given`, they are each class's connected regions. `ids` above 0 are classes."""
    if given is None:
        return kept(split(ids.map(partial(np.maximum, 0))).numbers)
    own = given.map(lambda numbers, labels: np.where(labels > 0, numbers, 0), ids)
    used = np.unique(np.concatenate([[0], *(np.unique(band[band > 0]) for band in own)]))
    return kept(own.map(lambda numbers: np.asarray(np.searchsorted(used, numbers), np.int32)))


def areas(numbers: Plane) -> NDArray[np.int64]:
    """Each number's pixels."""
    total = np.zeros(1, np.int64)
    for band in numbers:
        total = added(total, np.bincount(band.ravel()))
    return total


def added(first: Array, second: Array) -> Array:
    """Along the first axis, where the shorter has zeros."""
    shorter, longer = sorted((first, second), key=len)
    total = longer.astype(np.result_type(first, second))
    total[: len(shorter)] += shorter
    return total
