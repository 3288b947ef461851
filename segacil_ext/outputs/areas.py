"""How much of each image each class covers."""

import numpy as np
from PIL import Image

from segacil_ext.files.spreadsheets import as_text
from segacil_ext.outputs.writer import Result, Staged, Writer
from segacil_ext.raster.windows import Size, Window

TABLE = "areas"


class Areas(Writer):
    def __init__(self, staged: Staged, index: int | None, size: Size) -> None:
        super().__init__(staged, index, size)
        self._pixels = np.zeros(256, np.int64)

    def write(self, window: Window, result: Result) -> None:
        self._pixels += Image.fromarray(result.mask).histogram()

    def close(self) -> None:
        legend, total, rows = self.staged.legend, int(self._pixels.sum()) or 1, []
        for name, own in zip(legend.names, self._pixels.tolist(), strict=False):
            row = {"class": as_text(name), "pixels": str(own), "fraction": f"{own / total:.10g}"}
            area = f"{own * legend.pixel_size**2:.12g}" if legend.pixel_size else ""
            rows.append(row | {"area": area})
        self.staged.rows.setdefault(TABLE, {})[self.index] = rows
