"""Between GeoJSON's geometries and planes. Coordinates are pixels, from the top left corner."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segacil_ext.raster import maps
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.windows import Size, Window, size_of

Geometry = dict[str, Any]
Points = NDArray[np.float64]  # (N, 2), as x and y

_DEPTHS = {"Point": 0, "MultiPoint": 1, "LineString": 1, "MultiLineString": 2, "Polygon": 2}
_DEPTHS |= {"MultiPolygon": 3}


def moved(geometry: Geometry, move: Callable[[Points], Points]) -> Geometry:
    """With `move` of each of its lines or rings. Heights are dropped."""

    def walk(part: Any, depth: int) -> Any:
        if depth > 1:
            return [walk(one, depth - 1) for one in part]
        points = move(np.array(part, np.float64, ndmin=2)[:, :2]).tolist()
        return points if depth else points[0]

    if (kind := geometry["type"]) == "GeometryCollection":
        return {"type": kind, "geometries": [moved(one, move) for one in geometry["geometries"]]}
    return {"type": kind, "coordinates": walk(geometry["coordinates"], _DEPTHS[kind])}


def points_of(geometries: Sequence[Geometry]) -> list[Points]:
    """Each line and ring, in the order in which `moved` meets them."""
    found: list[Points] = []

    def note(points: Points) -> Points:
        found.append(points)
        return points[:1]

    for geometry in geometries:
        moved(geometry, note)
    return found


def all_moved(geometries: Sequence[Geometry], move: Callable[[Points], Points]) -> list[Geometry]:
    """With one call of `move`."""
    if not (lines := points_of(geometries)):
        return list(geometries)
    done = iter(np.split(move(np.concatenate(lines)), np.cumsum(list(map(len, lines)))))
    return [moved(geometry, lambda _: next(done)) for geometry in geometries]


def signed_area(ring: Points) -> float:
    """Positive if it turns from x to y."""
    x, y = (ring - ring[0]).T
    return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def area(geometry: Geometry) -> float:
    """Within its outer rings."""
    parts = {"Polygon": [geometry.get("coordinates")], "MultiPolygon": geometry.get("coordinates")}
    return sum(
        abs(signed_area(np.array(rings[0]))) for rings in parts.get(geometry["type"]) or () if rings
    )


def boxes(geometries: Sequence[Geometry]) -> NDArray[np.float64]:
    """Each one's left, top, right and bottom."""
    each = (np.concatenate(points_of([one])) for one in geometries)
    return np.array([[*points.min(0), *points.max(0)] for points in each]).reshape(-1, 4)


def drawn(geometries: Sequence[Geometry], size: Size) -> Plane:
    """Each pixel's shape, counted from 1: the last that has its centre inside."""
    return Plane.made(size, partial(_drawn, geometries, boxes(geometries)))


def traced(plane: Plane, blank: int, connectivity: int = 4) -> Iterator[tuple[Geometry, int]]:
    """Each region of one value other than that, as a polygon with its holes."""
    import rasterio
    from rasterio import features

    def found(source: Any, mask: Any) -> Iterator[tuple[Geometry, int]]:
        with maps.quietly():  # GDAL traces them all before it gives the first
            first = next(shapes := features.shapes(source, mask, connectivity), None)
        for rest in ([first] if first else [], shapes):
            yield from ((geometry, int(value)) for geometry, value in rest)

    if not plane.block:
        yield from found(np.ascontiguousarray(values := plane.whole()), values != blank)
        return
    with tempfile.TemporaryDirectory() as folder, rasterio.Env(GDAL_CACHEMAX=2**26):
        paths = Path(folder, "values.tif"), Path(folder, "mask.tif")
        maps.write(paths[0], plane, {"tiled": False})
        maps.write(paths[1], plane.map(lambda own: (own != blank).view(np.uint8)), {"tiled": False})
        with maps.quietly():
            values_file, mask_file = map(rasterio.open, paths)
        with values_file, mask_file:
            yield from found(rasterio.band(values_file, 1), rasterio.band(mask_file, 1))


def _drawn(geometries: Sequence[Geometry], boxes: NDArray[np.float64], window: Window) -> Array:
    from rasterio import Affine, features

    (rows, columns), (left, top, right, bottom) = window, boxes.T
    near = (
        (right >= columns.start)
        & (left <= columns.stop)
        & (bottom >= rows.start)
        & (top <= rows.stop)
    )
    numbers = np.zeros(size_of(window), np.uint8 if len(geometries) < 256 else np.int32)
    if own := [(geometries[n], n + 1) for n in np.flatnonzero(near).tolist()]:
        with maps.quietly():
            corner = Affine.translation(columns.start, rows.start)
            features.rasterize(own, out=numbers, transform=corner)
    return numbers
