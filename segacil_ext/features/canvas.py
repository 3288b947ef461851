"""An image at the size at which it is worked on, read a window at a time."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.encoders.preprocessing import as_floats
from segacil_ext.errors import about
from segacil_ext.features.base import Size
from segacil_ext.ops.devices import moved
from segacil_ext.settings import MAX_PIXELS


def scaled_size(size: Size, scale: float) -> Size:
    height, width = (max(1, round(side * scale)) for side in size)
    if scale > 1 and height * width > MAX_PIXELS:
        message = (
            f"at scale {scale:g}, an image of {size[1]} × {size[0]} is past the limit of "
            f"{MAX_PIXELS:,} pixels"
        )
        raise about(ValueError(message), "scale")
    return height, width


class Canvas:
    def __init__(self, image: Tensor, scale: float, device: torch.device) -> None:
        self.original: Size = image.shape[1], image.shape[2]
        self.size, self.device = scaled_size(self.original, scale), device
        self._image = image if self.size == self.original else _resized(image, self.size)

    def window(self, rows: slice, columns: slice) -> Tensor:
        """Floats, on the device. Beyond the image, its border is repeated."""
        (height, width), top, left = self.size, max(rows.start, 0), max(columns.start, 0)
        inside = as_floats(moved(self._image[:, top : rows.stop, left : columns.stop], self.device))
        beyond = -columns.start, columns.stop - width, -rows.start, rows.stop - height
        return pad(inside.float().contiguous(), [max(side, 0) for side in beyond], "replicate")


def _resized(image: Tensor, size: Size) -> Tensor:
    """Pillow keeps bytes as bytes, and gives the same ones on every processor."""
    resized = torch.empty(
        len(image), *size, dtype=torch.uint8 if image.dtype == torch.uint8 else torch.float32
    )
    for band, out in zip(image, resized, strict=True):
        picture = Image.fromarray(band.to("cpu", resized.dtype).numpy())
        out.numpy()[:] = np.asarray(picture.resize(size[::-1], Image.Resampling.BILINEAR))
    return resized
