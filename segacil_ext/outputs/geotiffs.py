"""A result as a GIS expects it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from segacil_ext.files.mark import MARK
from segacil_ext.labels.classes import VOID
from segacil_ext.outputs.writer import Legend, save
from segacil_ext.raster import maps
from segacil_ext.raster.grid import Grid
from segacil_ext.raster.plane import Plane

SIDECAR = ".aux.xml"  # where GDAL keeps the classes' names, for which a TIFF has no tag


def write(path: Path, plane: Plane, grid: Grid, legend: Legend | None) -> None:
    """With a legend, the plane's class ids become its codes."""
    blank, names, colours = 0, {}, {}
    if legend:
        dtype = np.uint8 if max(legend.codes) < VOID else np.uint16
        table = np.full(VOID + 1, blank := int(np.iinfo(dtype).max), dtype)
        table[: len(legend.codes)] = legend.codes
        plane = plane.map(table.take)
        names = dict(zip(legend.codes, legend.names, strict=True))
        colours = dict(zip(legend.codes, legend.colours, strict=True))

    def describe(file: Any) -> None:
        file.update_tags(TIFFTAG_SOFTWARE=MARK)
        if legend:
            file.update_tags(
                1, **{f"CLASS_{code}": _printable(name) for code, name in names.items()}
            )
            file.write_colormap(1, colours)

    place = {"crs": grid.crs, "transform": grid.transform, **(grid.points or {})}
    maps.write(path, plane, {"nodata": blank, **place}, describe)
    write_sidecar(path, names)


def write_sidecar(path: Path, names: Mapping[int, str], grid: Grid | None = None) -> None:
    """QGIS shows the categories, and ArcGIS the table. `grid` places a file that cannot itself."""
    root = Element("PAMDataset")
    if grid and grid.transform:
        SubElement(root, "SRS").text = grid.crs.to_wkt() if grid.crs else ""
        SubElement(root, "GeoTransform").text = ", ".join(map(repr, grid.transform.to_gdal()))
    if names:
        band = SubElement(root, "PAMRasterBand", band="1")
        categories = SubElement(band, "CategoryNames")
        for code in range(max(names) + 1):
            SubElement(categories, "Category").text = _printable(names.get(code, ""))
        table = SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
        # GDAL's numbers: an integer that is the pixel's value, and a text that is its name.
        for index, field in enumerate([("Value", "0", "5"), ("Class", "2", "2")]):
            column = SubElement(table, "FieldDefn", index=str(index))
            for tag, text in zip(("Name", "Type", "Usage"), field, strict=True):
                SubElement(column, tag).text = text
        for index, cells in enumerate(sorted(names.items())):
            row = SubElement(table, "Row", index=str(index))
            for cell in cells:
                SubElement(row, "F").text = _printable(str(cell))
    save(path.with_name(path.name + SIDECAR), tostring(root, "utf-8"))


def world_file(grid: Grid) -> bytes:
    """It gives the centre of the first pixel."""
    a, b, _, d, e, _ = grid.transform[:6]
    return "".join(f"{number!r}\n" for number in (a, d, b, e, *grid.placed(0.5, 0.5))).encode()


def _printable(text: str) -> str:
    """XML has no way to hold the rest."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
