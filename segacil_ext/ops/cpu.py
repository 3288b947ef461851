"""The operators on the CPU kernels, a panel to each call. In float64, BLAS makes h."""

import os
from typing import Any

import torch
from torch import Tensor

from segacil_ext.ops import checks, native, reference
from segacil_ext.ops.blocks import FLOAT64_PANEL_ROWS, PANEL_ROWS, panel_rows, spans

module = native.load("cpu")
INSTRUCTION_SETS: tuple[str, ...] = tuple(module.instruction_sets())
THREADED: bool = module.threaded


def instruction_set() -> str:
    """The fastest that this processor has, unless SEGACIL_CPU names another."""
    name = os.environ.get("SEGACIL_CPU") or INSTRUCTION_SETS[0]
    if name not in INSTRUCTION_SETS:
        raise ValueError(
            f"SEGACIL_CPU is {name!r}, but this processor runs only {', '.join(INSTRUCTION_SETS)}"
        )
    return name


def quantise(features: Tensor) -> Tensor:
    levels = features.new_empty(features.shape, dtype=torch.int8)
    module.quantise(machine(), _features(features), levels.data_ptr())
    return levels


def expand(features: Tensor, projection: Tensor) -> Tensor:
    if projection.is_floating_point():
        return reference.expand(features, projection)
    levels = features.new_empty(len(features), projection.shape[1], dtype=torch.uint8)
    for rows in spans(len(features), PANEL_ROWS):
        module.expand(*_operands(features[rows], projection), levels[rows].data_ptr())
    return levels


def accumulate(
    features: Tensor,
    labels: Tensor,
    projection: Tensor,
    gram: Tensor,
    cross: Tensor,
    start: Tensor | None = None,
) -> None:
    """With `start`, for int8 and at least one row: gram = start + hᵀh, in the same pass."""
    if projection.is_floating_point():
        _accumulate_float64(features, labels, projection, gram, cross)
        return
    classes = cross.shape[1]
    for rows in spans(len(features), panel_rows(projection, projection.device)):
        operands = _operands(features[rows], projection)
        source = gram if start is None or rows.start else start
        sums = source.data_ptr(), gram.data_ptr(), cross.data_ptr()
        module.accumulate(*operands, labels[rows].data_ptr(), classes, *sums)


def score(features: Tensor, projection: Tensor, weight: Tensor) -> Tensor:
    if projection.is_floating_point():
        return reference.score(features, projection, weight)
    classes = weight.shape[1]
    scores = weight.new_empty(len(features), classes)
    # A row costs far less to score than to fit, and its scratch is only its quantised self.
    for rows in spans(len(features), 4 * PANEL_ROWS):
        operands = _operands(features[rows], projection)
        module.score(*operands, weight.data_ptr(), classes, scores[rows].data_ptr())
    return scores


def _accumulate_float64(
    features: Tensor, labels: Tensor, projection: Tensor, gram: Tensor, cross: Tensor
) -> None:
    if not machine().has_float64:
        reference.accumulate(features, labels, projection, gram, cross)
        return
    sums = cross.shape[1], gram.data_ptr(), cross.data_ptr()
    for rows in spans(len(features), FLOAT64_PANEL_ROWS):
        h = reference.expand(features[rows], projection).contiguous()
        module.accumulate_float(machine(), h.data_ptr(), *h.shape, labels[rows].data_ptr(), *sums)


def machine() -> Any:
    # OpenMP's own thread count is lost in a new Python thread, so each call is told torch's.
    return module.Machine(instruction_set(), torch.get_num_threads())


def _features(features: Tensor) -> Any:
    dtype = checks.ROW_DTYPES.index(features.dtype)
    return module.Features(features.data_ptr(), dtype, *features.shape, *features.stride())


def _operands(features: Tensor, projection: Tensor) -> tuple[Any, Any, Any]:
    columns = module.Projection(projection.data_ptr(), projection.shape[1])
    return machine(), _features(features), columns
