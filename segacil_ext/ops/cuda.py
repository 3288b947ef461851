"""The operators on the CUDA kernels. Torch owns all memory, and nothing waits for the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor

from segacil_ext.ops.blocks import gpu_panel_rows, spans
from segacil_ext.ops.launches import Launches
from segacil_ext.ops.reference import MAX_INNOVATION


@dataclass
class Kernels:
    """The module `_cuda`, on one device."""

    module: ModuleType
    device: torch.device
    multiprocessors: int
    hopper: bool  # whether the device runs the module's code for sm_90a

    def expand(self, features: Tensor, projection: Tensor) -> Tensor:
        with self._launches(projection) as launch:
            units = launch.transposed(projection, "right")
            h = launch.expanded(features, units, is_panel=False).memory
        h = h[:, : projection.shape[1]].contiguous()
        return h.view(torch.uint8) if h.dtype == torch.int8 else h

    def accumulate(
        self,
        features: Tensor,
        labels: Tensor,
        projection: Tensor,
        gram: Tensor,
        cross: Tensor,
        start: Tensor | None = None,
    ) -> None:
        """`start` takes the place of what `gram` holds, if there are rows."""
        with self._launches(projection) as launch:
            units = launch.transposed(projection, "left")
            for rows in spans(len(features), gpu_panel_rows(projection)):
                panel, members = launch.panel(features[rows], labels[rows], units, cross.shape[1])
                launch.add_product(panel, members, cross)
                launch.add_gram(panel, gram if start is None or rows.start else start, gram)
                del panel  # so that the next one takes its memory

    def score(self, features: Tensor, projection: Tensor, weight: Tensor) -> Tensor:
        scores = weight.new_zeros(len(features), weight.shape[1])
        with self._launches(projection) as launch:
            units, add_scores = launch.transposed(projection, "right"), launch.scorer(weight)
            for rows in spans(len(features), gpu_panel_rows(projection)):
                add_scores(launch.expanded(features[rows], units), scores[rows])
        return scores

    def woodbury(self, h: Tensor, labels: Tensor, inverse: Tensor, weight: Tensor) -> Tensor:
        """`reference.woodbury`, transposed so that every sum runs along rows."""
        projected = h.new_zeros(len(inverse), len(h))
        self.add_product(inverse, h, projected)
        innovation = h @ projected
        innovation.diagonal().add_(1)
        factor, failed = torch.linalg.cholesky_ex(innovation)
        gain = torch.linalg.solve_triangular(factor.T, projected, upper=True, left=False)
        gain = gain.contiguous()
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
        with self._launches(left) as launch:
            launch.add_product(launch.matrix(left), launch.matrix(right), sums)

    def downdate(self, gain: Tensor, inverse: Tensor) -> None:
        """inverse -= gain gainᵀ."""
        with self._launches(gain) as launch:
            launch.downdate(launch.matrix(gain), inverse)

    @contextmanager
    def _launches(self, like: Tensor) -> Iterator[Launches]:
        with self._stream() as stream:
            place = self.device.index or 0, stream, self.multiprocessors, self.hopper
            yield Launches(self.module, self.module.Queue(*place), like)

    @contextmanager
    def _stream(self) -> Iterator[int]:
        """Torch's current one, under a device guard.

        A tensor may be dropped once its kernel is queued: torch reuses its memory only on the
        stream that it was made on, which is this one, and so only after the kernel.
        """
        with torch.cuda.device(self.device):
            yield torch.cuda.current_stream(self.device).cuda_stream
