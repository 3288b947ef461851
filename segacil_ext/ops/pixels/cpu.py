"""The operators of pixel rows on the CPU kernels. `library` has checked every tensor."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.ops import cpu, floats
from segacil_ext.ops.pixels.axis import Axis
from segacil_ext.ops.pixels.reference import FILTERS, REACH, Gains, guide_of

_TILE_ROWS = 8


def filter_bank(channels: Tensor, gains: Gains) -> Tensor:
    size = [side - 2 * REACH for side in channels.shape[1:]]
    filters = channels.new_empty(len(channels), FILTERS, *size, dtype=torch.int8)
    table = torch.tensor(gains, dtype=torch.int32, device="cpu")
    for channel, own in zip(channels, filters, strict=True):
        cpu.module.filter_bank(
            cpu.machine(), channel.data_ptr(), *size, table.data_ptr(), own.data_ptr()
        )
    return filters.flatten(0, 1)


def score(
    cells: Tensor, filters: Tensor, down: Axis, across: Axis, projection: Tensor, weight: Tensor
) -> Tensor:
    spare, size = -len(weight) % _TILE_ROWS, cells.shape[2]
    projection, weight = pad(projection, (0, spare)), pad(weight.float(), (0, 0, 0, spare))
    projected = floats.multiply(cells.flatten(0, 1), projection[:size].float())
    shares = down.share.float(), across.share.float()
    sides = [
        cpu.module.Side(axis.before.data_ptr(), share.data_ptr(), len(axis), count)
        for axis, share, count in zip((down, across), shares, cells.shape[:2], strict=True)
    ]
    arrays = (tensor.data_ptr() for tensor in (cells, projected, filters))
    pixels = cpu.module.Pixels(*sides, *arrays, size, len(filters))
    columns = cpu.module.Projection(projection[size:].data_ptr(), len(weight))
    scores = cells.new_empty(weight.shape[1], *filters.shape[1:])
    cpu.module.score_pixels(
        cpu.machine(), pixels, columns, weight.data_ptr(), len(scores), scores.data_ptr()
    )
    return scores


def smooth(scores: Tensor, picture: Tensor) -> Tensor:
    guide, out = guide_of(picture).contiguous(), torch.empty_like(scores)
    cpu.module.smooth(
        cpu.machine(), scores.data_ptr(), guide.data_ptr(), *scores.shape, out.data_ptr()
    )
    return out
