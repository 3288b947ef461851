"""The operators on the CUDA kernels. Torch owns all memory, and nothing waits for the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.ops.blocks import gpu_panel_rows, spans
from segacil_ext.ops.checks import FEATURE_DTYPES
from segacil_ext.ops.reference import MAX_INNOVATION

# Blocks for each multiprocessor that an expansion aims at. More would even out the last wave, but
# every block that shares a row quantises it again.
_BLOCKS_PER_MULTIPROCESSOR = 4

# The units of the expansion's widest tile: a smaller share would have nothing to do.
_TILE_UNITS = 128


class Kernels:
    """The module `_cuda`, on one device."""

    def __init__(self, module: ModuleType, device: torch.device, multiprocessors: int) -> None:
        self._module = module
        self._device = device
        self._multiprocessors = multiprocessors

    def expand(self, features: Tensor, projection: Tensor) -> Tensor:
        width = projection.shape[1]
        dtype = torch.uint8 if projection.dtype == torch.int8 else torch.float64
        h = features.new_empty(len(features), width, dtype=dtype)
        units = self._padded(projection.T)
        for rows in spans(len(features), gpu_panel_rows(projection)):
            panel = self._panel(features[rows], units)
            # [slice][unit][t][j][e] holds row 8 j + 2 t + e of its slice: csrc/cuda/expand.cu.
            unpacked = panel.unflatten(2, (4, -1, 2)).permute(0, 3, 2, 4, 1).reshape(-1, width)
            h[rows] = unpacked[: rows.stop - rows.start]
        return h

    def accumulate(
        self, features: Tensor, labels: Tensor, projection: Tensor, gram: Tensor, cross: Tensor
    ) -> None:
        units = self._padded(projection.T)
        for rows in spans(len(features), gpu_panel_rows(projection)):
            # The order changes only the speed, and short keys sort in fewer passes.
            order = labels[rows].short().argsort(stable=True)
            panel = self._panel(features[rows], units, (labels[rows], order, cross))
            self._add_gram(panel, gram)
            del panel  # so that the next one takes its memory

    def score(self, features: Tensor, projection: Tensor, weight: Tensor) -> Tensor:
        classes = weight.shape[1]
        scores = weight.new_empty(len(features), classes)
        units = self._padded(projection.T)
        for rows in spans(len(features), gpu_panel_rows(projection)):
            with self._expansion(features[rows], units) as (queue, expansion, shares):
                parts = weight.new_empty(shares, *scores[rows].shape)
                kernel = self._precision(units).score
                kernel(queue, expansion, weight.data_ptr(), classes, parts.data_ptr())
            scores[rows] = parts.sum(0)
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
    def _expansion(self, features: Tensor, units: Tensor) -> Iterator[tuple[Any, Any, int]]:
        """The arguments that `expand` and `score` share, and how many blocks share each row."""
        module = self._module
        features = features if features.is_floating_point() else features.half()  # int8, exactly
        row_blocks = _ceil_div(len(features), module.block_rows)
        wanted = _ceil_div(_BLOCKS_PER_MULTIPROCESSOR * self._multiprocessors, row_blocks)
        shares = min(wanted, _ceil_div(len(units), _TILE_UNITS))
        scratch = units.new_empty(row_blocks * shares, module.block_rows, units.shape[1])
        dtype = FEATURE_DTYPES.index(features.dtype)
        rows = module.Features(features.data_ptr(), dtype, *features.shape, *features.stride())
        expansion = module.Expansion(rows, self._operand(units), shares, scratch.data_ptr())
        with self._queue() as queue:
            yield queue, expansion, shares

    def _panel(
        self, features: Tensor, units: Tensor, by_label: tuple[Tensor, Tensor, Tensor] | None = None
    ) -> Tensor:
        """hᵀ as (slices, width, rows of a slice). `by_label` is the labels, their order, and Q."""
        slice_rows, block_rows = self._slice_length(units), self._module.block_rows
        written = _ceil_div(len(features), block_rows) * block_rows
        panel = units.new_empty(written // slice_rows, len(units), slice_rows)
        classes = 0, 0, 0, 0
        if by_label is not None:
            labels, order, cross = by_label
            classes = labels.data_ptr(), order.data_ptr(), cross.shape[1], cross.data_ptr()
        with self._expansion(features, units) as (queue, expansion, _):
            self._precision(units).expand(queue, expansion, panel.data_ptr(), *classes)
        return panel[: _ceil_div(len(features), slice_rows)]

    def _add_gram(self, panel: Tensor, gram: Tensor) -> None:
        slices, width, _ = panel.shape
        size = self._module.slice_bytes
        operand = self._module.Operand(panel.data_ptr(), width, slices, size, width * size)
        with self._queue() as queue:
            self._precision(panel).add_gram(queue, operand, gram.data_ptr())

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


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)
