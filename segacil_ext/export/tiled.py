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
from segacil_ext.segmenter import Segmenter, refinement, smoothing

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


def add_parts(assembly: Assembly, model: Segmenter, image: str) -> list[str]:
    """Returns the names of the mask and the scores, which are at the image's size."""
    tiling, size = Tiling.of(model.featuriser), model.featuriser.encoder_features()
    of_pixels, decoder = model.features == "pixels", model.decoder()

    # Examples of every value, in which no two sizes that may differ are the same.
    grid = 3 * tiling.most + 1, 4 * tiling.most - 1
    picture = torch.zeros(3, *(n * tiling.stride - 1 for n in grid), dtype=torch.uint8)
    tiles = _Cutting(tiling)(picture)
    cells, sides = torch.zeros(*grid, size), (1, 2)
    encoded = torch.zeros(len(tiles), *(tiling.tiles(n)[0].shape[1] for n in grid), size)

    canvas = image
    if model.scale != 1:
        (canvas,) = assembly.call(_SCALING.format(scale=model.scale), image)
    (cut,) = assembly.call(exported(_Cutting(tiling), picture, free=[sides]), canvas)
    encoding = _Encoding(model.encoder, tiling, unit=of_pixels)
    each = assembly.map(exported(encoding, tiles[0], free=[() if tiling.side else sides]), cut)
    free = [(0,) if tiling.side else (0, 1, 2), sides]
    (field,) = assembly.call(exported(_Joining(tiling), encoded, picture, free=free), each, canvas)

    if of_pixels:
        lining = exported(_Lines(tiling), cells, picture, free=[(0, 1), sides])
        line = torch.zeros(grid[1], size + 1), torch.zeros(picture.shape[2], pixels.FILTERS)
        head = exported(_PixelLine(model, tiling), line[0], line[1].char(), free=[(0,), (0,)])
        scores = assembly.map(head, *assembly.call(lining, field, canvas))
    else:
        head = exported(model.head.without_sums().traceable(decoder.factors), cells[0], free=[(0,)])
        scores = assembly.map(head, field)

    places = torch.zeros(*(picture.shape[1:] if of_pixels else grid), len(decoder.leads))
    choosing = _Choosing(1 if of_pixels else tiling.stride, decoder.refine, of_pixels)
    original = picture[:, 5:, 7:].clone()
    ending = exported(choosing, places, picture, original, free=[(0, 1), sides, sides])
    return assembly.call(ending, scores, canvas, image)


class _Cutting(nn.Module):
    def __init__(self, tiling: Tiling) -> None:
        super().__init__()
        self.tiling = tiling

    def forward(self, canvas: Tensor) -> Tensor:
        """(tiles, 3, h, w) bytes."""
        down, across = (self._pixels(side) for side in canvas.shape[1:])
        tiles = canvas[:, down][:, :, :, across]  # (3, tiles down, h, tiles across, w)
        return tiles.permute(1, 3, 0, 2, 4).flatten(0, 1)

    def _pixels(self, side: int) -> Tensor:
        tiling = self.tiling
        places, _ = tiling.tiles(tiling.cells(side))
        inside = torch.arange(tiling.side or places.shape[1] * tiling.stride)
        return (places[:, :1] * tiling.stride + inside).clamp(max=side - 1)


class _Encoding(nn.Module):
    def __init__(self, encoder: nn.Module, tiling: Tiling, *, unit: bool) -> None:
        super().__init__()
        self.encoder, self.stride, self.unit = encoder, tiling.stride, unit

    def forward(self, tile: Tensor) -> Tensor:
        features = self.encoder(tile[None].float() / 255)
        size = [side // self.stride for side in tile.shape[1:]]
        if features.shape[1]:
            cells = interpolate(features, size, mode="bilinear")[0].movedim(0, -1)
            return pixels.unit_cells(cells) if self.unit else cells
        return torch.zeros([*size, 0])


class _Joining(nn.Module):
    def __init__(self, tiling: Tiling) -> None:
        super().__init__()
        self.tiling = tiling

    def forward(self, tiles: Tensor, canvas: Tensor) -> Tensor:
        """`Field.window` of the whole canvas."""
        grid = [self.tiling.cells(side) for side in canvas.shape[1:]]
        (down, of_down), (across, of_across) = map(self.tiling.tiles, grid)
        weights = (of_down[:, None, :, None] * of_across[None, :, None, :]).flatten()
        height, width = (torch.sym_max(a, b) for a, b in zip(grid, tiles.shape[1:3], strict=True))
        places = (down[:, None, :, None] * width + across[None, :, None, :]).flatten()
        weighted = tiles.flatten(0, 2) * weights[:, None]
        cells = tiles.new_zeros(height * width, tiles.shape[3])
        cells = cells.scatter_add(0, places[:, None].expand_as(weighted), weighted)
        return cells[torch.arange(grid[0])[:, None] * width + torch.arange(grid[1])]


class _Lines(nn.Module):
    def __init__(self, tiling: Tiling) -> None:
        super().__init__()
        self.step = 1 / tiling.stride

    def forward(self, cells: Tensor, canvas: Tensor) -> tuple[Tensor, Tensor]:
        """For each line of pixels, the cells interpolated down to it, and its filters."""
        planes = pixels.channels(pad(canvas.float() / 255, (REACH,) * 4, "replicate"))
        down = _axis(canvas.shape[1], self.step, cells.shape[0])
        strips = down.blend(pad(cells, (0, 1), value=pixels.CONSTANT), 0)
        return strips, reference.filter_bank(planes).movedim(0, -1)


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
    def __init__(self, stride: int, refine: bool, of_pixels: bool) -> None:
        super().__init__()
        self.stride, self.refine, self.of_pixels = stride, refine, of_pixels

    def forward(self, places: Tensor, canvas: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        scores, finer, picture = places.movedim(-1, 0), 1, canvas.float() / 255
        if self.refine and self.of_pixels:
            scores = smoothing.smooth(scores, picture)
        elif self.refine:
            down, across = (scores.shape[n] * self.stride - canvas.shape[n] for n in (1, 2))
            picture = pad(picture, (0, across, 0, down), "replicate")
            scores, finer = refinement.refine_whole(scores, picture), refinement.PARTS
        for dim in (1, 2):
            step = canvas.shape[dim] / image.shape[dim] * (finer / self.stride)
            scores = _axis(image.shape[dim], step, scores.shape[dim]).blend(scores, dim)
        return scores.argmax(0), scores


def _axis(pixels: int, step: float, cells: int) -> Axis:
    return Axis.of(slice(0, pixels), step, slice(0, cells), torch.device("cpu"))
