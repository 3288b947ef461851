"""Small maps, and their labels."""

import csv
import json

import numpy as np
import rasterio
from rasterio import Affine, features, warp

from tests.folders import scene

NAMES = ["background", "car", "tree"]
UTM, PLACE = "EPSG:32633", Affine(2, 0, 500_000, 0, -2, 4_000_000)
QUICK = "--encoder", "none", "--width", 256


def save(path, values, mask=None, **profile):
    """(H, W) or (H, W, bands). `mask` becomes GDAL's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    bands = np.moveaxis(np.atleast_3d(values), 2, 0)
    profile = {"crs": UTM, "transform": PLACE, "dtype": values.dtype, **profile}
    with rasterio.open(path, "w", "GTiff", *bands.shape[::-1], **profile) as file:
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
    return path


def load(path):
    with rasterio.open(path) as file:
        return file.read(1)


def write(root, seeds=range(2), codes=(0, 1, 2), **profile):
    for seed in seeds:
        image, truth = scene(seed, NAMES)
        save(root / f"images/{seed}.tif", image, **profile)
        save(root / f"masks/{seed}.tif", np.array(codes, np.uint16)[truth], **profile)
    lines = (f"{code} {name}\n" for code, name in zip(codes, NAMES, strict=True))
    (root / "classes.txt").write_text("".join(lines))
    return root


def outlines(truth, crs=UTM, attribute=lambda label: {"class": NAMES[label]}):
    """As GeoJSON's features."""
    found = features.shapes(truth, truth > 0, transform=PLACE if crs else Affine(1, 0, 0, 0, 1, 0))
    return [
        {
            "type": "Feature",
            "geometry": warp.transform_geom(UTM, crs, shape) if crs else shape,
            "properties": attribute(int(label)),
        }
        for shape, label in found
    ]


def save_geojson(path, listed, crs=None):
    stated = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", **stated, "features": listed}))


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
