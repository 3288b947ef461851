"""Plain torch for a GPU that cannot run the kernels: the reference, with int8 products.

`torch._int_mm` wants more than 16 rows and other sizes in multiples of 8, and cuBLAS is surest with
both operands summed along their rows. So all is padded with zeros, which add nothing to a sum.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.ops import reference
from segacil_ext.ops.blocks import PANEL_ROWS, spans
from segacil_ext.ops.reference import woodbury

__all__ = ["accumulate", "expand", "score", "woodbury"]

_MULTIPLE = 32

# The int32 and float32 forms of a panel stand in memory, so it is shorter than the kernels'.
_ROWS = 4 * PANEL_ROWS
_BAND = 1024


def expand(features: Tensor, projection: Tensor) -> Tensor:
    if projection.dtype != torch.int8 or not len(features):
        return reference.expand(features, projection)
    levels, scale = reference.quantise(features)
    z = _product(_padded(levels.to(torch.int8)), _padded(projection.T))
    return reference.staircase(z[: len(features), : projection.shape[1]], scale).contiguous()


def accumulate(
    features: Tensor, labels: Tensor, projection: Tensor, gram: Tensor, cross: Tensor
) -> None:
    if projection.dtype != torch.int8:
        reference.accumulate(features, labels, projection, gram, cross)
        return
    for rows in spans(len(features), _ROWS):
        add_levels(expand(features[rows], projection), labels[rows], gram, cross)


def add_levels(h: Tensor, labels: Tensor, gram: Tensor, cross: Tensor) -> None:
    """It is quickest if h lies column by column."""
    width, classes = cross.shape
    units, ids = _padded(h.view(torch.int8).T), torch.arange(classes, device=labels.device)
    members = _padded((ids[:, None] == labels).to(torch.int8))
    cross += _product(units, members)[:width, :classes]
    for band in spans(len(units), _BAND):
        target = gram[band, : band.stop]
        product = _product(units[band], units[: band.stop])
        product[:, band].tril_()
        target += product[: len(target), :width]


def score(features: Tensor, projection: Tensor, weight: Tensor) -> Tensor:
    scores = weight.new_empty(len(features), weight.shape[1])
    for rows in spans(len(features), PANEL_ROWS):
        scores[rows] = expand(features[rows], projection).double() @ weight
    return scores


def _padded(matrix: Tensor) -> Tensor:
    rows, columns = (-size % _MULTIPLE for size in matrix.shape)
    return (pad(matrix, (0, columns, 0, rows)) if rows or columns else matrix).contiguous()


def _product(left: Tensor, right: Tensor) -> Tensor:
    return torch._int_mm(left, right.T)
