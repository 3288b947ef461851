"""What counts most in a pixel's row."""

from typing import NamedTuple

from segacil_ext.ops.pixels import Gains
from segacil_ext.raster.intake import Intake
from segacil_ext.settings import OBJECTS


class Emphasis(NamedTuple):
    gains: Gains  # of the filters
    cells: float  # the length of the encoder's part
    constant: float  # the head sees only a row's direction, and this gives a flat grey patch one
    zooms: tuple[float, ...]  # that DINOv2 sees, unless scales are given
    # Strokes run along the middle of things, and a sample favours small classes, so both give the
    # background less than its share of the rows.
    background_lead: float
    stages: tuple[str, ...]
    by_place: bool = False  # strokes are picked so, since nearby pixels have much the same cells


_FINE = [(152, 0), (152, 68), (152, 68), (102, 57), (51, 28), (25, 17)]

EMPHASES = {
    # The encoder knows a pixel's surroundings better than wide filters do, and in any light.
    "shapes": Emphasis(_FINE, 1, 0.5, (0.5, 2.0), 0.15, ("blending",), by_place=True),
    # A pixel's own bands tell what it is. Smoothing would wipe out a river that is one pixel wide.
    "bands": Emphasis([(254, 0), *[(51, 9)] * 5], 0.25, 0.25, (0.5, 2.0), 0, ()),
    # Single objects are told apart by fine detail, on a canvas whose scale suits their size.
    OBJECTS: Emphasis(_FINE, 1, 0.5, (1.0, 2.0), 0, ()),
    "even": Emphasis([(254, 57)] * 6, 1, 0.3, (1.0,), 0.1, ("smoothing",)),
}


def emphasis_for(intake: Intake, usual: str) -> str:
    return "bands" if intake.bands > 3 else usual
