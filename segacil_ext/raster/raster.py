"""`Raster`: an image as a model works on it."""

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.files.container import raw_bytes
from segacil_ext.raster.intake import as_tensor
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.windows import Size, Window, bands, overlap, size_of, whole
from segacil_ext.settings import MAX_PIXELS

_BLOCK = 1024  # a side, in which a raster that is too large to hold is resized


class Raster:
    """Red, green, blue and any further bands, as bytes or as floats. It is read in windows.

    It `is_deep` if its file has more than 8 bits, so that its values depend on a range. It has data
    only where it is `valid`, if it has that plane.
    """

    def __init__(
        self,
        values: Tensor | Plane,
        name: str = "the image",
        *,
        is_deep: bool = False,
        valid: Plane | None = None,
    ) -> None:
        if isinstance(values, Plane) and not values.block:
            values = as_tensor(np.ascontiguousarray(values.whole()))
        self._values, self.name, self.is_deep, self.valid = values, name, is_deep, valid
        self.is_held = isinstance(values, Tensor)
        self.size: Size = (
            values.size if isinstance(values, Plane) else (values.shape[1], values.shape[2])
        )
        corner = self._inside(whole((1, 1)))
        self.shape, self.dtype, self.device = (len(corner), *self.size), corner.dtype, corner.device

    def read(self, window: Window) -> Tensor:
        """(bands, rows, columns). Beyond the image, its border is repeated."""
        (rows, columns), (height, width) = window, self.size
        inside = self._inside(overlap(window, whole(self.size)))
        beyond = -columns.start, columns.stop - width, -rows.start, rows.stop - height
        if max(beyond) <= 0:
            return inside
        return pad(inside.contiguous(), [max(side, 0) for side in beyond], "replicate")

    def resized(self, size: Size) -> "Raster":
        if size == self.size:
            return self
        if max(map(math.prod, (size, self.size))) <= MAX_PIXELS:
            return Raster(_resized(self.read(whole(self.size)), size), self.name)

        def read(window: Window) -> Array:
            return self.read_resized(size, window, self.shape[0]).movedim(0, -1).numpy()

        side = max(16, _BLOCK * size[0] // max(size[0], self.size[0]))
        return Raster(Plane(size, read, (side, side)).kept((side, side)), self.name)

    def at_most(self, size: Size) -> Tensor:
        """All of it: as it is if that can be held, and otherwise at that size."""
        own = self if math.prod(self.size) <= MAX_PIXELS else self.resized(size)
        return own.read(whole(own.size))

    def read_resized(self, size: Size, window: Window, bands: int) -> Tensor:
        """A window of its first bands at that size. Only the pixels around it are resized."""
        if size == self.size:
            return self.read(window)[:bands]
        source, box, inside = [], [], []
        for span, own, side in zip(window, self.size, size, strict=True):
            ends = [end * own / side for end in (span.start, min(span.stop, side))]
            first = max(0, int(ends[0] - own / side) - 1)
            source.append(slice(first, int(ends[1] + own / side) + 2))
            box.append([end - first for end in ends])
            inside.append(min(span.stop, side) - span.start)
        (top, bottom), (left, right) = box
        values = _resized(
            self._inside(overlap((source[0], source[1]), whole(self.size)))[:bands],
            inside,
            (left, top, right, bottom),
        )
        return Raster(values).read(whole(size_of(window)))

    @cached_property
    def id(self) -> bytes:
        """A hash of its pixels, which is the same for bytes and for those bytes as floats.

        Ledgers are sealed by it, so it must never change.
        """
        if self.dtype == torch.uint8:
            return self._hash(torch.uint8, Tensor.byte)
        floats = (self.read(band).cpu().float() for band in bands(self.size))
        if all(band.equal(_levels(band) / 255) for band in floats):
            return self._hash(torch.uint8, _levels)
        return self._hash(torch.float32, Tensor.float)

    def _hash(self, dtype: torch.dtype, convert: Callable[[Tensor], Tensor]) -> bytes:
        digest = hashlib.sha256(f"{self.shape}{dtype}".encode())
        for band in self._values.bands() if isinstance(self._values, Plane) else bands(self.size):
            digest.update(raw_bytes(convert(self.read(band).cpu()).movedim(0, -1)))
        return digest.digest()

    def _inside(self, window: Window) -> Tensor:
        values = self._values
        return as_tensor(values.read(window)) if isinstance(values, Plane) else values[:, *window]


def _resized(
    values: Tensor, size: Sequence[int], box: tuple[float, float, float, float] | None = None
) -> Tensor:
    """By Pillow, which keeps bytes as bytes, and gives the same ones on every processor."""
    dtype = torch.uint8 if values.dtype == torch.uint8 else torch.float32
    resized = torch.empty(len(values), *size, dtype=dtype)
    for band, out in zip(values, resized, strict=True):
        picture = Image.fromarray(band.to("cpu", dtype).numpy())
        out.numpy()[:] = np.asarray(
            picture.resize((size[1], size[0]), Image.Resampling.BILINEAR, box)
        )
    return resized


def _levels(floats: Tensor) -> Tensor:
    return (floats.float() * 255).round().clamp(0, 255).byte()
