"""A row is one pixel: the encoder's cells interpolated there, a constant, and a bank of filters.

Each part is scaled by constants and never by the data, so a row depends on its image alone.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.features.base import Window
from segacil_ext.features.canvas import Canvas
from segacil_ext.features.field import Field
from segacil_ext.features.picks import pixels_to_learn
from segacil_ext.features.tiled import Block, Scene, Tiled
from segacil_ext.ops import pixels as ops
from segacil_ext.ops.pixels.axis import Axis, between, cells_under
from segacil_ext.ops.reference import TOP

# The head sees only a row's direction. Beside a constant, a flat grey patch has one too.
CONSTANT = 0.3

_CHANNELS = 3
FILTERS = _CHANNELS * ops.FILTERS
FILTER_UNIT = 4 / TOP / math.sqrt(ops.FILTERS)  # what a byte of 1 is, beside cells of length 1

# Between the cells of a finer grid lie too few pixels to fill the fused kernel's vectors.
FINEST_FUSED = 8


def channels(picture: Tensor) -> Tensor:
    """From RGB in [0, 1] to brightness and two colour differences, all within ±0.5.

    The colours of real scenes are mostly faint, so those are stretched. A grey picture has none.
    Any further band is a channel of its own.
    """
    red, green, blue, *extras = picture.clamp(0, 1).unbind()
    colours = torch.stack([(red - green) * 0.5, (red + green - 2 * blue) * 0.25])
    brightness = (red + green + blue) * (1 / 3) - 0.5
    return torch.cat(
        [
            brightness[None],
            colours * 0.66 / (0.33 + colours.abs()),
            *(band[None] - 0.5 for band in extras),
        ]
    )


def unit_cells(cells: Tensor) -> Tensor:
    """In float64, so that the order of the sum does not reach the result."""
    wide = cells.double()
    lengths = (wide * wide).sum(-1, keepdim=True).sqrt()
    return (wide / lengths.clamp(min=1e-30)).float()


def row_size(encoder_features: int, extra_bands: int) -> int:
    return encoder_features + 1 + FILTERS + extra_bands * ops.FILTERS


@dataclass(frozen=True)
class Pixels(Tiled):
    extra_bands: int

    def row_type(self) -> tuple[int, torch.dtype]:
        return row_size(self.encoder_features(), self.extra_bands), torch.float16

    def picks(self, mask: Tensor) -> Tensor:
        return pixels_to_learn(mask)

    def scene(self, image: Tensor) -> Scene:
        if image.is_floating_point():
            low, high = torch.stack(image.aminmax()).tolist()
            if not -0.01 <= low <= high <= 1.01:
                raise ValueError(
                    "the filters take uint8 images, or floats in [0, 1]; this one spans "
                    f"{low:g} to {high:g}"
                )
        canvas = self.canvas(image)
        return _PixelScene(canvas, Field(self, canvas, unit_cells))


class _PixelScene(Scene):
    def __init__(self, canvas: Canvas, field: Field) -> None:
        super().__init__(canvas, canvas.size, 1)
        self._field = field

    def block(self, window: Window) -> Block:
        field, device = self._field, self.canvas.device
        step = 1 / field.stride
        under = [cells_under(part, step, n) for part, n in zip(window, field.grid, strict=True)]
        down, across = (Axis.of(p, step, c, device) for p, c in zip(window, under, strict=True))
        cells = pad(field.window(*under), (0, 1), value=CONSTANT)
        wider = (slice(part.start - ops.REACH, part.stop + ops.REACH) for part in window)
        planes = channels(self.canvas.window(*wider))
        if (
            planes.is_cpu and len(planes) == _CHANNELS and not planes[1:].any()
        ):  # their filters would all be zero
            planes = planes[:1]
        return _PixelBlock(cells, ops.filter_bank(planes), down, across, field.stride)


@dataclass
class _PixelBlock(Block):
    cells: Tensor  # (h, w, d + 1)
    filters: Tensor  # (F, H, W) bytes
    down: Axis
    across: Axis
    stride: int

    def __post_init__(self) -> None:
        self.size, self.device = (len(self.down), len(self.across)), self.cells.device

    def rows(self, down: Tensor, across: Tensor) -> Tensor:
        (height, width, size), y, x = self.cells.shape, self.down[down], self.across[across]

        def along(line: Tensor) -> Tensor:
            ends = line * width + x.before, line * width + x.after(width)
            left, right = (self.cells.flatten(0, 1).index_select(0, end) for end in ends)
            return between(left, right, x.share[:, None])

        rows = self.cells.new_zeros(
            len(down), size + max(FILTERS, len(self.filters)), dtype=torch.float16
        )
        rows[:, :size] = between(along(y.before), along(y.after(height)), y.share[:, None])
        filters = self.filters.flatten(1).index_select(1, down * self.size[1] + across)
        rows[:, size : size + len(filters)] = filters.T.float() * FILTER_UNIT
        return rows

    def thinned(self, step: int) -> Block:
        down, across = (torch.arange(0, n, step, device=self.device) for n in self.size)
        filters = self.filters[:, ::step, ::step].contiguous()
        return _PixelBlock(self.cells, filters, self.down[down], self.across[across], self.stride)

    def fused_scores(self, projection: Tensor, weight: Tensor) -> Tensor | None:
        if not (self.cells.is_cpu and projection.is_cpu and self.stride >= FINEST_FUSED):
            return None
        used = projection[: self.cells.shape[2] + len(self.filters)]
        cells = self.cells / FILTER_UNIT
        return ops.score(cells, self.filters, self.down, self.across, used, weight)
