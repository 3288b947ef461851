"""Each format's shapes, as GeoJSON's geometries with their attributes."""

import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segacil_ext.extras import require
from segacil_ext.labels.documents import mentions, understanding
from segacil_ext.labels.text import read_json
from segacil_ext.raster.shapes import Geometry, points_of

_OVAL_POINTS = 96
_STARTS = {".gpkg": b"SQLite format 3", ".shp": b"\0\0\x27\x0a"}


class Shape(NamedTuple):
    geometry: Geometry
    attributes: dict[str, Any]  # by their names in lower case
    place: dict[str, int]  # in a stack, from 0: along "Z" and "T", or among all its "pages"
    crs: str | None = None  # where the file states one. "" says that it is in pixels


def is_outlines(path: Path) -> bool:
    if (suffix := path.suffix.lower()) == ".json":
        return mentions(path, "geometry")
    return suffix in (".geojson", ".gpkg", ".shp", ".zip", ".roi")


def read_shapes(path: Path) -> list[Shape]:
    suffix = path.suffix.lower()
    if suffix in _STARTS:
        require("pyogrio", "maps", "reading a GeoPackage or a Shapefile")
    document = read_json(path) if suffix in (".json", ".geojson") else None
    with understanding(path):
        if document is not None:
            shapes = list(_of_geojson(document))
        else:
            shapes = list((_of_a_gis if suffix in _STARTS else _of_imagej)(path))
        shapes = [
            one
            for one in shapes
            if one.geometry.get("coordinates") or one.geometry.get("geometries")
        ]
        if not all(
            np.isfinite(points).all() for points in points_of([one.geometry for one in shapes])
        ):
            raise ValueError("a shape has a point that is no number")
    return shapes


def _of_geojson(document: Any) -> Iterator[Shape]:
    """QuPath writes a bare list, if it is not asked for a collection."""
    listed = document if isinstance(document, list) else document.get("features", [document])
    stated = None if isinstance(document, list) else document.get("crs")
    for feature in listed:
        if geometry := feature.get("geometry", feature if "coordinates" in feature else None):
            own = {
                str(key).casefold(): value
                for key, value in (feature.get("properties") or {}).items()
            }
            if isinstance(of_qupath := own.get("classification"), dict):
                own["classification"] = of_qupath.get("name") or ": ".join(of_qupath["names"])
            in_pixels = isinstance(of_qupath, dict) or "objecttype" in own or "object_type" in own
            plane = geometry.get("plane") or {}
            place = {axis: int(plane.get(axis.lower(), 0)) for axis in "ZT"}
            crs = stated["properties"]["name"] if stated else "" if in_pixels else None
            yield Shape(geometry, own, place, crs)


def _of_a_gis(path: Path) -> Iterator[Shape]:
    """GDAL goes by a file's contents, and another format could lead it to any address."""
    import pyogrio
    import shapely

    with path.open("rb") as file:
        if not file.read(16).startswith(_STARTS[path.suffix.lower()]):
            raise ValueError("it is not what its suffix says; export it again")
    for layer in (name for name, kind in pyogrio.list_layers(path.absolute()) if kind):
        about, _, geometries, columns = pyogrio.raw.read(path.absolute(), layer=layer)
        names = [name.casefold() for name in about["fields"]]
        rows = zip(
            shapely.from_wkb(geometries), *(column.tolist() for column in columns), strict=True
        )
        for geometry, *values in (row for row in rows if row[0] is not None):
            attributes = {"layer": layer} | dict(zip(names, values, strict=True))
            yield Shape(geometry.__geo_interface__, attributes, {}, about["crs"])


def _of_imagej(path: Path) -> Iterator[Shape]:
    from roifile import ROI_TYPE, roiread

    try:
        found = roiread(path)
    except (zipfile.BadZipFile, struct.error, ValueError) as error:
        raise ValueError("it is no set of ImageJ's ROIs; unpack it, or save it again") from error
    for roi in found if isinstance(found, list) else [found]:
        lines = [np.asarray(line, float) for line in roi.coordinates(multi=True)]
        if roi.roitype == ROI_TYPE.OVAL:
            turn = np.linspace(0, 2 * np.pi, _OVAL_POINTS, endpoint=False)
            shares = (1 + np.stack([np.cos(turn), np.sin(turn)], 1)) / 2
            lines = [(roi.left, roi.top) + shares * (roi.right - roi.left, roi.bottom - roi.top)]
        if roi.roitype == ROI_TYPE.POINT:  # its coordinates are those of pixels, and not of corners
            geometry = {"type": "MultiPoint", "coordinates": (lines[0] + 0.5).tolist()}
        elif roi.roitype in (ROI_TYPE.LINE, ROI_TYPE.FREELINE, ROI_TYPE.POLYLINE, ROI_TYPE.ANGLE):
            geometry = {"type": "LineString", "coordinates": (lines[0] + 0.5).tolist()}
        else:  # GDAL fills what lies within an odd number of rings, as ImageJ does
            rings = [[*line.tolist(), line[0].tolist()] for line in lines if len(line) > 2]
            geometry = {"type": "Polygon", "coordinates": rings}
        places = {"Z": roi.z_position, "T": roi.t_position, "pages": roi.position}
        place = {axis: number - 1 for axis, number in places.items() if number}
        name = roi.name.rstrip("0123456789-_ ")  # the manager numbers equal names
        yield Shape(
            geometry, {"name": roi.name, "stem": name, "group": roi.group or None}, place, ""
        )
