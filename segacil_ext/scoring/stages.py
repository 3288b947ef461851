"""What may be done to scores on their way to a mask. A recipe names the stages that suit it."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor, nn

from segacil_ext.errors import about
from segacil_ext.features import recipe_type
from segacil_ext.ops import pixels
from segacil_ext.scoring import blending, propagation, refinement
from segacil_ext.settings import ModelSettings


class Stage(NamedTuple):
    """From (classes, h, w) scores and their guide to others, on that grid or on a finer one."""

    switches: tuple[str, ...]  # the settings that must all be on
    guide: str  # which of a part's `Guides` it reads
    reach: int  # the places around one, whose scores can change its own
    apply: Callable[[Tensor, Tensor], Tensor]
    trace: Callable[[Tensor, Tensor], Tensor]  # the same, in plain torch and with no branch


STAGES = {
    "propagation": Stage(
        ("refine", "propagate"), "cells", 0, propagation.propagate, propagation.traceable
    ),
    "refinement": Stage(
        ("refine",), "picture", refinement.REACH, refinement.refine, refinement.traceable
    ),
    "polish": Stage(("refine", "polish"), "picture", 0, blending.blend, blending.traceable_resized),
    "blending": Stage(
        ("refine",), "picture", pixels.SMOOTHING_REACH, blending.blend, blending.traceable
    ),
    "smoothing": Stage(
        ("refine",), "picture", pixels.SMOOTHING_REACH, pixels.smooth, pixels.reference.smooth
    ),
}


def stages_for(encoder: nn.Module | None, settings: ModelSettings) -> list[Stage]:
    suited = (STAGES[name] for name in recipe_type(settings).stages(encoder, settings.emphasis))
    return [stage for stage in suited if all(getattr(settings, on) for on in stage.switches)]


def require_propagation(encoder: nn.Module | None, settings: ModelSettings) -> None:
    """If it is asked for."""
    if settings.propagate and STAGES["propagation"] not in stages_for(encoder, settings):
        message = "propagation needs refinement, and a DINOv2 that sees each image whole"
        raise about(ValueError(message), "propagate")
