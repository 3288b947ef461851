"""Smooths probabilities within a picture's edges. There, one sure pixel cannot outvote many."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import interpolate

from segacil_ext.encoders.preprocessing import resize
from segacil_ext.head.base import NEVER
from segacil_ext.ops import pixels
from segacil_ext.ops.devices import moved

_SHARPNESS = 6


def blend(scores: Tensor, picture: Tensor) -> Tensor:
    """(C, h, w) scores, of a picture of any size."""
    if picture.shape[1:] != scores.shape[1:] or picture.dtype != scores.dtype:
        picture = resize(picture, *scores.shape[1:]).float()
    picture = moved(picture, scores.device)
    return _through(pixels.smooth, scores, picture)


def traceable(scores: Tensor, picture: Tensor) -> Tensor:
    return _through(pixels.reference.smooth, scores, picture)


def traceable_resized(scores: Tensor, picture: Tensor) -> Tensor:
    return traceable(
        scores, interpolate(picture[None], scores.shape[1:], mode="bilinear", antialias=True)[0]
    )


def _through(smooth: Callable[[Tensor, Tensor], Tensor], scores: Tensor, picture: Tensor) -> Tensor:
    """The results are scores again: 1 for a class that is certain."""
    smoothed = smooth((scores * _SHARPNESS).softmax(0), picture)
    return smoothed.log_().mul_(1 / _SHARPNESS).add_(1).clamp_(min=NEVER)
