"""A row is one pixel: the encoder's cells interpolated there, a constant, and a bank of filters.

Each part is scaled by constants and never by the data, so a row depends on its image alone.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from segacil_ext.features.emphasis import EMPHASES
from segacil_ext.features.picks import Picks, pixels_to_learn
from segacil_ext.features.recipe import Calibration, Graph
from segacil_ext.features.tiled import Tiled, TiledView, axis_over
from segacil_ext.features.view import Block, RowScorer, Stages
from segacil_ext.labels.marks import Marks
from segacil_ext.ops import pixels as ops
from segacil_ext.ops.pixels import reference
from segacil_ext.ops.pixels.axis import Axis, between, cells_under
from segacil_ext.ops.reference import TOP
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import Size, Window, whole
from segacil_ext.settings import MAX_BANDS

_CHANNELS = 3
FILTERS = _CHANNELS * ops.FILTERS
FILTER_UNIT = 4 / TOP / math.sqrt(ops.FILTERS)  # what a byte of 1 is, beside cells of length 1

# Between the cells of a finer grid lie too few pixels to fill the fused kernel's vectors.
FINEST_FUSED = 7


def channels(picture: Tensor) -> Tensor:
    """From RGB in [0, 1] to brightness and two colour differences, all within ±0.5.

    The colours of real scenes are mostly faint, so those are stretched. A grey picture has none.
    Any further band is a channel of its own.
    """
    red, green, blue, *extras = picture.clamp(0, 1).unbind()
    colours = torch.stack([(red - green) * 0.5, (red + green - 2 * blue) * 0.25])
    brightness = (red + green + blue) * (1 / 3) - 0.5
    stretched = colours * 0.66 / (0.33 + colours.abs())
    return torch.cat([brightness[None], stretched, *(band[None] - 0.5 for band in extras)])


class Pixels(Tiled):
    reads_all_bands = True

    @property
    def calibration(self) -> Calibration:
        """Pixels on a border are truly in doubt, which lowers every class's mean score."""
        lead = EMPHASES[self.emphasis].background_lead
        return Calibration(0.6, lead, helps_few_images=False, is_sampled=True)

    @property
    def cell_side(self) -> float:
        """On the canvas."""
        return self.stride() / self.zooms[-1]

    @classmethod
    def size_of_row(cls, encoder_features: int, extra_bands: int = 0) -> int:
        return encoder_features + 1 + FILTERS + extra_bands * ops.FILTERS

    @classmethod
    def stages(cls, encoder: nn.Module | None, emphasis: str) -> tuple[str, ...]:
        return EMPHASES[emphasis].stages

    def check_head(self, in_features: int) -> None:
        sizes = [self.size_of_row(self.encoder_features(), extras) for extras in range(MAX_BANDS)]
        if in_features not in sizes:
            raise ValueError(
                f"a pixel's row has {sizes[0]} values, the filters included, but the head has "
                f"in_features={in_features}"
            )

    def pick(self, marks: Marks, grid: Size) -> Picks:
        marks = marks.with_objects() if self.learns_objects else marks
        by_place = EMPHASES[self.emphasis].by_place
        return Picks.of(marks, marks.size, pixels_to_learn(marks, by_place=by_place))

    def view(self, raster: Raster) -> TiledView:
        if raster.dtype.is_floating_point:
            low, high = torch.stack(raster.read(whole(raster.size)).aminmax()).tolist()
            if not -0.01 <= low <= high <= 1.01:
                raise ValueError(
                    "the filters take uint8 images, or floats in [0, 1]; this one spans "
                    f"{low:g} to {high:g}"
                )
        return _PixelView(self, raster)

    def prepare(self, cells: Tensor) -> Tensor:
        """To one length. In float64, so that the order of the sum does not reach the result."""
        wide = cells.double()
        lengths = (wide * wide).sum(-1, keepdim=True).sqrt()
        return (wide / lengths.clamp(min=1e-30)).float() * EMPHASES[self.emphasis].cells

    def trace(self, graph: Graph, head: RowScorer, stages: Stages) -> str:
        """The head takes one line of pixels at a time, and scores as it does on a CPU."""
        step, score = 1 / self.cell_side, head.traceable(rounded=self.cell_side < FINEST_FUSED)
        emphasis = EMPHASES[self.emphasis]

        def strips(canvas: Tensor, cells: Tensor | None = None) -> Tensor:
            """For each line, the cells and the constant, interpolated down to it."""
            cells = pad(
                torch.zeros(1, 1, 0) if cells is None else cells, (0, 1), value=emphasis.constant
            )
            return axis_over(canvas.shape[1], step, cells.shape[0]).blend(cells, 0)

        def filters(canvas: Tensor) -> Tensor:
            planes = channels(pad(canvas.float() / 255, (ops.REACH,) * 4, "replicate"))
            return reference.filter_bank(planes, emphasis.gains).movedim(0, -1)

        def line(strip: Tensor, filters: Tensor) -> Tensor:
            cells = axis_over(filters.shape[0], step, strip.shape[0]).blend(strip, 0)
            return score(torch.cat([cells, filters.float() * FILTER_UNIT], 1))

        def finish(lines: Tensor, canvas: Tensor) -> Tensor:
            return stages(lines.movedim(-1, 0), {"picture": canvas[:3].float() / 255})

        # The filters and the smoothing only pad and crop by constants. So their graphs take any
        # size as they are, and torch is spared minutes of algebra.
        canvas, *cells = self.trace_cells(graph)
        filtered = graph.call(filters, canvas, follows_sizes=False)
        lines = graph.map(line, *graph.call(strips, canvas, *cells), *filtered)
        (scores,) = graph.call(finish, lines, canvas, follows_sizes=False)
        if self.scale == 1:
            return scores
        return graph.call(self.onto_image, scores, canvas, graph.image)[0]


