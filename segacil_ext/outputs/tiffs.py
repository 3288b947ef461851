"""A result as Fiji expects it: with its image's axes, and the size of its voxels."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from segacil_ext.files.mark import MARK
from segacil_ext.raster.grid import Scale
from segacil_ext.raster.header import Header
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.windows import blocks

_TILE = 512
_IMAGEJS_AXES = "", "Z", "T", "TZ"
_OMES_UNITS = {
    "um": "µm",
    **{unit: unit for unit in ("pm", "Å", "nm", "mm", "cm", "m", "km", "in")},
}


def write(
    path: Path, planes: Iterator[Plane], header: Header, scale: Scale | None, colours: Array | None
) -> None:
    """One slice is held at a time, or one row of a large one's tiles."""
    import tifffile

    first = next(planes)
    planes, axes = chain([first], planes), {axis: n for axis, n in header.axes.items() if n > 1}
    shape, is_tiled = (*axes.values(), *first.size), bool(first.block)
    is_big = np.prod(shape) * first.dtype.itemsize >= 2**32
    if scale and not set(axes) <= set("TZ"):  # only ImageJ's and OME's axes can have a scale
        axes, shape = {"Z": len(header.slices)}, (len(header.slices), *first.size)
    order = "".join(axes)
    if not scale and not (order and set(order) <= set("TZ")):
        form: dict[str, Any] = {"metadata": {}}
    elif order in _IMAGEJS_AXES and first.dtype.itemsize < 4 and not (is_tiled or is_big):
        form = _for_imagej(scale, header.steps)
    else:
        form = _for_ome(scale, header.steps)
    form["metadata"]["axes"] = order + "YX"
    form.setdefault("ome", False)  # whatever the file's name says
    try:
        tifffile.imwrite(
            path,
            chain.from_iterable(map(_tiles, planes)) if is_tiled else map(Plane.whole, planes),
            shape=shape,
            dtype=first.dtype,
            tile=(_TILE, _TILE) if is_tiled else None,
            bigtiff=bool(is_big),
            photometric="minisblack" if colours is None else "palette",
            colormap=colours,
            compression="zlib",
            software=MARK,
            resolution=scale and (1 / scale.across, 1 / scale.down),
            **form,
        )
    except OSError as error:
        raise type(error)(f"cannot write {path.name}: {error.strerror}") from error


def _for_imagej(scale: Scale | None, steps: dict[str, float]) -> dict[str, Any]:
    unit = scale and scale.unit.encode("unicode_escape").decode().replace("\\x", "\\u00")
    said = {"unit": unit, "spacing": steps.get("Z"), "finterval": steps.get("T")}
    return {"imagej": True, "metadata": {name: own for name, own in said.items() if own}}


def _for_ome(scale: Scale | None, steps: dict[str, float]) -> dict[str, Any]:
    said: dict[str, Any] = (
        {"TimeIncrement": steps["T"], "TimeIncrementUnit": "s"} if "T" in steps else {}
    )
    if scale and scale.unit in _OMES_UNITS:
        for axis, length in {"X": scale.across, "Y": scale.down, "Z": steps.get("Z")}.items():
            own = {
                f"PhysicalSize{axis}": length,
                f"PhysicalSize{axis}Unit": _OMES_UNITS[scale.unit],
            }
            said |= own if length else {}
    return {"ome": True, "metadata": said}


def _tiles(plane: Plane) -> Iterator[Array]:
    for band in map(plane.read, blocks(plane.size, (_TILE, plane.size[1]))):
        yield from (band[:, left : left + _TILE] for left in range(0, plane.size[1], _TILE))
