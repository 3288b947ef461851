"""`Segmenter.predict_objects`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from segacil_ext.objects import measuring
from segacil_ext.objects.finding import find
from segacil_ext.raster.given import AnyImage, as_picture, as_raster
from segacil_ext.raster.grid import Grid
from segacil_ext.raster.images import read_header
from segacil_ext.raster.picture import Picture
from segacil_ext.raster.plane import Plane
from segacil_ext.scoring.layers import gathered
from segacil_ext.scoring.scorer import Scorer
from segacil_ext.settings import real


class FoundObjects(NamedTuple):
    numbers: Tensor  # int64 (H, W), from 1; 0 elsewhere
    table: list[measuring.Row]  # in the order of the numbers


def found_objects(
    scorer: Scorer, names: Sequence[str], image: AnyImage, min_area: float | None
) -> FoundObjects:
    intake, min_area = scorer.recipe.intake, min_area and real("min_area", min_area)
    picture = as_picture(image, intake)
    raster = as_raster(picture, intake)
    for _, _, windows in scorer.windows([(raster, None)], scorer.predict):
        mask, confidence, heights = gathered(raster.size, windows)
    grid = (
        read_header(Path(image)).grid if isinstance(image, str | os.PathLike) else Grid(raster.size)
    )
    found = find(mask, confidence, heights, scorer.counting(names).above(min_area, grid))
    if isinstance(picture, Picture):
        own = intake.suited(picture).values
    else:
        own = Plane.of(picture.detach().cpu().float().movedim(0, -1).numpy())
    table = measuring.table(found, measuring.Scene(own, raster.valid, confidence, grid), names)
    return FoundObjects(torch.from_numpy(found.numbers.whole().astype(np.int64)), table)
