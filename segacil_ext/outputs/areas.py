"""How much of each image each class covers. What has no data is not counted."""

from collections import Counter

import numpy as np
from PIL import Image

from segacil_ext.files.spreadsheets import as_text
from segacil_ext.labels.classes import VOID
from segacil_ext.outputs.writer import Result, Staged, Writer
from segacil_ext.raster.windows import Size, Window

TABLE = "areas"


class Areas(Writer):
    def __init__(self, staged: Staged, index: int | None, size: Size) -> None:
        super().__init__(staged, index, size)
        self._pixels, self._areas = np.zeros(VOID + 1, np.int64), np.zeros(VOID + 1)

    def write(self, window: Window, result: Result) -> None:
        self._pixels += Image.fromarray(result.mask).histogram()
        if not (grid := self.staged.grid).is_even:
            rows, columns = window
            each = grid.areas(
                np.arange(rows.start, rows.stop) + 0.5, (columns.start + columns.stop) / 2
            )
            self._areas += np.bincount(
                result.mask.ravel(), each.repeat(result.mask.shape[1]), VOID + 1
            )

    def close(self) -> None:
        grid, total, rows = self.staged.grid, int(self._pixels[:VOID].sum()) or 1, []
        areas = self._pixels * grid.areas([0], [0]) if grid.scale and grid.is_even else self._areas
        for name, own, area in zip(
            self.staged.legend.names, self._pixels.tolist(), areas.tolist(), strict=False
        ):
            row = {"class": as_text(name), "pixels": str(own), "fraction": f"{own / total:.10g}"}
            measured = (f"{area:.12g}", as_text(grid.scale.squared)) if grid.scale else ("", "")
            rows.append(row | dict(zip(("area", "unit"), measured, strict=True)))
        if counting := self.staged.legend.counting:
            counts = Counter(row["class"] for row in self.staged.objects[self.index])
            for row, name, is_object in zip(
                rows, self.staged.legend.names, counting.is_object, strict=True
            ):
                row["count"] = str(counts[name]) if is_object else ""
        self.staged.rows.setdefault(TABLE, {})[self.index] = rows
