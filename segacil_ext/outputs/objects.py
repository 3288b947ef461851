"""A number for each object, and a row of its measurements."""

import numpy as np

from segacil_ext.files.spreadsheets import as_text
from segacil_ext.objects import measuring
from segacil_ext.objects.finding import find
from segacil_ext.outputs.geotiffs import SIDECAR
from segacil_ext.outputs.jobs import Job
from segacil_ext.outputs.masks import Masks, save_tiff
from segacil_ext.outputs.writer import Result, Slot, Staged, Writer
from segacil_ext.raster.windows import Window

TABLE, LAYER = "objects", "objects"
COLUMNS = "image", *measuring.COLUMNS

_SLOT = Slot("objects/", ".tif")


class Objects(Writer):
    """It comes before the other writers, which show what it has found."""

    @classmethod
    def slots(cls, job: Job) -> list[Slot]:
        return [_SLOT, *[_SLOT._replace(after=_SLOT.after + SIDECAR)] * job.header.grid.is_map]

    def write(self, window: Window, result: Result) -> None:
        assert result.confidence is not None
        self.keep("sureness", window, result.confidence)
        if result.heights is not None:
            self.keep("heights", window, result.heights)

    def close(self) -> None:
        staged, legend = self.staged, self.staged.legend
        assert legend.counting
        heights = self.kept("heights") if ("heights", self.index) in staged.layers else None
        how = legend.counting.above(legend.min_area, staged.grid)
        confidence = self.kept("sureness")
        found = find(self.kept(Masks.layer), confidence, heights, how, staged.spool)
        for band in found.numbers.bands():
            self.keep(LAYER, band, found.numbers.read(band))
        picture = staged.pictures.pop(self.index)
        scene = measuring.Scene(picture.values, picture.valid, confidence, staged.grid)
        rows = measuring.table(found._replace(numbers=self.kept(LAYER)), scene, legend.names)
        staged.objects[self.index] = rows
        staged.rows.setdefault(TABLE, {})[self.index] = [
            {column: _cell(value) for column, value in row.items()} for row in rows
        ]

    @classmethod
    def finish(cls, staged: Staged) -> None:
        """In 16 bits where that is enough, since more programs open those."""
        most = max(map(len, staged.objects.values()))
        save_tiff(staged, _SLOT, LAYER, None, np.uint16 if most < 2**16 else np.uint32)


def _cell(value: object) -> str:
    if isinstance(value, str):
        return as_text(value)
    return "" if value is None else f"{value:.10g}"
