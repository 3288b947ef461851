"""An image tinted by its mask, above a legend."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from segacil_ext.labels.classes import BACKGROUND, VOID, Colour
from segacil_ext.outputs import objects
from segacil_ext.outputs.fonts import legible
from segacil_ext.outputs.jobs import Job
from segacil_ext.outputs.writer import Result, Slot, Staged, Writer, save_picture
from segacil_ext.raster.windows import Size, Window

_LONGEST_SIDE = 2048  # it is for looking at; the mask has the full size
_NARROWEST = 240  # leaves a legend room
_TINT = 140  # of 255
_NO_DATA = 255  # white

_font = cache(ImageFont.truetype)


class Overlays(Writer):
    @classmethod
    def slots(cls, job: Job) -> list[Slot]:
        return list(map(_slot, job.slices))

    def __init__(self, staged: Staged, index: int | None, size: Size) -> None:
        super().__init__(staged, index, size)
        self._step = max(1, max(size) // _LONGEST_SIDE)  # of a large image, few pixels are kept
        height, width = (-(-side // self._step) for side in size)
        self._mask, self._picture = (
            np.zeros((height, width, *own), np.uint8) for own in ((), (3,))
        )

    def write(self, window: Window, result: Result) -> None:
        step = self._step
        own = tuple(slice(-span.start % step, None, step) for span in window)
        place = tuple(slice(-(-span.start // step), -(-span.stop // step)) for span in window)
        self._mask[place], self._picture[place] = result.mask[own], result.picture[own]

    def close(self) -> None:
        legend, blank = self.staged.legend, self._mask == VOID
        if blank.any():
            self._picture[blank], self._mask[blank] = _NO_DATA, BACKGROUND
        picture, mask = map(Image.fromarray, (self._picture, self._mask))
        mask.putpalette(legend.palette.tobytes())
        overlay = draw_overlay(picture, mask, legend.names, legend.colours)
        if legend.counting:
            overlay.paste("white", mask=self._outlines(picture.size, overlay.size))
        save_picture(overlay, self.staged.path(_slot(self.index)))

    def _outlines(self, shown: tuple[int, int], sheet: tuple[int, int]) -> Image.Image:
        """Of the objects, as a picture of that width and height shows them."""
        from skimage.segmentation import find_boundaries

        down, across = (
            ((np.arange(n) + 0.5) * side / n).astype(int)
            for n, side in zip(shown[::-1], self.size, strict=True)
        )
        numbers = self.kept(objects.LAYER).at(down[:, None], across)
        return Image.fromarray(find_boundaries(numbers, mode="inner")).crop((0, 0, *sheet))


def _slot(index: int | None) -> Slot:
    return Slot("overlays/", ".jpg" if index is None else f"/{index + 1:04}.jpg")


def draw_overlay(
    picture: Image.Image, mask: Image.Image, names: Sequence[str], colours: Sequence[Colour]
) -> Image.Image:
    """`mask` is a palette picture of class ids. `picture` is drawn on."""
    shown = [label for label, count in enumerate(mask.histogram()) if count and label != BACKGROUND]
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    mask = mask.resize(picture.size, Image.Resampling.NEAREST)
    opacity = Image.fromarray((np.asarray(mask) != BACKGROUND) * np.uint8(_TINT))
    picture.paste(mask.convert("RGB"), mask=opacity)

    entries = [(names[label], colours[label]) for label in shown or [BACKGROUND]]
    legend = _draw_legend(entries, max(picture.width, _NARROWEST))
    sheet = Image.new("RGB", (legend.width, picture.height + legend.height), "white")
    sheet.paste(picture)
    sheet.paste(legend, (0, picture.height))
    return sheet


def _draw_legend(entries: Sequence[tuple[str, Colour]], width: int) -> Image.Image:
    size = max(14, width // 50)
    gap = size // 2
    places, x, y = [], gap, gap
    for name, _ in entries:
        text, path = legible(name)
        font = _font(path, size)
        length = size + gap + round(font.getlength(text))
        if x > gap and x + length > width:
            x, y = gap, y + size + gap
        places.append((text, font, x, y))
        x += length + 2 * gap
    legend = Image.new("RGB", (width, y + size + gap), "white")
    pen = ImageDraw.Draw(legend)
    for (text, font, x, y), (_, colour) in zip(places, entries, strict=True):
        pen.rectangle((x, y, x + size, y + size), colour, "black")
        pen.text((x + size + gap, y + size // 2), text, "black", font, "lm")
    return legend
