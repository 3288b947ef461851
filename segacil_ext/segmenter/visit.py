"""An example in a step: which rows it needs, and what it is to take the place of."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from torch import Tensor
from torch.nn.functional import pad

from segacil_ext.features.cells import on_grid
from segacil_ext.head.inputs import IGNORED
from segacil_ext.segmenter.history import Place
from segacil_ext.segmenter.inputs import Example
from segacil_ext.segmenter.ledger import Contribution, ImageId


@dataclass(frozen=True)
class Visit:
    """Where rows are picked, it needs its own and then those of each earlier entry. Otherwise one
    set of rows, the whole grid, serves them all."""

    example: Example
    id: ImageId
    copy: int
    earlier: dict[Place, Contribution]
    mask: Tensor  # the example's, with any earlier marks that stay
    picks: Tensor | None

    def needed(self) -> Tensor | None:
        return None if self.picks is None else torch.cat(self._all_picks())

    def parts(self) -> list[slice]:
        """Of the needed rows: its own, and then each earlier entry's."""
        if self.picks is None:
            return [slice(None)] * (1 + len(self.earlier))
        ends = accumulate(map(len, self._all_picks()), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    def labels(self, grid: Sequence[int]) -> Tensor:
        """Of its own rows, on the CPU."""
        if self.picks is None:
            return on_grid(self.mask, grid).flatten()
        width = self.mask.shape[1]
        return self.mask.cpu()[self.picks // width, self.picks % width].long()

    def needed_labels(self, grid: Sequence[int], count: int) -> Tensor:
        return pad(own := self.labels(grid), (0, count - len(own)), value=IGNORED)

    def _all_picks(self) -> list[Tensor]:
        every = self.picks, *(earlier.picks for earlier in self.earlier.values())
        return [picks for picks in every if picks is not None]
