"""The graph of a model that works in tiles. The encoder takes one tile at a time, and the head of
a pixel model one line of pixels:

    image ─► canvas ─► tiles ─► encoder ─► cells ─► lines ─► head ─► refinement ─► mask
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from segacil_ext.export.assembly import Assembly, exported
from segacil_ext.features import pixels
from segacil_ext.features.field import Tiling
from segacil_ext.ops.pixels import REACH, Axis, reference
from segacil_ext.segmenter import Segmenter, refinement

# As Pillow scales bytes: across and then down, and rounding each time.
_SCALING = """
scaling (uint8[3, height, width] image) => (uint8[3, h, w] canvas) {{
    size = Shape <start = 1> (image)
    sides = Cast <to = 11> (size)
    scale = Constant <value = double {{{scale:.17f}}}> ()
    one = Constant <value = double {{1}}> ()
    scaled = Mul (sides, scale)
    rounded = Round (scaled)
    some = Max (rounded, one)
    new_size = Cast <to = 7> (some)
    new_height, new_width = Split <num_outputs = 2> (new_size)
    old_height = Shape <start = 1, end = 2> (image)
    front = Constant <value_ints = [1, 3]> ()
    first = Constant <value_ints = [0]> ()
    half = Constant <value_float = 0.5001> ()
    batch = Unsqueeze (image, first)
    levels = Cast <to = 1> (batch)

    wide_shape = Concat <axis = 0> (front, old_height, new_width)
    wide = Resize <mode = "linear", antialias = 1, exclude_outside = 1> (levels, , , wide_shape)
    wide_raised = Add (wide, half)
    wide_levels = Floor (wide_raised)

    shape = Concat <axis = 0> (front, new_height, new_width)
    both = Resize <mode = "linear", antialias = 1, exclude_outside = 1> (wide_levels, , , shape)
    raised = Add (both, half)
    bytes = Cast <to = 2> (raised)
    canvas = Squeeze (bytes, first)
}}
"""


_SIDES = 1, 2  # of a picture, which may have any size


def add_parts(assembly: Assembly, model: Segmenter, image: str) -> list[str]:
    """Returns the names of the mask and the scores, which are at the image's size."""
    tiling, size = Tiling.of(model.featuriser), model.featuriser.encoder_features()
    of_pixels, decoder = model.features == "pixels", model.decoder()

    # Torch needs examples, in which no two sizes that may differ are the same.
    grid = 2 * tiling.most + 1, 3 * tiling.most - 1
    picture = torch.zeros(3, *(n * tiling.stride - 1 for n in grid), dtype=torch.uint8)
    cells = torch.zeros(*grid, size)

    canvas = image
    if model.scale != 1:
        (canvas,) = assembly.call(_SCALING.format(scale=model.scale), image)
    field = _add_field(assembly, model, canvas, picture) if size else []
    if of_pixels:
        scores = _add_pixel_scores(assembly, model, canvas, field, picture, cells)
    else:
        head = exported(model.head.without_sums().traceable(decoder.factors), cells[0], free=[(0,)])
        scores = assembly.map(head, *field)

    places = torch.zeros(*(picture.shape[1:] if of_pixels else grid), len(decoder.leads))
    choosing = _Choosing(1 if of_pixels else tiling.stride, decoder.refine and not of_pixels)
    original = picture[:, 5:, 7:].clone()
    ending = exported(choosing, places, picture, original, free=[(0, 1), _SIDES, _SIDES])
    return assembly.call(ending, scores, canvas, image)


def _add_pixel_scores(
    assembly: Assembly,
    model: Segmenter,
    canvas: str,
    field: list[str],
    picture: Tensor,
    cells: Tensor,
) -> str:
    """The filters and the smoothing only pad and crop by constants. So their graphs take any size
    as they are, and torch is spared minutes of algebra."""
    tiling, given = Tiling.of(model.featuriser), [picture, *[cells] * len(field)]
    strips = exported(_Strips(tiling), *given, free=[_SIDES, (0, 1)][: len(given)])
    filters = exported(_Filters(), picture, free=[()])
    strip, line = pad(cells[0], (0, 1)), torch.zeros(picture.shape[2], pixels.FILTERS).char()
    head = exported(_PixelLine(model, tiling), strip, line, free=[(0,), (0,)])
    lines = *assembly.call(strips, canvas, *field), *assembly.call(filters, canvas)
    scores = assembly.map(head, *lines)
    if not model.refine:
        return scores
    places = torch.zeros(*picture.shape[1:], len(model.head.counts))
    return assembly.call(exported(_Smoothing(), places, picture, free=[(), ()]), scores, canvas)[0]


def _add_field(assembly: Assembly, model: Segmenter, canvas: str, picture: Tensor) -> list[str]:
    tiling = Tiling.of(model.featuriser)
    down, _, across, _ = spans = _Placing(tiling)(picture)
    tiles = _Cutting(tiling)(picture, down, across)
    encoded = torch.zeros(
        len(tiles), down.shape[1], across.shape[1], model.featuriser.encoder_features()
    )
    of_spans = (0,) if tiling.side else (0, 1)

    placed = assembly.call(exported(_Placing(tiling), picture, free=[_SIDES]), canvas)
    cutting = exported(_Cutting(tiling), picture, down, across, free=[_SIDES, of_spans, of_spans])
    (cut,) = assembly.call(cutting, canvas, *placed[::2])
    encoding = _Encoding(model.encoder, tiling, unit=model.features == "pixels")
    each = assembly.map(exported(encoding, tiles[0], free=[() if tiling.side else _SIDES]), cut)
    free = [(0,) if tiling.side else (0, 1, 2), _SIDES, *[of_spans] * 4]
    joining = exported(_Joining(tiling), encoded, picture, *spans, free=free)
    return assembly.call(joining, each, canvas, *placed)


