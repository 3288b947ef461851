"""A mask as its runs of equal values, row after row. They are few, so this is quick and small."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Runs = NDArray[np.void]  # each has a "value" and a "length"

_LONGEST = 2**16 - 1


def run_type(values: DTypeLike) -> np.dtype[np.void]:
    return np.dtype([("value", values), ("length", "<u2")])


def runs_of(values: NDArray[Any]) -> Iterator[Runs]:
    """Some at a time, so that a mask of noise is not held several times over."""
    flat = values.ravel()
    for first in range(0, len(flat), _LONGEST):
        some = flat[first : first + _LONGEST]
        starts = np.flatnonzero(np.append(True, some[1:] != some[:-1]))
        runs = np.empty(len(starts), run_type(values.dtype))
        runs["value"], runs["length"] = some[starts], np.diff(starts, append=len(some))
        yield runs


def spread(runs: Runs, shape: tuple[int, ...]) -> NDArray[Any]:
    return np.repeat(runs["value"], runs["length"]).reshape(shape)
