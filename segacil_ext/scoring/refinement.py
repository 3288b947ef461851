"""Moves the edges of coarse scores onto the image's own, by joint bilateral upsampling.

Each feature cell is cut into 3 x 3 parts. A part takes a mean of the scores of the 5 x 5 cells
around, in which a cell counts for less the further away it is and the more its colour differs.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from segacil_ext.encoders.preprocessing import resize
from segacil_ext.ops.blocks import spans
from segacil_ext.ops.devices import moved

_PARTS = 3
_NEAR = 2
REACH = _NEAR + 1  # cells. The last one's colour is resized from pixels beyond it
_SPREAD = 1.2  # of the Gaussian over distance, in cells
_COLOUR_SPREAD = 0.07  # the distance in RGB, each from 0 to 1, that halves a cell's weight

_BAND_CELLS = 2**13


def refine(scores: Tensor, image: Tensor) -> Tensor:
    """(C, h, w) float32 scores of a (3, H, W) image to (C, 3 h, 3 w), if it has such detail."""
    _, height, width = scores.shape
    if image.shape[1] < _PARTS * height and image.shape[2] < _PARTS * width:
        return scores
    # In float64, which autocast and TF32 leave alone.
    guide = resize(moved(image, scores.device), _PARTS * height, _PARTS * width).double()
    cells = _padded_cells(scores.double(), guide)
    bands = [
        _blend(
            cells[:, rows.start : rows.stop + 2 * _NEAR],
            guide[:, _PARTS * rows.start : _PARTS * rows.stop],
        ).float()
        for rows in spans(height, _BAND_CELLS // width + 1)
    ]
    return torch.cat(bands, 1)


def traceable(scores: Tensor, image: Tensor) -> Tensor:
    """`refine` with no bands and no branch, for a graph that takes any size."""
    size = _PARTS * scores.shape[1], _PARTS * scores.shape[2]
    guide = interpolate(image[None], size, mode="bilinear", antialias=True)[0]
    return _blend(_padded_cells(scores, guide), guide)


def _padded_cells(scores: Tensor, guide: Tensor) -> Tensor:
    """Each cell's mean colour and then its scores, with the border cells repeated."""
    cells = torch.cat([avg_pool2d(guide[None], _PARTS), scores[None]], 1)
    return pad(cells, (_NEAR,) * 4, mode="replicate")[0]


def _blend(cells: Tensor, guide: Tensor) -> Tensor:
    height, width = (side - 2 * _NEAR for side in cells.shape[1:])
    steps = range(2 * _NEAR + 1)
    around = [cells[:, y : y + height, x : x + width] for y in steps for x in steps]
    neighbours = torch.stack(around).flatten(2).permute(2, 0, 1)  # (cells, 25, 3 + C)
    parts = guide.reshape(3, height, _PARTS, width, _PARTS).permute(1, 3, 2, 4, 0)
    parts = parts.reshape(-1, _PARTS**2, 1, 3)

    contrast = sum((parts[..., c] - neighbours[:, None, :, c]).square() for c in range(3))
    weights = _nearness(cells.device) / (1 + contrast / _COLOUR_SPREAD**2)  # (cells, 9, 25)
    blended = weights / weights.sum(2, keepdim=True) @ neighbours[..., 3:]
    by_part = blended.reshape(height, width, _PARTS, _PARTS, -1).permute(4, 0, 2, 1, 3)
    return by_part.reshape(-1, _PARTS * height, _PARTS * width)


def _nearness(device: torch.device) -> Tensor:
    centres = (torch.arange(_PARTS, dtype=torch.float32, device=device) + 0.5) / _PARTS - 0.5
    distance = centres[:, None] - torch.arange(-_NEAR, _NEAR + 1, device=device)
    along = torch.exp(-distance.square() / (2 * _SPREAD**2))
    return (along[:, None, :, None] * along[None, :, None, :]).reshape(_PARTS**2, -1)
