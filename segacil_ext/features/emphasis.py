"""What counts most in a pixel's row."""

from typing import NamedTuple

from segacil_ext.ops.pixels import Gains
from segacil_ext.raster.intake import Intake


class Emphasis(NamedTuple):
    gains: Gains  # of the filters
    cells: float  # the length of the encoder's part
    constant: float  # the head sees only a row's direction, and this gives a flat grey patch one
    zooms: tuple[float, ...]  # that DINOv2 sees, unless scales are given
    # Strokes run along the middle of things, and a sample favours small classes, so both give the
    # background less than its share of the rows.
    background_lead: float
    stages: tuple[str, ...]


EMPHASES = {
    # Brightness counts for half, since it changes with the light.
    "shapes": Emphasis(Gains(127, 127, 57), 1, 0.7, (0.5, 2.0), 0.15, ("blending",)),
    # A pixel's own bands tell what it is. Smoothing would wipe out a river that is one pixel wide.
    "bands": Emphasis(Gains(254, 51, 9), 0.25, 0.25, (0.5, 2.0), 0, ()),
    "even": Emphasis(Gains(254, 254, 57), 1, 0.3, (1.0,), 0.1, ("smoothing",)),
}


def emphasis_for(intake: Intake) -> str:
    return "bands" if intake.bands > 3 else "shapes"
