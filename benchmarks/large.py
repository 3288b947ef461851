"""Time and peak memory on a generated map and a generated stack, with no encoder.

large.py [SIDE [SLICES]]
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
import tifffile
from rasterio import Affine, features

from benchmarks.features import measure, scene

NAMES = "field", "river", "wood"
PLACE = Affine(10, 0, 400_000, 0, -10, 5_000_000)
TILE = 1024


def write_map(data, side):
    """Three bands of 16 bits. All below its diagonal is no data, and it has some 30 polygons."""
    tiles = [scene(TILE, seed) for seed in range(5)]
    profile = {"crs": "EPSG:32633", "transform": PLACE, "dtype": "uint16", "nodata": 0}
    profile |= {"tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "yes"}
    with rasterio.open(data / "images/map.tif", "w", "GTiff", side, side, 3, **profile) as file:
        for top, left in np.ndindex(2 * (-(-side // TILE),)):
            rows, columns = (np.arange(n * TILE, min(side, (n + 1) * TILE)) for n in (top, left))
            image = tiles[(top + 2 * left) % 5][0][: len(rows), : len(columns)].astype(np.uint16)
            values = (16 * image + 1).transpose(2, 0, 1) * (rows[:, None] + columns < side)
            file.write(values, window=((rows[0], rows[-1] + 1), (columns[0], columns[-1] + 1)))
    listed = [
        {"type": "Feature", "geometry": shape, "properties": {"class": NAMES[int(label)]}}
        for shape, label in features.shapes(tiles[0][1][:128, :128].copy(), transform=PLACE)
    ]
    crs = {"type": "name", "properties": {"name": profile["crs"]}}
    document = {"type": "FeatureCollection", "crs": crs, "features": listed}
    (data / "masks/map.geojson").write_text(json.dumps(document))


def write_stack(data, slices):
    """Every slice has a full mask."""
    pairs = [scene(TILE, seed) for seed in range(5)]
    how = {"shape": (slices, TILE, TILE), "imagej": True, "metadata": {"axes": "ZYX"}}
    images = (np.roll(pairs[n % 5][0][..., 0], n, 0) * np.uint16(16) for n in range(slices))
    masks = (np.roll(pairs[n % 5][1], n, 0) for n in range(slices))
    tifffile.imwrite(data / "images/stack.tif", images, dtype="uint16", **how)
    tifffile.imwrite(data / "masks/stack.tif", masks, dtype="uint8", compression="zlib", **how)
    (data / "classes.txt").write_text("\n".join(NAMES))


COMMANDS = {
    "`learn`": "learn model --data data --encoder none",
    "`predict`": "predict model data/images --out out",
}

if __name__ == "__main__":
    side, slices = [*map(int, sys.argv[1:]), *(20_000, 300)[len(sys.argv) - 1 :]]
    print("| | Command | Seconds | GB |\n| --- | --- | ---: | ---: |")
    for name, write, size in (
        (f"A map of {side:,} × {side:,}", write_map, side),
        (f"{slices} slices of 1,024 × 1,024", write_stack, slices),
    ):
        with tempfile.TemporaryDirectory() as work:
            for folder in ("images", "masks"):
                Path(work, "data", folder).mkdir(parents=True)
            # In a process of its own, since a child's peak starts from its parent's.
            measure(
                Path(work),
                {},
                f"import sys, pathlib; sys.path.insert(0, {str(Path.cwd())!r})",
                f"from benchmarks.large import *; {write.__name__}(Path('data'), {size})",
            )
            for label, command in COMMANDS.items():
                seconds, peak = measure(Path(work), {}, command)
                print(f"| {name} | {label} | {seconds:.0f} | {peak:.2f} |", flush=True)
                name = ""
