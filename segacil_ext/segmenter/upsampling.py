"""From scores on the feature grid to a class for each pixel (Eq. 3), in a fixed memory."""

from collections.abc import Iterator

import torch
from torch import Tensor

from segacil_ext.ops.blocks import spans

_TILE_SCORES = 2**20
_TILE_COLUMNS = 2**11


def upsample(scores: Tensor, height: int, width: int) -> Tensor:
    """(C, h, w) to (C, height, width), bilinear. `best_classes` is its argmax, to the bit."""
    cells = scores.movedim(0, -1)
    rows = _blend(cells, 0, height, slice(0, height))
    return _blend(rows, 1, width, slice(0, width)).movedim(-1, 0)


def best_classes(scores: Tensor, height: int, width: int) -> Tensor:
    """The (height, width) int16 argmax, tile by tile."""
    # To learn the contenders' number, a GPU would have to be waited for.
    classes = (
        _contenders(scores) if scores.is_cpu else torch.arange(len(scores), device=scores.device)
    )
    best = classes.new_empty(height, width, dtype=torch.int16)
    for place, tile in _tiles(scores[classes], height, width):
        best[place] = classes[tile.argmax(-1)]
    return best


def probabilities(logits: Tensor, height: int, width: int) -> Tensor:
    """The (C, height, width) softmax of the upsampled logits."""
    full = logits.new_empty(height, width, len(logits))
    for place, tile in _tiles(logits, height, width):
        full[place] = tile.softmax(-1)
    return full.movedim(-1, 0)


def confidence(logits: Tensor, height: int, width: int) -> Tensor:
    """Each pixel's largest probability, from 0 to 255."""
    levels = logits.new_empty(height, width, dtype=torch.uint8)
    for place, tile in _tiles(logits, height, width):
        levels[place] = (tile.softmax(-1).amax(-1) * 255).round()
    return levels


def _tiles(scores: Tensor, height: int, width: int) -> Iterator[tuple[tuple[slice, slice], Tensor]]:
    """Each tile's place, and its upsampled (rows, columns, C) scores."""
    cells = scores.movedim(0, -1).contiguous()
    band = _TILE_SCORES // (len(scores) * max(min(width, _TILE_COLUMNS), cells.shape[1])) + 1
    for rows in spans(height, band):
        strip = _blend(cells, 0, height, rows)
        for columns in spans(width, _TILE_COLUMNS):
            yield (rows, columns), _blend(strip, 1, width, columns)


def _contenders(scores: Tensor) -> Tensor:
    """The classes that can win a pixel. Most cannot, and need not be upsampled.

    A pixel blends four cells, so each class's score there lies between its least and its greatest
    of the four. A class is out if, among every four, its greatest is below another's least.
    """
    low = high = scores
    for axis in (1, 2):
        if scores.shape[axis] > 1:
            low, high = low.unfold(axis, 2, 1).amin(-1), high.unfold(axis, 2, 1).amax(-1)
    return (high >= low.amax(0)).flatten(1).any(1).nonzero()[:, 0]


def _blend(cells: Tensor, axis: int, size: int, part: slice) -> Tensor:
    """`part` of (h, w, C) cells that are stretched to `size` along `axis`, centre on centre."""
    count = cells.shape[axis]
    pixels = torch.arange(part.start, part.stop, dtype=torch.float64, device=cells.device)
    place = ((pixels + 0.5) * (count / size) - 0.5).clamp(0, count - 1)
    before = place.long()
    share = (place - before).to(cells.dtype).view(-1, *(1,) * (2 - axis))
    first, second = (
        cells.index_select(axis, i) for i in (before, (before + 1).clamp(max=count - 1))
    )
    return second.sub_(first).mul_(share).add_(first)
