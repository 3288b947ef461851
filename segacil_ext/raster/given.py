"""From whatever a caller gives as an image to a `Raster`."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from segacil_ext.raster.images import from_pillow, read_picture, with_alpha
from segacil_ext.raster.intake import Intake
from segacil_ext.raster.picture import Picture
from segacil_ext.raster.raster import Raster

AnyImage = Tensor | Image.Image | NDArray[Any] | str | os.PathLike[str]


def as_picture(image: object, intake: Intake, name: str = "the image") -> Picture | Tensor:
    """A tensor is taken as it is, and all else as a file would be read."""
    if isinstance(image, str | os.PathLike):
        return read_picture(Path(image))
    if isinstance(image, Image.Image):
        return from_pillow(image, name)
    if isinstance(image, np.ndarray):
        return _from_array(image, intake, name)
    if not isinstance(image, Picture | Tensor):
        raise TypeError(
            f"an image must be a tensor, array, PIL image or path, not {type(image).__name__}"
        )
    return image


def as_raster(given: object, intake: Intake, name: str = "the image") -> Raster:
    if isinstance(image := as_picture(given, intake, name), Picture):
        values, valid = intake.planes(image)
        return Raster(values, image.name, is_deep=image.is_deep, valid=valid)
    if image.dtype != torch.uint8 and not image.is_floating_point():
        raise TypeError(f"an image must be uint8 or floating point, not {image.dtype}")
    bands = 3 + len(intake.extras)
    if image.ndim != 3 or len(image) != bands or not image.numel():
        raise ValueError(f"an image must have shape ({bands}, H, W), not {tuple(image.shape)}")
    return Raster(image.detach().as_subclass(Tensor), name)


def _from_array(array: NDArray[Any], intake: Intake, name: str) -> Picture | Tensor:
    """As image libraries give them: (H, W), or (H, W, bands). Or else (bands, H, W)."""
    usual = intake.bands in (0, 3)
    counts = (1, 3, 4) if usual else (intake.bands,)
    if array.ndim == 3 and len(array) == (intake.bands or 3) and array.shape[2] not in counts:
        array = array.transpose(1, 2, 0)
    bands = array[..., None] if array.ndim == 2 else array
    if bands.ndim != 3 or bands.shape[2] not in counts:
        shapes = "(H, W) or (H, W, 3)" if usual else f"(H, W, {intake.bands})"
        raise ValueError(f"an array must have shape {shapes}, not {array.shape}")
    alpha = bands[..., 3] if usual and bands.shape[2] == 4 else None
    bands = bands[..., :3] if usual else bands
    if np.ma.is_masked(bands):
        alpha = np.asarray(~np.ma.getmaskarray(bands).all(2))
    bands = np.asarray(bands)
    if bands.size and (intake.ranges or not usual or bands.dtype in (np.uint8, np.uint16)):
        return with_alpha(bands.copy(), alpha, name)
    order = [0, 0, 0] if bands.shape[2] == 1 else list(intake.channels)
    return torch.from_numpy(bands[..., order]).movedim(-1, 0)
