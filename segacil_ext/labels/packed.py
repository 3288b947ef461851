"""A decoded mask in a few kilobytes, so that a whole folder's are decoded once."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def stamp_of(path: Path) -> tuple[int, ...]:
    """It changes whenever the file does."""
    status = path.stat() if path.exists() else None
    return (status.st_mtime_ns, status.st_ctime_ns, status.st_size) if status else ()


class Packed:
    """`stamp` is that of its file, taken before the file was read."""

    def __init__(self, values: NDArray[Any], stamp: tuple[int, ...]) -> None:
        from imagecodecs import zstd_encode

        self.stamp, self.shape, self._type = stamp, values.shape, values.dtype
        self._bytes = zstd_encode(values.tobytes(), 1)

    def values(self) -> NDArray[Any]:
        from imagecodecs import zstd_decode

        values = np.empty(self.shape, self._type)
        zstd_decode(self._bytes, out=values.reshape(-1).view(np.uint8).data)
        return values
