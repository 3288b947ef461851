"""Each region's or object's outline, as GeoJSON.

A map's are in longitude and latitude, as the standard has it. Any other image's are in pixels, as
QuPath imports them.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from segacil_ext.labels.classes import BACKGROUND, VOID, is_background
from segacil_ext.outputs import objects
from segacil_ext.outputs.jobs import Job
from segacil_ext.outputs.masks import Masks
from segacil_ext.outputs.writer import Result, Slot, Staged, Writer, save
from segacil_ext.raster import shapes
from segacil_ext.raster.grid import Grid
from segacil_ext.raster.shapes import Geometry, Points
from segacil_ext.raster.windows import Window

_SLOT = Slot("polygons/", ".geojson")
_AT_A_TIME = 1024
_DECIMALS = 10  # of a degree, which is a hundredth of a millimetre

Region = tuple[Geometry, int, dict[str, Any]]  # in pixels, with its class and its measurements


class Polygons(Writer):
    """It traces what the writers before it have kept."""

    @classmethod
    def slots(cls, job: Job) -> list[Slot]:
        return [_SLOT]

    def write(self, window: Window, result: Result) -> None:
        pass

    def close(self) -> None:
        regions, pieces = self._objects() if self.staged.legend.counting else self._regions(), []
        while some := list(islice(regions, _AT_A_TIME)):
            lines = (json.dumps(one, separators=(",", ":")) for one in self._features(some))
            pieces.append(self.staged.spool.put(",\n".join(lines).encode()))
        self.staged.texts[self.index] = pieces

    @classmethod
    def finish(cls, staged: Staged) -> None:
        def texts() -> Iterator[bytes]:
            yield b'{"type":"FeatureCollection","features":[\n'
            pieces = (piece for index in staged.job.slices for piece in staged.texts[index])
            yield from (
                b",\n" * bool(n) + staged.spool.get(piece) for n, piece in enumerate(pieces)
            )
            yield b"\n]}\n"

        save(staged.path(_SLOT), texts())

    def _objects(self) -> Iterator[Region]:
        """Pixels that touch only by their corners are two polygons, of one object."""
        parts, names = defaultdict(list), list(self.staged.legend.names)
        for geometry, number in shapes.traced(self.kept(objects.LAYER), 0):
            parts[number].append(geometry["coordinates"])
        for row in self.staged.objects[self.index]:
            first, *others = own = parts.pop(row["object"])
            geometry = {
                "type": "Multi" * bool(others) + "Polygon",
                "coordinates": own if others else first,
            }
            yield geometry, names.index(row["class"]), row

    def _regions(self) -> Iterator[Region]:
        mask, grid = self.kept(Masks.layer), self.staged.grid
        if is_background(self.staged.legend.names[BACKGROUND]):
            mask = mask.map(lambda ids: np.where(ids == BACKGROUND, np.uint8(VOID), ids))
        for geometry, label in shapes.traced(mask, VOID):
            rings = list(map(np.array, geometry["coordinates"]))
            pixels = round(_without_holes(rings))
            measured: dict[str, Any] = {"pixels": pixels}
            if grid.scale:
                measured |= {"area": _area(rings, grid), "unit": grid.scale.squared}
            yield geometry, label, measured

    def _features(self, regions: list[Region]) -> Iterator[dict[str, Any]]:
        legend, header = self.staged.legend, self.staged.job.header
        geometries, is_map = [region[0] for region in regions], header.grid.transform is not None
        if is_map:
            geometries = shapes.all_moved(geometries, partial(_on_the_earth, header.grid))
        for geometry, (_, label, measured) in zip(map(_wound, geometries), regions, strict=True):
            name = legend.names[label]
            own: dict[str, Any] = {
                "class": name,
                "code": legend.codes[label] if is_map or legend.ids else label,
                **measured,
            }
            if self.index is not None:
                own["slice"], geometry["plane"] = self.index + 1, self._plane(self.index)
            if not is_map:
                own["objectType"] = "detection" if "object" in measured else "annotation"
                own["classification"] = {"name": name, "color": legend.colours[label]}
                own["measurements"] = {
                    key: n for key, n in measured.items() if type(n) in (int, float)
                }
            yield {"type": "Feature", "geometry": geometry, "properties": own}

    def _plane(self, index: int) -> dict[str, int]:
        axes = self.staged.job.header.axes
        place = dict(zip(axes, np.unravel_index(index, list(axes.values())), strict=True))
        return {
            "c": -1,
            "z": int(place.get("Z", 0 if "T" in place else index)),
            "t": int(place.get("T", 0)),
        }


def _without_holes(rings: list[Points]) -> float:
    outer, *holes = (abs(shapes.signed_area(ring)) for ring in rings)
    return outer - sum(holes)


def _area(rings: list[Points], grid: Grid) -> float:
    """Each row is made as high as its pixels are large, which may change with the latitude."""
    if grid.is_even:
        return _without_holes(rings) * float(grid.areas([0], [0])[0])
    (left, top), (right, bottom) = rings[0].min(0), rings[0].max(0)
    heights = np.append(0, grid.areas(np.arange(top, bottom) + 0.5, (left + right) / 2).cumsum())
    return _without_holes(
        [np.stack([x, heights[(y - top).astype(int)]], 1) for x, y in map(np.transpose, rings)]
    )


def _on_the_earth(grid: Grid, points: Points) -> Points:
    """A world file alone does not say what its coordinates are, so they stay as they are."""
    from rasterio.warp import transform

    x, y = grid.placed(*points.T)
    is_earthly = grid.crs and (grid.crs.is_geographic or grid.crs.is_projected)
    return np.array(transform(grid.crs, "OGC:CRS84", x, y) if is_earthly else (x, y)).T.round(
        _DECIMALS
    )


def _wound(geometry: Geometry) -> Geometry:
    """Outer rings anticlockwise, and holes clockwise."""
    polygons = (
        geometry["coordinates"] if geometry["type"] == "MultiPolygon" else [geometry["coordinates"]]
    )
    for rings in polygons:
        for place, ring in enumerate(rings):
            if (shapes.signed_area(np.array(ring)) > 0) == bool(place):
                rings[place] = ring[::-1]
    return geometry
