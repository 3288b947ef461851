"""The size of a microscope's pixels, and its steps in depth and time, from ImageJ or OME."""

from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from segacil_ext.raster.grid import Scale, converted, stated_scale

Calibration = tuple[Scale | None, dict[str, float]]

_SECONDS = {
    "ns": 1e-9,
    "µs": 1e-6,
    "us": 1e-6,
    "ms": 1e-3,
    "msec": 1e-3,
    "min": 60,
    "h": 3600,
    "hr": 3600,
}


def of_tiff(file: Any) -> Calibration:
    """Dots per inch alone say nothing: most programs write 72."""
    with suppress(ValueError, TypeError, ZeroDivisionError, ElementTree.ParseError):
        if file.is_ome:
            return _of_ome(file.ome_metadata)
        if file.is_imagej:
            return _of_imagej(file.imagej_metadata, file.pages.first)
    return None, {}


def _of_imagej(said: dict[str, Any], page: Any) -> Calibration:
    across, down = (page.tags.valueof(name, (1, 1)) for name in ("XResolution", "YResolution"))
    unit = str(said.get("unit") or "pixel")
    scale = stated_scale(down[1] / down[0], across[1] / across[0], unit, said.get("yunit"))
    depth = said.get("spacing"), said.get("zunit", unit)
    return scale, _steps(scale, depth, (said.get("finterval"), said.get("tunit", "s")))


def _of_ome(text: str) -> Calibration:
    pixels = ElementTree.fromstring(text).find(".//{*}Pixels")
    said = {} if pixels is None else pixels.attrib
    x, y, z = (
        (said.get(f"PhysicalSize{a}"), said.get(f"PhysicalSize{a}Unit", "µm")) for a in "XYZ"
    )
    scale = (
        stated_scale(float(y[0] or x[0]), float(x[0]), x[1], y[1] if y[0] else None)
        if x[0]
        else None
    )
    return scale, _steps(scale, z, (said.get("TimeIncrement"), said.get("TimeIncrementUnit", "s")))


def _steps(scale: Scale | None, depth: tuple[Any, str], time: tuple[Any, str]) -> dict[str, float]:
    steps = {"T": float(time[0]) * _SECONDS.get(time[1], 1)} if time[0] else {}
    if scale and depth[0]:
        steps["Z"] = converted(float(depth[0]), depth[1], scale.unit)
    return steps
