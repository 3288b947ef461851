"""The mask: a PNG of class ids and, where that cannot say it all, a TIFF.

The TIFF has a stack's axes, a microscope's scale, or a map's place and the user's codes.
"""

import math
from functools import partial
from itertools import count

import numpy as np
from numpy.typing import DTypeLike
from PIL import Image

from segacil_ext.labels.classes import VOID
from segacil_ext.outputs import geotiffs, tiffs
from segacil_ext.outputs.jobs import Job
from segacil_ext.outputs.writer import Legend, Result, Slot, Staged, Writer, save, save_picture
from segacil_ext.raster.windows import Window
from segacil_ext.settings import MAX_PIXELS


class Masks(Writer):
    folder, layer = "", "mask"

    @classmethod
    def slots(cls, job: Job) -> list[Slot]:
        grid, suffixes = job.header.grid, []
        has_png = len(job.slices) == 1 and math.prod(grid.size) <= MAX_PIXELS
        if has_png:
            suffixes += [".png", *[".pgw"] * job.has_world_file]
        if not has_png or grid.is_map or grid.stated:
            suffixes += [job.tiff_suffix, *[job.tiff_suffix + geotiffs.SIDECAR] * grid.is_map]
        return [Slot(cls.folder, suffix) for suffix in suffixes]

    def write(self, window: Window, result: Result) -> None:
        self.keep(self.layer, window, result.mask)

    def close(self) -> None:
        staged = self.staged
        if (slot := Slot(self.folder, ".png")) not in (slots := self.slots(staged.job)):
            return
        values, is_mask = self.kept(self.layer).whole(), self.layer == Masks.layer
        picture = Image.fromarray(staged.legend.stored(values) if is_mask else values)
        if is_mask:
            picture.putpalette(staged.legend.palette.tobytes())
            picture.info |= {"transparency": VOID} if values.max() == VOID else {}
        save_picture(picture, staged.path(slot))
        if (slot := Slot(self.folder, ".pgw")) in slots:
            save(staged.path(slot), geotiffs.world_file(staged.job.header.grid))

    @classmethod
    def finish(cls, staged: Staged) -> None:
        if (slot := Slot(cls.folder, staged.job.tiff_suffix)) in cls.slots(staged.job):
            save_tiff(staged, slot, cls.layer, staged.legend if cls.layer == Masks.layer else None)


def save_tiff(
    staged: Staged, slot: Slot, layer: str, legend: Legend | None, dtype: DTypeLike = np.uint8
) -> None:
    """Of all its slices. With no legend, the values are levels or numbers, and 0 is no data."""
    header, path = staged.job.header, staged.path(slot)
    planes = (
        staged.layers[layer, index].plane().map(partial(np.asarray, dtype=dtype))
        for index in staged.job.slices
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    if header.grid.is_map and len(staged.job.slices) == 1:
        geotiffs.write(path, next(planes), header.grid, legend)
    else:
        colours = legend.palette.T * np.uint16(257) if legend else None
        stored = (own.map(legend.stored) if legend else own for own in planes)
        tiffs.write(path, stored, header, staged.scale_with_unit, colours)
        names = dict(zip(legend.ids or count(), legend.names, strict=False)) if legend else {}
        if header.grid.is_map:
            geotiffs.write_sidecar(path, names, header.grid)
