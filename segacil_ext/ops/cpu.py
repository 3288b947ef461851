"""The operators on the CPU kernels, a panel to each call. In float64, BLAS makes h."""

import os
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from segacil_ext.ops import checks, fallback, native, reference
from segacil_ext.ops.blocks import CPU_PANEL_ROWS, PANEL_ROWS, spans
from segacil_ext.ops.race import Race

module = native.load("cpu")
INSTRUCTION_SETS: tuple[str, ...] = tuple(module.instruction_sets())
OPENMP: bool = module.openmp

# The plain kernel takes half a panel at a time, so that a tile's rows stay in L1. But up to this
# width a panel is done in a few milliseconds, and more calls would cost more.
_NARROW = 2048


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
    return _expand_into(levels, features, projection)


def accumulate(
    features: Tensor,
    labels: Tensor,
    projection: Tensor,
    gram: Tensor,
    cross: Tensor,
    start: Tensor | None = None,
) -> None:
    """For int8. With `start`, and at least one row: gram = start + hᵀh, in the same pass."""
    race = _race(instruction_set(), *projection.shape, torch.get_num_threads())
    for rows in spans(len(features), CPU_PANEL_ROWS):
        source = gram if start is None or rows.start else start
        is_fair = source is gram and rows.stop - rows.start == CPU_PANEL_ROWS
        with race.turn() if is_fair else nullcontext(race.leader) as route:
            if route == "vendor" and is_fair:
                _by_vendor(features[rows], labels[rows], projection, gram, cross)
            else:
                sums = source, gram, cross
                _by_kernels(features[rows], labels[rows], projection, *sums, route == "paired")


def routes() -> list[str]:
    """The ways to the sums that may be the fastest here. All give the same integers."""
    return ["paired"] * machine().has_pairs + ["plain"] + ["vendor"] * has_amx()


def has_amx() -> bool:
    """Only torch can use those tiles, so its int8 product may be faster than ours."""
    return "SEGACIL_CPU" not in os.environ and torch.cpu._is_amx_tile_supported()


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


@lru_cache(maxsize=8)
def _race(*conditions: object) -> Race:
    return Race(routes())


def _expand_into(levels: Tensor, features: Tensor, projection: Tensor) -> Tensor:
    for rows in spans(len(features), PANEL_ROWS):
        operands = _operands(features[rows], projection)
        module.expand(*operands, levels[rows].data_ptr(), *levels.stride())
    return levels


def _by_kernels(
    features: Tensor,
    labels: Tensor,
    projection: Tensor,
    start: Tensor,
    gram: Tensor,
    cross: Tensor,
    in_pairs: bool,
) -> None:
    step = CPU_PANEL_ROWS if in_pairs or len(gram) <= _NARROW else PANEL_ROWS
    for rows in spans(len(features), step):
        sums = (gram if rows.start else start).data_ptr(), gram.data_ptr(), cross.data_ptr()
        operands = _operands(features[rows], projection)
        module.accumulate(*operands, labels[rows].data_ptr(), cross.shape[1], *sums, in_pairs)


def _by_vendor(
    features: Tensor, labels: Tensor, projection: Tensor, gram: Tensor, cross: Tensor
) -> None:
    units = features.new_empty(len(gram), len(features), dtype=torch.uint8)
    fallback.add_levels(_expand_into(units.T, features, projection), labels, gram, cross)


def machine() -> Any:
    # OpenMP's own thread count is lost in a new Python thread, so each call is told torch's.
    return module.Machine(instruction_set(), torch.get_num_threads())


def _features(features: Tensor) -> Any:
    dtype = checks.ROW_DTYPES.index(features.dtype)
    return module.Features(features.data_ptr(), dtype, *features.shape, *features.stride())


def _operands(features: Tensor, projection: Tensor) -> tuple[Any, Any, Any]:
    columns = module.Projection(projection.data_ptr(), projection.shape[1])
    return machine(), _features(features), columns
