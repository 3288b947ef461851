"""The size at which an encoder sees an image."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from segacil_ext.errors import about
from segacil_ext.ops.blocks import spans
from segacil_ext.settings import NEEDED_PIXELS, integer

# A strip is squeezed to max_pixels / this, or its one row of cells could outnumber a square's.
THINNEST = 32

_BAND_PIXELS = 2**21  # of a large image, that stand in floating point at a time


@dataclass(frozen=True)
class Preprocessing:
    """An image keeps its own size within these bounds, and its aspect as nearly as it can."""

    max_pixels: int = 2048**2
    min_pixels: int = 1
    multiple: int = 1  # of each side
    side: int = 0  # of the square that every image becomes, for a network that takes no other

    def __post_init__(self) -> None:
        vars(self)["max_pixels"] = integer(
            "max_pixels", self.max_pixels, max(self.min_pixels, THINNEST**2), 2**63
        )

    def within(self, max_pixels: int | None, min_pixels: int | None = None) -> Self:
        """A bound that is asked for moves the other out of its way, unless that is asked for too.

        Only an encoder's wish for more than it needs gives way.
        """
        if min_pixels is not None and self.side:
            message = f"this encoder sees every image as {self.side} x {self.side} pixels"
            raise about(ValueError(message), "min_pixels")
        most = max(self.max_pixels, min_pixels or 0)
        if max_pixels is not None:
            most = integer("max_pixels", max_pixels, 0, 2**63)
        least = min_pixels or min(self.min_pixels, max(most, NEEDED_PIXELS))
        return replace(self, max_pixels=most, min_pixels=least)

    def size(self, height: int, width: int) -> tuple[int, int]:
        if self.side:
            return self.side, self.side
        pixels = height * width
        scale = math.sqrt(min(max(pixels, self.min_pixels), self.max_pixels) / pixels)
        height, width = (
            max(1, round(min(side * scale, self.max_pixels / THINNEST) / self.multiple))
            for side in (height, width)
        )
        return height * self.multiple, width * self.multiple

    def __call__(self, image: Tensor) -> Tensor:
        """A (3, H, W) image at its size. If that is a new one, uint8 becomes floats in [0, 1].

        A GPU would round otherwise, and an image's rows must not depend on where it was held.
        """
        size = self.size(*image.shape[1:])
        return image if size == image.shape[1:] else resize(image.cpu(), *size)


def resize(image: Tensor, height: int, width: int) -> Tensor:
    """Bilinear and antialiased, to floats."""
    bands = (image[:, rows] for rows in spans(image.shape[1], _BAND_PIXELS // image.shape[2] + 1))
    narrow = torch.cat([_resize(as_floats(band), band.shape[1], width) for band in bands], 1)
    return _resize(narrow, height, width)


def as_floats(image: Tensor) -> Tensor:
    if image.dtype == torch.uint8:  # by a tensor: a GPU would multiply by a number's reciprocal
        return image.float() / torch.full((), 255.0, device=image.device)
    return image


def _resize(image: Tensor, height: int, width: int) -> Tensor:
    wide = image[None].to(torch.promote_types(image.dtype, torch.float32)).contiguous()
    resized: Tensor = interpolate(wide, (height, width), mode="bilinear", antialias=True)
    return resized[0]
