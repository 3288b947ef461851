"""`Grid`: how large an image's pixels are, and where a map lies."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segacil_ext.raster.windows import Size
from segacil_ext.settings import real

_METRES = {"pm": 1e-12, "Å": 1e-10, "nm": 1e-9, "um": 1e-6, "mm": 1e-3, "cm": 0.01, "m": 1.0}
_METRES |= {"km": 1e3, "in": 0.0254}
_SPELLINGS = {
    r"[uµμ]m|(\\u00b5)m|microns?|micromet(er|re)s?": "um",
    r"nanomet(er|re)s?": "nm",
    r"millimet(er|re)s?": "mm",
    r"centimet(er|re)s?": "cm",
    r"met(er|re)s?": "m",
    r"inch(es)?": "in",
    r"angstroms?|\\u00c5": "Å",
}
_MAP_UNIT = "map_unit"  # of a world file with no CRS

_LARGEST_PIXEL = 1e100  # its square has to be finite

_GEOCENTRIC = "EPSG:4978"
_DISTORTED = 0.01  # UTM stays within a fifth of this. Web Mercator does so only at the equator


class Scale(NamedTuple):
    """A pixel's sides."""

    down: float
    across: float
    unit: str

    @property
    def squared(self) -> str:
        return self.unit and f"{self.unit}2"


@dataclass(frozen=True, eq=False)
class Grid:
    size: Size
    stated: Scale | None = None  # by a microscope, or by the user
    # Of a map, in rasterio's types.
    transform: Any = None  # from (column, row) to its coordinates
    crs: Any = None
    points: Any = None  # the ground control points and RPCs, where it has those

    @property
    def is_map(self) -> bool:
        return self.transform is not None or bool(self.points)

    @cached_property
    def scale(self) -> Scale | None:
        """At its centre."""
        return self.scale_at(self.size[0] / 2, self.size[1] / 2)

    def scale_at(self, row: float, column: float) -> Scale | None:
        if self.stated or self.transform is None:
            return self.stated
        down, across = np.linalg.norm(self._sides([row], [column]), axis=2)[:, 0].tolist()
        return Scale(down, across, "m" if self.crs else _MAP_UNIT)

    def areas(self, rows: ArrayLike, columns: ArrayLike) -> NDArray[np.float64]:
        """Of the pixels at those places, in the square of its `scale`'s unit."""
        rows, columns = np.broadcast_arrays(rows, columns)
        if self.stated:
            return np.full(rows.shape, self.stated.down * self.stated.across)
        areas: NDArray[np.float64] = np.linalg.norm(np.cross(*self._sides(rows, columns)), axis=1)
        return areas

    @cached_property
    def is_even(self) -> bool:
        """Whether all pixels have one size. On a map that is the one in its own coordinates, unless
        those are degrees or are far from true on the ground."""
        if self.stated or not self.crs or self.transform is None:
            return True
        if self.crs.is_geographic:
            return False
        rows, columns = np.array([[0, 0.5, 1]]) * np.array(self.size)[:, None]
        with suppress(Exception):  # GDAL's own classes: it is not on the Earth
            true = np.linalg.norm(np.cross(*self._on_the_ground(rows, columns)), axis=1)
            ratios = true / abs(self.transform.determinant) / self._metres**2
            return not (np.isfinite(ratios).all() and (abs(ratios - 1) > _DISTORTED).any())
        return True

    def fits(self, other: "Grid") -> bool:
        """Whether two maps have the same pixels, to a tenth of one."""
        if self.size != other.size or (self.crs and other.crs and self.crs != other.crs):
            return False
        corners = np.array([[0, self.size[1], 0], [0, 0, self.size[0]], [1, 1, 1]])
        onto = np.linalg.solve(
            np.reshape(other.transform, (3, 3)), np.reshape(self.transform, (3, 3))
        )
        return bool(abs(onto @ corners - corners).max() < 0.1)

    def placed(self, columns: Any, rows: Any) -> tuple[Any, Any]:
        """In the map's coordinates."""
        a, b, c, d, e, f = self.transform[:6]
        return a * columns + b * rows + c, d * columns + e * rows + f

    @property
    def _metres(self) -> float:
        return float(self.crs.units_factor[1]) if self.crs else 1

    def _sides(self, rows: ArrayLike, columns: ArrayLike) -> NDArray[np.float64]:
        """(2, places, 3): each pixel's side down and across, as vectors."""
        if not self.is_even:
            return self._on_the_ground(np.asarray(rows), np.asarray(columns))
        a, b, _, d, e, _ = self.transform[:6]
        return np.multiply([[[b, e, 0]], [[a, d, 0]]], self._metres).repeat(np.size(rows), 1)

    def _on_the_ground(self, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.float64]:
        from rasterio.warp import transform

        down, across = np.array([[0.5, -0.5, 0, 0], [0, 0, 0.5, -0.5]])[..., None]
        x, y = (part.ravel() for part in self.placed(columns + across, rows + down))
        y = y.clip(-90, 90) if self.crs.is_geographic else y
        ends = np.array(transform(self.crs, _GEOCENTRIC, x, y, np.zeros_like(x))).T.reshape(
            2, 2, -1, 3
        )
        return np.asarray(ends[:, 0] - ends[:, 1])


def stated_scale(
    down: float, across: float, unit: str, unit_down: str | None = None
) -> Scale | None:
    """In the unit across, under its usual name. There is none in pixels."""
    unit, unit_down = unit_name(unit), unit_name(unit_down or unit)
    if unit.casefold() in ("pixel", "pixels", "px") or not (
        0 < down < np.inf and 0 < across < np.inf
    ):
        return None
    if unit != unit_down:
        if not {unit, unit_down} <= _METRES.keys():
            return None
        down *= _METRES[unit_down] / _METRES[unit]
    return Scale(down, across, unit)


def given_scale(text: str | float) -> Scale:
    """From 0.5, "0.5um" or "0.25x0.5 um", which is across and then down."""
    number = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)\s*"
    if not (found := re.fullmatch(rf"{number}(?:[x×]{number})?([^\W\d]*)\s*", str(text))):
        raise ValueError(f"the pixel size must be like 0.5, 0.5um or 0.25x0.5um, not {text!r}")
    sides = (float(side) for side in (found[2] or found[1], found[1]))
    down, across = (real("the pixel size", side, _LARGEST_PIXEL, positive=True) for side in sides)
    return Scale(down, across, unit_name(found[3]))


def converted(length: float, unit: str, wanted: str) -> float:
    return length * _METRES.get(unit_name(unit), 1) / _METRES.get(wanted, 1)


def unit_name(unit: str) -> str:
    own = (name for spelt, name in _SPELLINGS.items() if re.fullmatch(spelt, unit.strip(), re.I))
    return next(own, unit.strip())
