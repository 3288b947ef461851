"""A mask as its runs of equal values, row after row. They are few, so this is quick and small."""

import zlib
from collections.abc import Iterator
from pathlib import Path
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


def stamp_of(path: Path) -> tuple[int, ...]:
    """It changes whenever the file does."""
    status = path.stat() if path.exists() else None
    return (status.st_mtime_ns, status.st_ctime_ns, status.st_size) if status else ()


class Packed:
    """A decoded mask in a few kilobytes, so that a whole folder's are decoded once.

    `stamp` is that of its file, taken before the file was read.
    """

    def __init__(self, values: NDArray[Any], stamp: tuple[int, ...]) -> None:
        self.stamp, self.shape, self._type = stamp, values.shape, run_type(values.dtype)
        packer = zlib.compressobj(1)
        parts = [packer.compress(runs.tobytes()) for runs in runs_of(values)]
        self._runs = b"".join([*parts, packer.flush()])

    def values(self) -> NDArray[Any]:
        return spread(np.frombuffer(zlib.decompress(self._runs), self._type), self.shape)
