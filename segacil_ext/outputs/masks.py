"""The mask. An image gets a PNG, a stack gets a TIFF, and a GeoTIFF gets both."""

import io

import numpy as np
from PIL import Image

from segacil_ext.files.mark import MARK
from segacil_ext.outputs.jobs import Job
from segacil_ext.outputs.writer import Bytes, Result, Slot, Writer, save, save_picture
from segacil_ext.raster.windows import Window


class Masks(Writer):
    folder = ""

    @classmethod
    def slots(cls, job: Job) -> list[Slot]:
        suffixes = [".png"] * (len(job.slices) == 1) + [job.tiff_suffix] * bool(job.tiff)
        return [Slot(cls.folder, suffix) for suffix in suffixes]

    def write(self, window: Window, result: Result) -> None:
        self.paste("map", window, result.mask)

    def close(self) -> None:
        for slot in self.slots(self.staged.job):
            (self._save_png if slot.after == ".png" else self._add_to_tiff)(slot)

    def colours(self) -> Bytes | None:
        return self.staged.legend.palette

    def _save_png(self, slot: Slot) -> None:
        picture = Image.fromarray(self.whole("map"))
        if (colours := self.colours()) is not None:
            picture.putpalette(colours.tobytes())
        save_picture(picture, self.staged.path(slot))

    def _add_to_tiff(self, slot: Slot) -> None:
        """The last slice writes it, with the image's own axes and its place on the Earth."""
        import tifffile

        job, stacks = self.staged.job, self.staged.stacks
        (slices := stacks.setdefault(slot, {}))[self.index] = self.whole("map")
        if len(slices) < len(job.slices) or stacks.pop(slot, None) is None:  # one thread gets it
            return
        assert job.tiff
        colours = self.colours()
        tifffile.imwrite(
            file := io.BytesIO(),
            np.reshape(
                [slices[index] for index in job.slices], (*job.tiff.axes.values(), *self.size)
            ),
            photometric="minisblack" if colours is None else "palette",
            colormap=None if colours is None else colours.T * np.uint16(257),
            compression="zlib",
            software=MARK,
            metadata={"axes": "".join(job.tiff.axes) + "YX"},
            extratags=job.tiff.geography,
        )
        save(self.staged.path(slot), file.getvalue())
