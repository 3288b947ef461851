"""From images and masks to rows and labels."""

from torch import nn

from segacil_ext.encoders.cache import FeatureCache
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.errors import about
from segacil_ext.features import pixels
from segacil_ext.features.base import Featuriser, Rows
from segacil_ext.features.cells import WholeCells
from segacil_ext.features.pixels import Pixels
from segacil_ext.features.tiled import Tiled, TiledCells
from segacil_ext.ops.pixels import FILTERS as BAND_FILTERS

__all__ = [
    "BAND_FILTERS",
    "Featuriser",
    "Pixels",
    "Rows",
    "Tiled",
    "WholeCells",
    "make",
    "row_size",
]


def make(
    encoder: nn.Module,
    preprocessing: Preprocessing,
    cache: FeatureCache | None,
    features: str,
    scale: float | None,
    extra_bands: int,
) -> Featuriser:
    if features == "pixels":
        return Pixels(encoder, preprocessing, cache, scale or 1, extra_bands)
    if scale is None:
        return WholeCells(encoder, preprocessing, cache)
    return TiledCells(encoder, preprocessing, cache, scale)


def row_size(encoder_features: int, features: str, extra_bands: int = 0) -> int:
    if features == "pixels":
        return pixels.row_size(encoder_features, extra_bands)
    if not encoder_features:
        raise about(ValueError("with no encoder, the features must be pixels"), "pixels")
    return encoder_features
