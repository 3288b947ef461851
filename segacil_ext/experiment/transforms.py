"""Geometry, applied to an image and its mask together."""

import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from segacil_ext.labels.classes import VOID

_SCALES = (0.5, 2.0)  # DeepLabv3's
_MEAN_COLOUR = (124, 116, 104)  # ImageNet's, which the encoders turn into zero


def augment(image: Tensor, mask: Tensor, crop_size: int) -> tuple[Tensor, Tensor]:
    """A random scale, crop and flip, drawn from torch's generator."""
    scale = float(torch.empty(()).uniform_(*_SCALES))
    image, mask = _resize(image, mask, max(1, round(scale * min(mask.shape))))
    fill = {tv_tensors.Image: _MEAN_COLOUR, tv_tensors.Mask: VOID}
    crop = v2.RandomCrop(crop_size, pad_if_needed=True, fill=fill)
    pair = v2.RandomHorizontalFlip()(crop(tv_tensors.Image(image), tv_tensors.Mask(mask)))
    return pair[0].as_subclass(Tensor), pair[1].as_subclass(Tensor)


def centre_square(image: Tensor, mask: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Scales the short side to `size` and crops the centre, as papers do."""
    image, mask = _resize(image, mask, size)
    return v2.functional.center_crop(image, [size]), v2.functional.center_crop(mask, [size])


def _resize(image: Tensor, mask: Tensor, short_side: int) -> tuple[Tensor, Tensor]:
    # A `Mask` would be resized with plain "nearest", half a pixel off its image.
    resize = v2.functional.resize
    mask = resize(mask[None].float(), [short_side], InterpolationMode.NEAREST_EXACT)[0].long()
    return resize(image, [short_side]), mask
