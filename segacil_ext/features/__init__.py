"""From images and marks to rows and labels. Only this package knows the kinds of row."""

from segacil_ext.features.pixels import Pixels
from segacil_ext.features.recipe import Recipe
from segacil_ext.features.tiled import TiledCells
from segacil_ext.features.whole import WholeCells
from segacil_ext.settings import ModelSettings

__all__ = ["Recipe", "recipe_type"]


def recipe_type(settings: ModelSettings) -> type[Recipe]:
    if settings.features == "pixels":
        return Pixels
    return WholeCells if settings.scale is None else TiledCells