class _PixelView(TiledView):
    def __init__(self, recipe: Pixels, raster: Raster) -> None:
        super().__init__(recipe, raster, 1, torch.float16)
        self._emphasis = EMPHASES[recipe.emphasis]

    def block(self, area: Window) -> Block:
        field, step = self.field, 1 / self.field.stride
        under = [cells_under(span, step, n) for span, n in zip(area, field.grid, strict=True)]
        down, across = (Axis.of(p, step, c, self.device) for p, c in zip(area, under, strict=True))
        cells = pad(field.window(*under), (0, 1), value=self._emphasis.constant)
        rows, columns = (slice(span.start - ops.REACH, span.stop + ops.REACH) for span in area)
        planes = channels(self.floats((rows, columns)))
        if planes.is_cpu and len(planes) == _CHANNELS and not planes[1:].any():
            planes = planes[:1]  # the filters of a grey picture's colours would all be zero
        return _PixelBlock(
            cells, ops.filter_bank(planes, self._emphasis.gains), down, across, field.stride
        )


@dataclass
class _PixelBlock(Block):
    cells: Tensor  # (h, w, d + 1)
    filters: Tensor  # (F, H, W) bytes
    down: Axis
    across: Axis
    stride: float

    def __post_init__(self) -> None:
        self.size, self.device = (len(self.down), len(self.across)), self.cells.device

    def rows(self, down: Tensor, across: Tensor) -> Tensor:
        (height, width, size), y, x = self.cells.shape, self.down[down], self.across[across]

        def along(line: Tensor) -> Tensor:
            ends = line * width + x.before, line * width + x.after(width)
            left, right = (self.cells.flatten(0, 1).index_select(0, end) for end in ends)
            return between(left, right, x.share[:, None])

        length = size + max(FILTERS, len(self.filters))
        rows = self.cells.new_zeros(len(down), length, dtype=torch.float16)
        rows[:, :size] = between(along(y.before), along(y.after(height)), y.share[:, None])
        filters = self.filters.flatten(1).index_select(1, down * self.size[1] + across)
        rows[:, size : size + len(filters)] = filters.T.float() * FILTER_UNIT
        return rows

    def thinned(self, step: int) -> Block:
        down, across = (torch.arange(0, n, step, device=self.device) for n in self.size)
        filters = self.filters[:, ::step, ::step].contiguous()
        return _PixelBlock(self.cells, filters, self.down[down], self.across[across], self.stride)

    def scores(self, head: RowScorer) -> Tensor:
        """A CPU scores a staircase without making the rows."""
        staircase = head.staircase() if self.cells.is_cpu and self.stride >= FINEST_FUSED else None
        if staircase is None or not staircase[0].is_cpu:
            return super().scores(head)
        projection, weight, offsets = staircase
        used = projection[: self.cells.shape[2] + len(self.filters)]
        cells = self.cells / FILTER_UNIT
        scores = ops.score(cells, self.filters, self.down, self.across, used, weight)
        return scores.add_(offsets[:, None, None])
