"""Lays shapes on their images. Where two overlap, the smaller is on top."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segacil_ext.labels.classes import BACKGROUND, VOID
from segacil_ext.labels.dataset import Drawn, DrawnOnce, Sample
from segacil_ext.labels.documents import understanding
from segacil_ext.labels.findings import Findings, noted
from segacil_ext.labels.listing import Listing
from segacil_ext.labels.outlines.files import Shape, read_shapes
from segacil_ext.labels.outlines.naming import labels_of
from segacil_ext.raster import shapes as geometries
from segacil_ext.raster.grid import Grid
from segacil_ext.raster.header import Header
from segacil_ext.raster.images import read_header
from segacil_ext.raster.shapes import Geometry, Points

_LONGITUDE_AND_LATITUDE = "OGC:CRS84"
_FEW = 0.05  # of a map. Polygons of several classes that cover less are samples of it


class _Placed(NamedTuple):
    geometry: Geometry  # in pixels
    area: float
    shape: Shape


class _Image(NamedTuple):
    path: Path
    labels: Path
    header: Header
    shapes: list[_Placed]


def read_outlines(
    pairs: Iterable[tuple[Path, Path]], classes: Listing, outside: str | None, findings: Findings
) -> list[Sample]:
    """From (image, shapes) files. `classes` gains any that it lacks."""
    read, images, met = cache(read_shapes), [], defaultdict[Path, int](int)
    for file, path in pairs:
        with findings.collecting():
            header, shapes = read_header(file), read(path)
            with understanding(path):
                images.append(_Image(file, path, header, _placed(shapes, header.grid, file)))
            met[path] += len(images[-1].shapes) + (not shapes)
    if len(met) < len(images) and not all(image.header.grid.is_map for image in images):
        raise ValueError(
            f"{images[0].labels} has no image's stem; give each image a file of shapes"
        )
    findings.problems += [
        f"no shape of {path} lies on its image; export it with its CRS, or in the image's pixels"
        for path, count in met.items()
        if not count
    ]
    every = [one.shape for image in images for one in image.shapes]
    labels = dict(zip(map(id, every), labels_of(every, classes, findings), strict=True))
    blank = _outside(images, set(labels.values()), classes, outside, findings)
    samples = []
    for image in images:
        for index, own in _by_slice(image).items():
            own.sort(key=lambda one: -one.area)
            draw = partial(
                _draw, [one.geometry for one in own], [labels[id(one.shape)] for one in own], blank
            )
            if own or blank != VOID:
                samples.append(Sample(image.path, image.labels, DrawnOnce(draw), index=index))
    return samples


def _placed(shapes: Sequence[Shape], grid: Grid, image: Path) -> list[_Placed]:
    """Those that meet the image."""
    found = []
    for crs in dict.fromkeys(one.crs for one in shapes):
        own = [one for one in shapes if one.crs == crs]
        moved = geometries.all_moved(
            [one.geometry for one in own], partial(_in_pixels, crs, grid, image)
        )
        left, top, right, bottom = geometries.boxes(moved).T
        meets = (right >= 0) & (bottom >= 0) & (left <= grid.size[1]) & (top <= grid.size[0])
        found += [
            _Placed(moved[n], geometries.area(moved[n]), own[n]) for n in np.flatnonzero(meets)
        ]
    return found


def _in_pixels(crs: str | None, grid: Grid, image: Path, points: Points) -> Points:
    """With no CRS, what can be degrees is degrees, and all else is in the map's own coordinates."""
    from rasterio import warp

    if crs and grid.transform is None:
        message = f"its shapes are on a map, but {image} has no place on one; save it as a GeoTIFF"
        raise ValueError(message)
    if crs == "" or grid.transform is None:
        return points
    x, y = points.T
    crs = crs or (_LONGITUDE_AND_LATITUDE if (abs(points) <= (180, 90)).all() else None)
    if crs and grid.crs:
        x, y = np.array(warp.transform(_known_crs(crs), grid.crs, x, y))
    return np.array(np.nan_to_num(~grid.transform @ (x, y), posinf=1e18, neginf=-1e18)).T


def _known_crs(text: str) -> object:
    """GDAL would fetch one that is an address."""
    from rasterio.crs import CRS

    if "[" in text:
        return CRS.from_wkt(text)
    *_, authority, code = (
        re.sub(r"[:/][\d.]*(?=[:/])", "", text).replace("/", ":").split(":")
    )  # less any version
    return CRS.from_authority(authority, code)


def _outside(
    images: Sequence[_Image],
    drawn: set[int],
    classes: Listing,
    given: str | None,
    findings: Findings,
) -> int:
    """Shapes either outline every object, or are samples of each class."""
    if given:
        return BACKGROUND if given == "background" else VOID
    covered = sum(one.area for image in images for one in image.shapes)
    share = covered / max(sum(np.prod(image.header.grid.size) for image in images), 1)
    are_maps = all(image.header.grid.is_map for image in images)
    if BACKGROUND in drawn:
        cause = "the background has shapes of its own"
    elif are_maps and len(drawn - {VOID}) > 1 and (classes.leaves_out_0 or not classes.lines):
        cause = "no background is listed"
    elif are_maps and len(drawn - {VOID}) > 1 and share < _FEW:
        cause = f"they cover only {share:.1%} of the map"
    else:
        findings.notes.append(noted("What lies outside the shapes is background", "outside"))
        return BACKGROUND
    findings.notes.append(
        noted(f"What lies outside the shapes is unlabelled, as {cause}", "outside")
    )
    return VOID


def _by_slice(image: _Image) -> dict[int | None, list[_Placed]]:
    """A slice with no shape has not been labelled. A shape with no place is on every slice."""
    slices, axes = image.header.slices, image.header.axes
    if slices == [None]:
        return {None: image.shapes}
    along = dict(zip(axes, np.indices(list(axes.values())).reshape(len(axes), -1), strict=True))
    along["pages"] = np.arange(len(slices))
    if "Z" not in along and "T" not in along:  # as ImageJ and QuPath show plain pages
        along["Z"] = along["pages"]
    found = defaultdict(list)
    for one in image.shapes:
        fits = np.ones(len(slices), bool)
        for axis in one.shape.place.keys() & along.keys():
            fits &= along[axis] == one.shape.place[axis]
        for index in np.flatnonzero(fits).tolist():
            found[index].append(one)
    return dict(sorted(found.items()))


def _draw(
    shapes: Sequence[Geometry], labels: Sequence[int], outside: int, height: int, width: int
) -> Drawn:
    return Drawn.of_shapes(geometries.drawn(shapes, (height, width)), labels, outside)
