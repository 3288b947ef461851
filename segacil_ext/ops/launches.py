"""Gives each CUDA kernel its memory, and queues it. csrc/cuda/operators.h says what each does."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.ops.checks import FEATURE_DTYPES

Side = Literal["left", "right"]


class Operand(NamedTuple):
    memory: Tensor
    rows: int
    native: Any


class Launches:
    """On one queue, and in the precision of the tensor `like`."""

    def __init__(self, module: ModuleType, queue: Any, like: Tensor) -> None:
        self._module, self._queue, self._like = module, queue, like
        self._kernels = module.int8 if like.dtype == torch.int8 else module.float64
        self._slice: int = module.slice_bytes // like.element_size()

    def matrix(self, matrix: Tensor) -> Operand:
        """`matrix` itself, if it has aligned rows of whole slices."""
        if missing := -matrix.shape[1] % self._slice:
            matrix = pad(matrix, (0, missing))
        matrix = matrix.contiguous()
        matrix = matrix.clone() if matrix.data_ptr() % 16 else matrix
        return self._operand(matrix, len(matrix), matrix.shape[1] // self._slice, False)

    def transposed(self, matrix: Tensor, side: Side) -> Operand:
        height, width = matrix.shape
        out = self._new(self._whole(width) if side == "right" else width, height)
        where = self._side(side), out.native
        self._kernels.transpose(self._queue, matrix.data_ptr(), height, width, *where)
        return out

    def expanded(self, features: Tensor, units: Operand, *, is_panel: bool = True) -> Operand:
        """h, from Wᵀ for the right side."""
        rows, scales = self._prepared(features, "left", 0, units)
        h = self._new(len(features), units.rows, is_panel)
        self._expand(rows, units, "left", scales, h)
        return h

    def panel(
        self, features: Tensor, labels: Tensor, units: Operand, classes: int
    ) -> tuple[Operand, Operand]:
        """hᵀ and yᵀ, from Wᵀ for the left side."""
        panel, members = (self._new(count, len(features)) for count in (units.rows, classes))
        rows, scales = self._prepared(features, "right", labels.data_ptr(), members)
        self._expand(units, rows, "right", scales, panel)
        return panel, members

    def add_gram(self, panel: Operand, start: Tensor, gram: Tensor) -> None:
        self._kernels.add_gram(self._queue, panel.native, start.data_ptr(), gram.data_ptr())

    def add_product(self, left: Operand, right: Operand, sums: Tensor) -> None:
        self._kernels.add_product(self._queue, left.native, right.native, sums.data_ptr())

    def downdate(self, gain: Operand, inverse: Tensor) -> None:
        self._module.downdate(self._queue, gain.native, inverse.data_ptr())

    def scorer(self, weight: Tensor) -> Callable[[Operand, Tensor], None]:
        """A function of h and the scores, which adds h Φ to them."""
        if self._like.dtype != torch.int8:
            columns = self.transposed(weight, "left")
            return lambda h, scores: self.add_product(h, columns, scores)
        module, queue, (width, classes) = self._module, self._queue, weight.shape
        digits, steps = self._new(module.digits * classes, width), weight.new_empty(classes)
        module.write_digits(queue, weight.data_ptr(), width, digits.native, steps.data_ptr())

        def add(h: Operand, scores: Tensor) -> None:
            module.add_scores(queue, h.native, digits.native, steps.data_ptr(), scores.data_ptr())

        return add

    def _prepared(
        self, features: Tensor, side: Side, labels: int, members: Operand
    ) -> tuple[Operand, Tensor]:
        """With no address of labels, `members` is left alone."""
        features = features if features.is_floating_point() else features.half()  # int8, exactly
        dtype, (count, size) = FEATURE_DTYPES.index(features.dtype), features.shape
        given = self._module.Features(features.data_ptr(), dtype, count, size, *features.stride())
        rows = self._new(self._whole(count), size)
        scales = features.new_empty(rows.rows, dtype=torch.float32)
        outputs = rows.native, scales.data_ptr(), labels, members.native
        self._kernels.prepare(self._queue, given, self._side(side), *outputs)
        return rows, scales

    def _expand(
        self, left: Operand, right: Operand, features: Side, scales: Tensor, out: Operand
    ) -> None:
        scaling = self._side(features), scales.data_ptr()
        self._kernels.expand(self._queue, left.native, right.native, *scaling, out.native)

    def _new(self, rows: int, length: int, is_panel: bool = True) -> Operand:
        slices = self._whole(length) // self._slice
        memory = self._like.new_empty(rows, slices * self._slice)
        return self._operand(memory, rows, slices, is_panel)

    def _operand(self, memory: Tensor, rows: int, slices: int, is_panel: bool) -> Operand:
        native = self._module.Operand(memory.data_ptr(), rows, slices, is_panel)
        return Operand(memory, rows, native)

    def _whole(self, length: int) -> int:
        return length + -length % self._slice

    def _side(self, side: Side) -> Any:
        return getattr(self._module.Side, side)
