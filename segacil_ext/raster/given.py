"""From whatever a caller gives as an image to a `Raster`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from segacil_ext.ops.devices import with_float64
from segacil_ext.raster.images import from_pillow, read_picture, with_alpha
from segacil_ext.raster.intake import Intake, Levels, measure
from segacil_ext.raster.picture import Picture
from segacil_ext.raster.raster import Raster

AnyImage = Tensor | Image.Image | NDArray[Any] | str | os.PathLike[str]

_DEEP = torch.uint16, torch.int16, torch.int32


def as_picture(image: object, intake: Intake, name: str = "the image") -> Picture | Tensor:
    """A tensor of bytes or floats is taken as it is, and all else as a file would be read."""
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
    return _as_measured(image, name) if _is_measured(image, intake) else image


def as_raster(given: object, intake: Intake, name: str = "the image") -> Raster:
    if isinstance(given, Raster):
        return given
    image = as_picture(given, intake, name)
    if intake.floats == "raw" and not (isinstance(image, Tensor) and image.is_floating_point()):
        raise ValueError(
            "this model has learned floats that were not from 0 to 1, so it cannot know how to "
            "prepare a file or bytes; give it a tensor that is prepared as those were"
        )
    if isinstance(image, Picture):
        values, valid = intake.planes(image)
        return Raster(values, image.name, is_deep=image.is_deep, valid=valid)
    if image.dtype != torch.uint8 and not image.is_floating_point():
        raise TypeError(f"an image must be uint8 or floating point, not {image.dtype}")
    wanted, bands = [*intake.channels, *intake.extras], intake.bands or 3
    is_grey = bands == 3 and image.shape[:1] == (1,)
    if image.ndim != 3 or not (is_grey or len(image) in (len(wanted), bands)) or not image.numel():
        raise ValueError(f"an image must have shape ({bands}, H, W), not {tuple(image.shape)}")
    image = image.detach().as_subclass(Tensor).to(with_float64(image.device))
    if len(image) != len(wanted):
        image = image[[0, 0, 0] if is_grey else wanted]
    return Raster(image, name)


def is_unusual(image: object) -> bool:
    """A tensor that a new model must suit itself to."""
    return (
        isinstance(image, Tensor) and image.ndim == 3 and (len(image) != 3 or image.dtype in _DEEP)
    )


def is_raw(image: object) -> bool:
    """Floats that lie further from 0 to 1 than resizing or noise would take them."""
    if not (isinstance(image, Tensor) and image.is_floating_point() and image.numel()):
        return False
    return bool(image.min() < -0.5 or image.max() > 1.5)


def levels_of(images: Sequence[Tensor], *, takes_any_floats: bool) -> list[Levels]:
    """Floats in [0, 1] need no range."""
    floats = (own for own in images if own.is_floating_point() and not takes_any_floats)
    is_wide = not all(-0.01 <= own.min() <= own.max() <= 1.01 for own in floats)
    if is_wide or images[0].dtype in _DEEP:
        return [measure(_as_measured(own, "an image")) for own in images]
    bands = 3 if len(images[0]) == 1 else len(images[0])
    return [Levels(bands, bands == 3, 1, [])]


def _is_measured(image: Picture | Tensor, intake: Intake) -> TypeGuard[Tensor]:
    if not isinstance(image, Tensor) or image.ndim != 3:
        return False
    return image.dtype in _DEEP or (intake.floats == "measured" and image.is_floating_point())


def _as_measured(image: Tensor, name: str) -> Picture:
    values = image.detach().cpu() if image.dtype in _DEEP else image.detach().cpu().float()
    picture = with_alpha(values.movedim(0, -1).numpy().copy(), None, name)
    return replace(picture, in_colour=len(image) == 3)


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
