"""A mask in a few kilobytes, so that a folder's are decoded once, and a large one can be kept."""

import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from segacil_ext.raster.plane import Array, Plane, assembled
from segacil_ext.raster.windows import Size, Window, overlap, size_of

_IN_MEMORY = 2**24  # bytes


class Spool:
    """Bytes that move to a temporary file in that folder, once they are many."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=str(folder))  # noqa: SIM115
        self._folder, self._lock = folder, threading.Lock()
        self.close = weakref.finalize(self, self._file.close)

    def put(self, data: bytes) -> slice:
        with self._lock:
            if (start := self._file.seek(0, 2)) + len(data) > _IN_MEMORY:
                self._folder.mkdir(parents=True, exist_ok=True)
            return slice(start, start + self._file.write(data))

    def get(self, place: slice) -> bytes:
        with self._lock:
            self._file.seek(place.start)
            return self._file.read(place.stop - place.start)


class _Piece(NamedTuple):
    window: Window
    dtype: np.dtype[Any]
    data: bytes | slice  # or its place in the spool


class Packed:
    """It is written in windows that do not overlap, in any order, and is then read in any."""

    def __init__(self, size: Size, spool: Spool | None = None) -> None:
        self.size, self._spool = size, spool
        self._pieces: list[_Piece] = []

    @classmethod
    def of(cls, values: Plane | Array) -> Self:
        packed = cls((plane := Plane.of(values)).size)
        for band in plane.bands():
            packed.write(band, plane.read(band))
        return packed

    def write(self, window: Window, values: Array) -> None:
        from imagecodecs import zstd_encode

        data = bytes(zstd_encode(values.tobytes(), 1))
        self._pieces.append(
            _Piece(window, values.dtype, self._spool.put(data) if self._spool else data)
        )

    def plane(self) -> Plane:
        rows = min(512, max(size_of(piece.window)[0] for piece in self._pieces))
        return Plane.made(self.size, self._read, (rows + -rows % 8, self.size[1]))

    def _read(self, window: Window) -> Array:
        own = (piece for piece in self._pieces if all(size_of(overlap(piece.window, window))))
        return assembled(window, ((piece.window, self._unpacked(piece)) for piece in own))

    def _unpacked(self, piece: _Piece) -> Array:
        from imagecodecs import zstd_decode

        values, data = np.empty(size_of(piece.window), piece.dtype), piece.data
        if isinstance(data, slice):
            assert self._spool
            data = self._spool.get(data)
        zstd_decode(data, out=values.reshape(-1).view(np.uint8).data)
        return values


def kept(plane: Plane) -> Plane:
    """For one that is read many times. If it is too large to hold, it is packed."""
    return Packed.of(plane).plane() if plane.block else plane
