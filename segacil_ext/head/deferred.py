"""A G to which some rows have yet to be added.

A pass over G costs as much as 800 rows, and a Woodbury step of a few rows does not read it. So the
rows of such steps wait until they fill a panel, or until someone asks for G.
"""

from typing import Any

import torch
from torch import Tensor

from segacil_ext import ops
from segacil_ext.head.triangle import Spare
from segacil_ext.ops.blocks import CPU_PANEL_ROWS


class Deferred:
    """`earlier`, with those rows. They are bytes, on the CPU."""

    def __init__(
        self, earlier: "Tensor | Deferred", rows: Tensor, projection: Tensor, spare: Spare
    ) -> None:
        start, waiting = (earlier, ()) if isinstance(earlier, Tensor) else earlier._parts
        self._parts: tuple[Tensor, tuple[Tensor, ...]] = start, (*waiting, rows)
        self._projection, self._spare = projection, spare
        if sum(map(len, waiting)) + 2 * len(rows) > CPU_PANEL_ROWS:
            self.summed()

    def summed(self) -> Tensor:
        start, waiting = self._parts
        if not waiting:
            return start
        rows, gram = torch.cat(waiting), self._spare.take(len(start))
        labels, unused = gram.new_zeros(len(rows)), gram.new_zeros(len(gram), 1)
        ops.accumulate(rows, labels, self._projection, gram, unused, start)
        self._parts = gram, ()
        return gram

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle of a head holds its sums, and never rows."""
        return torch.as_tensor, (self.summed(),)
