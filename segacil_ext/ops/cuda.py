"""The operators on the CUDA kernels. Torch owns all memory, and nothing waits for the device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.ops.blocks import gpu_panel_rows, spans
from segacil_ext.ops.checks import FEATURE_DTYPES
from segacil_ext.ops.reference import MAX_INNOVATION

# A weight is this many signed bytes, of which it fills 62 bits: csrc/cuda/score.cu.
_DIGITS, _WEIGHT_BITS = 8, 62
_SIGNS = -0x7F7F7F7F7F7F7F80  # 0x80 in every byte


class Kernels:
    """The module `_cuda`, on one device. With `hopper`, that device runs its sm_90a code."""

    def __init__(self, module: ModuleType, device: torch.device, hopper: bool) -> None:
        self._module = module
        self._device = device
        self._hopper = hopper

    def expand(self, features: Tensor, projection: Tensor) -> Tensor:
        h = self._expanded(features, self._interleaved(projection))[:, : projection.shape[1]]
        return (h.view(torch.uint8) if h.dtype == torch.int8 else h).contiguous()

    def accumulate(
        self, features: Tensor, labels: Tensor, projection: Tensor, gram: Tensor, cross: Tensor
    ) -> None:
        units = self._padded(projection.T)
        for rows in spans(len(features), gpu_panel_rows(projection)):
            self._add_panel(features[rows], labels[rows], units, gram, cross)

    def score(self, features: Tensor, projection: Tensor, weight: Tensor) -> Tensor:
        scores = weight.new_zeros(len(features), weight.shape[1])
        units, columns = self._interleaved(projection), weight.T
        add = self._by_digits(columns) if units.dtype == torch.int8 else self._by_product(columns)
        for rows in spans(len(features), gpu_panel_rows(projection)):
            add(self._expanded(features[rows], units), scores[rows])
        return scores

    def woodbury(self, h: Tensor, labels: Tensor, inverse: Tensor, weight: Tensor) -> Tensor:
        """`reference.woodbury`, transposed so that every sum runs along rows."""
        projected = h.new_zeros(len(inverse), len(h))
        self.add_product(inverse, h, projected)
        innovation = h @ projected
        innovation.diagonal().add_(1)
        factor, failed = torch.linalg.cholesky_ex(innovation)
        gain = torch.linalg.solve_triangular(factor.T, projected, upper=True, left=False)
        gain = self._padded(gain)
        targets = labels[:, None] == torch.arange(weight.shape[1], device=h.device)
        residual = targets.double() - h @ weight
        self.add_product(
            gain, torch.linalg.solve_triangular(factor, residual, upper=False).T, weight
        )
        self.downdate(gain, inverse)
        accurate: Tensor = (failed == 0) & (innovation.trace() < MAX_INNOVATION)
        return accurate

    def add_product(self, left: Tensor, right: Tensor, sums: Tensor) -> None:
        """sums += left rightᵀ."""
        left, right = self._padded(left), self._padded(right)
        with self._queue() as queue:
            self._module.add_product(
                queue, self._operand(left), self._operand(right), sums.data_ptr()
            )

    def downdate(self, gain: Tensor, inverse: Tensor) -> None:
        """inverse -= gain gainᵀ."""
        gain = self._padded(gain)
        with self._queue() as queue:
            self._module.downdate(queue, self._operand(gain), inverse.data_ptr())

    @contextmanager
    def _queue(self) -> Iterator[Any]:
        """Torch's current stream, under a device guard.

        A tensor may be dropped once its kernel is queued: torch reuses its memory only on the
        stream that it was made on, which is this one, and so only after the kernel.
        """
        with torch.cuda.device(self._device):
            stream = torch.cuda.current_stream(self._device)
            yield self._module.Queue(self._device.index, stream.cuda_stream)

    @contextmanager
    def _prepared(
        self, features: Tensor, units: Tensor, labels: tuple[int, int, int] = (0, 0, 0)
    ) -> Iterator[tuple[Any, Any]]:
        """The queue, and the rows as the expansion takes them."""
        module = self._module
        features = features if features.is_floating_point() else features.half()  # int8, exactly
        count = len(features) + -len(features) % module.block_rows
        rows = units.new_empty(count, units.shape[1])
        tags = units.new_empty(count, dtype=torch.int64)
        dtype = FEATURE_DTYPES.index(features.dtype)
        given = module.Features(features.data_ptr(), dtype, *features.shape, *features.stride())
        prepared = module.Prepared(self._operand(rows), tags.data_ptr())
        with self._queue() as queue:
            self._precision(units).prepare(queue, given, module.Labels(*labels), prepared)
            yield queue, prepared

    def _interleaved(self, projection: Tensor) -> Tensor:
        """Wᵀ, with each slice of units in the order that `expand` wants: csrc/cuda/expand.cu."""
        length = self._slice_length(projection)
        slices = self._padded(projection).unflatten(1, (-1, 4, length // 8, 2))
        return self._padded(slices.permute(1, 3, 2, 4, 0).flatten(0, 3))

    def _expanded(self, features: Tensor, units: Tensor) -> Tensor:
        """h, in whole slices."""
        h = units.new_empty(len(features), len(units))
        with self._prepared(features, units) as (queue, rows):
            self._precision(units).expand(queue, rows, self._operand(units), self._operand(h))
        return h

    def _add_panel(
        self, features: Tensor, labels: Tensor, units: Tensor, gram: Tensor, cross: Tensor
    ) -> None:
        (width, classes), kernels = cross.shape, self._precision(units)
        length, hopper = self._slice_length(units), self._hopper and units.dtype == torch.int8
        memory = units.new_empty(-(-len(features) // length), width, length)
        panel = self._module.Panel(memory.data_ptr(), width, len(memory), hopper)
        # The order changes only the speed, and short keys sort in fewer passes.
        order = labels.short().argsort(stable=True)
        by_label = labels.data_ptr(), order.data_ptr(), classes
        with self._prepared(features, units, by_label) as (queue, rows):
            kernels.expand_panel(
                queue, rows, self._operand(units), panel, cross.data_ptr(), classes
            )
            kernels.add_gram(queue, panel, gram.data_ptr())

    def _by_product(self, columns: Tensor) -> Callable[[Tensor, Tensor], None]:
        columns = self._padded(columns)
        return lambda h, scores: self.add_product(h, columns, scores)

    def _by_digits(self, columns: Tensor) -> Callable[[Tensor, Tensor], None]:
        digits, steps = _in_digits(columns)
        digits = self._padded(digits)

        def add(h: Tensor, scores: Tensor) -> None:
            operands = self._operand(h), self._operand(digits)
            with self._queue() as queue:
                self._module.add_scores(queue, *operands, steps.data_ptr(), scores.data_ptr())

        return add

    def _padded(self, matrix: Tensor) -> Tensor:
        """`matrix`, or if need be a copy, in aligned rows of whole slices that end in zeros."""
        if missing := -matrix.shape[1] % self._slice_length(matrix):
            matrix = pad(matrix, (0, missing))
        matrix = matrix.contiguous()
        return matrix.clone() if matrix.data_ptr() % 16 else matrix

    def _operand(self, padded: Tensor) -> Any:
        size, slices = self._module.slice_bytes, padded.shape[1] // self._slice_length(padded)
        return self._module.Operand(padded.data_ptr(), len(padded), slices, slices * size, size)

    def _slice_length(self, tensor: Tensor) -> int:
        return int(self._module.slice_bytes) // tensor.element_size()

    def _precision(self, tensor: Tensor) -> Any:
        return self._module.int8 if tensor.dtype == torch.int8 else self._module.float64


def _in_digits(columns: Tensor) -> tuple[Tensor, Tensor]:
    """(classes, width) weights as (8 classes, width) bytes, and each class's step.

    A step is a power of two, so weights that `ridge.snap` has rounded lose nothing.
    """
    largest = columns.abs().amax(1, keepdim=True).clamp_(min=2.0**-960)
    steps = largest * 2.0**-_WEIGHT_BITS / torch.frexp(largest).mantissa
    whole = (columns / steps).round_().to(torch.int64, memory_format=torch.contiguous_format)
    digits = whole.add_(_SIGNS).bitwise_xor_(_SIGNS).view(torch.int8)
    return digits.unflatten(1, (-1, _DIGITS)).mT.flatten(0, 1), steps
