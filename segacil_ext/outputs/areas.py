"""How much of each image each class covers."""

from collections import Counter

from PIL import Image

from segacil_ext.files.spreadsheets import as_text
from segacil_ext.outputs.writer import Result, Size, Staged, Window, Writer

TABLE = "areas"


class Areas(Writer):
    def __init__(self, staged: Staged, index: int | None, size: Size) -> None:
        super().__init__(staged, index, size)
        self._pixels = Counter[int]()

    def write(self, window: Window, result: Result) -> None:
        self._pixels.update(dict(enumerate(Image.fromarray(result.mask).histogram())))

    def close(self) -> None:
        legend, total, rows = self.staged.legend, self._pixels.total() or 1, []
        for label, name in enumerate(legend.names):
            own = self._pixels[label]
            row = {"class": as_text(name), "pixels": str(own), "fraction": f"{own / total:.10g}"}
            area = f"{own * legend.pixel_size**2:.12g}" if legend.pixel_size else ""
            rows.append(row | {"area": area})
        self.staged.rows.setdefault(TABLE, {})[self.index] = rows
