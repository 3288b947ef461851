"""A mask as its runs of equal values, row after row. They are few, so this is quick and small."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from segacil_ext.raster.plane import Plane
from segacil_ext.raster.windows import Size, Window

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


def spread(runs: Runs, size: Size) -> Plane:
    ends = runs["length"].cumsum(dtype=np.int64)

    def read(window: Window) -> NDArray[Any]:
        start, stop = window[0].start * size[1], window[0].stop * size[1]
        own = slice(np.searchsorted(ends, start, "right"), np.searchsorted(ends, stop) + 1)
        lengths = np.diff(ends[own].clip(max=stop), prepend=start)
        return np.repeat(runs["value"][own], lengths).reshape(-1, size[1])[:, window[1]]

    return Plane.made(size, read)
