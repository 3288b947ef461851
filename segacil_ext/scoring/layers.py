"""An image's whole prediction, packed, for whatever has to see all of it."""

from collections.abc import Iterable

from segacil_ext.raster.packed import Packed
from segacil_ext.raster.plane import Plane
from segacil_ext.raster.windows import Size, Window
from segacil_ext.scoring.scorer import Prediction


def gathered(
    size: Size, windows: Iterable[tuple[Window, Prediction]]
) -> tuple[Plane, Plane, Plane | None]:
    """Its mask, its confidence, and any heights."""
    layers: dict[int, Packed] = {}
    for window, made in windows:
        for place, values in enumerate(made):
            if values is not None:
                layers.setdefault(place, Packed(size)).write(window, values.cpu().numpy())
    mask, confidence, *heights = (layer.plane() for layer in layers.values())
    return mask, confidence, heights[0] if heights else None
