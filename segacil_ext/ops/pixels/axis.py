"""Where pixels lie among cells, along one axis. Both have their place at their centre."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Axis:
    """Each pixel lies `share` of the way from the cell `before` to the next."""

    before: Tensor
    share: Tensor  # float64

    @classmethod
    def of(cls, pixels: slice, step: float, cells: slice, device: torch.device) -> Self:
        """A pixel is `step` cells long. Cells are counted from the first of `cells`, and a pixel
        beyond the outermost takes that one alone."""
        centres = torch.arange(pixels.start, pixels.stop, dtype=torch.float64, device=device) + 0.5
        place = (centres * step - 0.5).clamp(cells.start, cells.stop - 1)
        before = place.long()
        return cls(before - cells.start, place - before)

    def __len__(self) -> int:
        return len(self.before)

    def __getitem__(self, pixels: slice | Tensor) -> Self:
        return type(self)(self.before[pixels], self.share[pixels])

    def after(self, cells: int) -> Tensor:
        return (self.before + 1).clamp(max=cells - 1)

    def blend(self, cells: Tensor, dim: int) -> Tensor:
        """Interpolates `cells` along one of their dimensions, which is counted from the first."""
        ends = self.before, self.after(cells.shape[dim])
        first, second = (cells.index_select(dim, end) for end in ends)
        return between(first, second, self.share.view(-1, *(1,) * (cells.ndim - 1 - dim)))


def between(first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    """It writes to `second`. `lerp` would be fused on some processors, and round otherwise."""
    return second.sub_(first).mul_(share.to(first.dtype)).add_(first)


def cells_under(pixels: slice, step: float, count: int) -> slice:
    """The cells that those pixels lie between."""
    first, last = (int((pixel + 0.5) * step - 0.5) for pixel in (pixels.start, pixels.stop - 1))
    return slice(min(first, count - 1), min(last + 2, count))
