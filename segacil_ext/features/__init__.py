"""From images and marks to rows and labels. Only this package knows the kinds of row."""

from torch import nn

from segacil_ext.encoders.base import groups_objects
from segacil_ext.features.emphasis import EMPHASES
from segacil_ext.features.pixels import Pixels
from segacil_ext.features.recipe import Recipe
from segacil_ext.features.tiled import TiledCells
from segacil_ext.features.whole import WholeCells
from segacil_ext.settings import ModelSettings

__all__ = ["Recipe", "recipe_type", "zooms_for"]


def recipe_type(settings: ModelSettings) -> type[Recipe]:
    if settings.features == "pixels":
        return Pixels
    return WholeCells if settings.scale is None else TiledCells


def zooms_for(settings: ModelSettings, encoder: nn.Module) -> tuple[float, ...]:
    usual = EMPHASES[settings.emphasis].zooms if groups_objects(encoder) else (1.0,)
    return settings.zooms or usual
