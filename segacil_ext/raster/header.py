"""`Header`: what a file says of its pictures before any is decoded."""

import math
from dataclasses import dataclass, field

import numpy as np

from segacil_ext.raster.grid import Grid


@dataclass(frozen=True)
class Header:
    grid: Grid  # upright
    turn: int = 1
    axes: dict[str, int] = field(default_factory=dict)  # that a stack's slices lie along
    steps: dict[str, float] = field(
        default_factory=dict
    )  # along Z in the grid's unit, and T in seconds
    no_data: float | None = None
    has_mask: bool = False  # GDAL's
    may_be_slices: bool = False  # tifffile has saved an array of three or four planes as colours

    @property
    def slices(self) -> list[int | None]:
        """What `read_picture` can be asked for: None, or the index of each slice of a stack."""
        count = math.prod(self.axes.values())
        return list(range(count)) if count > 1 else [None]

    def slices_under(self, other: "Header") -> list[int | None]:
        """Its slice at the place of each of the other's, if the two differ only in their order."""
        if self.axes != other.axes or list(self.axes) == list(other.axes):
            return self.slices
        order = np.arange(len(self.slices)).reshape(list(self.axes.values()))
        return list(
            order.transpose([list(self.axes).index(a) for a in other.axes]).ravel().tolist()
        )
