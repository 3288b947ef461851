"""`Raster`: an image as a model works on it."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.files.container import raw_bytes
from segacil_ext.raster.windows import Size, Window, bands, size_of, whole


class Raster:
    """Red, green, blue and any further bands, as bytes or as floats. It is read in windows.

    It `is_deep` if its file has more than 8 bits, so that its values depend on a range.
    """

    def __init__(self, values: Tensor, name: str = "the image", *, is_deep: bool = False) -> None:
        self._values, self.name, self.is_deep = values, name, is_deep
        self.shape, self.dtype, self.device = tuple(values.shape), values.dtype, values.device
        self.size: Size = values.shape[1], values.shape[2]

    def read(self, window: Window) -> Tensor:
        """(bands, rows, columns). Beyond the image, its border is repeated."""
        (rows, columns), (height, width) = window, self.size
        top, left = max(rows.start, 0), max(columns.start, 0)
        inside = self._values[:, top : rows.stop, left : columns.stop]
        beyond = -columns.start, columns.stop - width, -rows.start, rows.stop - height
        if max(beyond) <= 0:
            return inside
        return pad(inside.contiguous(), [max(side, 0) for side in beyond], "replicate")

    def resized(self, size: Size) -> "Raster":
        return self if size == self.size else Raster(_resized(self._values, size), self.name)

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
        values = _resized(self._values[:bands, *source], inside, (left, top, right, bottom))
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
        for band in bands(self.size):
            digest.update(raw_bytes(convert(self.read(band).cpu()).movedim(0, -1)))
        return digest.digest()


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