class _OfTiles(nn.Module):
    def __init__(self, tiling: Tiling) -> None:
        super().__init__()
        self.tiling = tiling


class _Placing(_OfTiles):
    def forward(self, canvas: Tensor) -> list[Tensor]:
        """`Tiling.tiles`, down and then across."""
        grid = map(self.tiling.cells, canvas.shape[1:])
        return [part for cells in grid for part in self.tiling.tiles(cells)]


class _Cutting(_OfTiles):
    def forward(self, canvas: Tensor, down: Tensor, across: Tensor) -> Tensor:
        """(tiles, 3, h, w) bytes."""
        stride, tiles = self.tiling.stride, canvas
        for dim, places in ((2, across), (1, down)):
            pixels = places[:, :1] * stride + torch.arange(
                self.tiling.side or places.shape[1] * stride
            )
            inside = pixels.flatten().clamp(max=canvas.shape[dim] - 1)
            tiles = tiles.index_select(dim, inside).unflatten(dim, pixels.shape)
        return tiles.permute(1, 3, 0, 2, 4).flatten(0, 1)


class _Encoding(nn.Module):
    def __init__(self, encoder: nn.Module, tiling: Tiling, *, unit: bool) -> None:
        super().__init__()
        self.encoder, self.stride, self.unit = encoder, tiling.stride, unit

    def forward(self, tile: Tensor) -> Tensor:
        features = self.encoder(tile[None].float() / 255)
        size = [side // self.stride for side in tile.shape[1:]]
        cells = interpolate(features, size, mode="bilinear")[0].movedim(0, -1)
        return pixels.unit_cells(cells) if self.unit else cells


class _Joining(_OfTiles):
    def forward(
        self,
        tiles: Tensor,
        canvas: Tensor,
        down: Tensor,
        of_down: Tensor,
        across: Tensor,
        of_across: Tensor,
    ) -> Tensor:
        """`Field.window` of the whole canvas."""
        height, width = map(self.tiling.cells, canvas.shape[1:])
        pitch = width + self.tiling.most  # a tile of a fixed size may be larger than the canvas
        places = (down[:, None, :, None] * pitch + across[None, :, None, :]).flatten()
        weights = (of_down[:, None, :, None] * of_across[None, :, None, :]).flatten()
        weighted = tiles.flatten(0, 2) * weights[:, None]
        cells = tiles.new_zeros((height + self.tiling.most) * pitch, tiles.shape[3])
        cells = cells.scatter_add(0, places[:, None].expand_as(weighted), weighted)
        return cells[torch.arange(height)[:, None] * pitch + torch.arange(width)]


class _Strips(_OfTiles):
    def forward(self, canvas: Tensor, cells: Tensor | None = None) -> Tensor:
        """For each line of pixels, the cells and the constant, interpolated down to it."""
        constant = pixels.CONSTANT
        cells = (
            torch.full((1, 1, 1), constant) if cells is None else pad(cells, (0, 1), value=constant)
        )
        return _axis(canvas.shape[1], 1 / self.tiling.stride, cells.shape[0]).blend(cells, 0)


class _Filters(nn.Module):
    def forward(self, canvas: Tensor) -> Tensor:
        planes = pixels.channels(pad(canvas.float() / 255, (REACH,) * 4, "replicate"))
        return reference.filter_bank(planes).movedim(0, -1)


class _Smoothing(nn.Module):
    def forward(self, places: Tensor, canvas: Tensor) -> Tensor:
        return reference.smooth(places.movedim(-1, 0), canvas.float() / 255).movedim(0, -1)


class _PixelLine(nn.Module):
    """Scores as the model does on a CPU: `ops.pixels.score` where that applies, or from rows."""

    def __init__(self, model: Segmenter, tiling: Tiling) -> None:
        super().__init__()
        decoder, head = model.decoder(), model.head.without_sums()
        self.step, self.leads = 1 / tiling.stride, nn.Buffer(decoder.leads.float())
        self.head = head.traceable(decoder.factors, rounded=tiling.stride < pixels.FINEST_FUSED)

    def forward(self, strip: Tensor, filters: Tensor) -> Tensor:
        cells = _axis(filters.shape[0], self.step, strip.shape[0]).blend(strip, 0)
        scores: Tensor = self.head(torch.cat([cells, filters.float() * pixels.FILTER_UNIT], 1))
        return scores + self.leads


class _Choosing(nn.Module):
    def __init__(self, stride: int, refine: bool) -> None:
        super().__init__()
        self.stride, self.refine = stride, refine

    def forward(self, places: Tensor, canvas: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        scores, finer = places.movedim(-1, 0), 1
        if self.refine:
            down, across = (scores.shape[n] * self.stride - canvas.shape[n] for n in (1, 2))
            picture = pad(canvas.float() / 255, (0, across, 0, down), "replicate")
            scores, finer = refinement.refine_whole(scores, picture), refinement.PARTS
        for dim in (1, 2):
            step = canvas.shape[dim] / image.shape[dim] * (finer / self.stride)
            scores = _axis(image.shape[dim], step, scores.shape[dim]).blend(scores, dim)
        return scores.argmax(0), scores


def _axis(pixels: int, step: float, cells: int) -> Axis:
    return Axis.of(slice(0, pixels), step, slice(0, cells), torch.device("cpu"))
