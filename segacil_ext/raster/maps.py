"""Maps, and windows of large TIFFs, through rasterio."""

import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segacil_ext.raster.grid import Grid
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.windows import Size, Window, blocks

# A file is opened by its own format's driver alone. Others could follow it to any address.
_DRIVERS = {".png": "PNG", ".gif": "GIF", ".bmp": "BMP", ".webp": "WEBP", ".jp2": "JP2OpenJPEG"}
_DRIVERS |= dict.fromkeys((".jpg", ".jpeg", ".jfif"), "JPEG")

_filtering = threading.RLock()


class Map(NamedTuple):
    """What GDAL knows of a file, from the file and from those beside it."""

    grid: Grid
    no_data: float | None
    has_mask: bool  # GDAL's own kind, and not an alpha band


@contextmanager
def quietly() -> Iterator[None]:
    """Around rasterio's calls that warn of a plain image. Threads share the filters of warnings."""
    from rasterio.errors import NotGeoreferencedWarning

    with _filtering, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        yield


def has_sidecar(path: Path) -> bool:
    suffix = path.suffix
    worlds = f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"
    names = [path.stem + case(own) for own in worlds for case in (str.lower, str.upper)]
    names += f"{path.name}.aux.xml", f"{path.name}.msk"
    return suffix.lower() == ".jp2" or any(path.with_name(name).is_file() for name in names)


def describe(path: Path, *, is_tiff: bool) -> Map | None:
    from rasterio.crs import CRS
    from rasterio.enums import MaskFlags

    if not is_tiff and path.suffix.lower() not in _DRIVERS:
        return None
    with _opened(path, is_tiff=is_tiff) as file:
        crs, (gcps, of_gcps), flags = file.crs, file.gcps, file.mask_flag_enums[0]
        is_placed = not file.transform.is_identity and not file.transform.is_degenerate
        if is_placed and not crs and (beside := path.with_suffix(".prj")).is_file():
            crs = CRS.from_wkt(beside.read_text("utf-8-sig"), morph_from_esri_dialect=True)
        points = {name: own for name, own in (("gcps", gcps), ("rpcs", file.rpcs)) if own}
        grid = Grid(file.shape, None, file.transform if is_placed else None, crs or of_gcps, points)
        return Map(grid, file.nodata, flags == [MaskFlags.per_dataset])


def values(path: Path, size: Size, block: Size, pages: Sequence[int]) -> Plane:
    """A TIFF's (H, W, bands), from those pages."""
    last: list[tuple[Window, Array]] = []  # values and their validity are asked for in turn

    def read(window: Window) -> Array:
        if (kept := last[:]) and kept[0][0] == window:
            return kept[0][1]
        parts = [_read(path, page, window) for page in pages]
        last[:] = [
            (window, found := np.moveaxis(np.concatenate(parts) if parts[1:] else parts[0], 0, 2))
        ]
        return found

    return Plane.made(size, read, block)


def validity(path: Path, size: Size, block: Size, *, is_tiff: bool) -> Plane:
    """By GDAL's mask."""

    def read(window: Window) -> Array:
        with _opened(path, is_tiff=is_tiff) as file:
            return np.asarray(file.read_masks(1, window=corners(window)) > 0)

    return Plane.made(size, read, block)


def aligned(codes: Plane, own: Grid, onto: Grid, outside: int) -> Plane:
    """A map's (H, W) codes on another grid. Each pixel takes the one under its centre."""
    return Plane.made(onto.size, partial(_aligned, codes, own, onto, outside))


def write(
    path: Path,
    plane: Plane,
    profile: Mapping[str, Any],
    describe: Callable[[Any], None] = lambda _: None,
) -> None:
    """As a tiled and compressed TIFF. `describe` is given the open file first."""
    import rasterio

    (height, width), side = plane.size, 256
    tiles = (
        {"tiled": True, "blockxsize": side, "blockysize": side}
        if profile.get("tiled", True)
        else {}
    )
    own = {"count": 1, "dtype": plane.dtype, "compress": "deflate", "bigtiff": "if_safer", **tiles}
    try:
        with rasterio.Env(GDAL_PAM_ENABLED=False), ExitStack() as stack:
            with quietly():
                opened = rasterio.open(
                    path.absolute(), "w", "GTiff", width, height, **own | dict(profile)
                )
            describe(file := stack.enter_context(opened))
            for band in blocks(
                plane.size, (2 * side, width)
            ):  # whole tiles, which GDAL need not keep
                file.write(plane.read(band), 1, window=corners(band))
        _read(path, 0, (slice(height - 1, height), slice(0, width)))  # a failed close is silent
    except (rasterio.errors.RasterioError, ValueError) as error:
        raise OSError(f"cannot write {path.name}: {error.__cause__ or error}") from error


def corners(window: Window) -> Any:
    return tuple((span.start, span.stop) for span in window)


def _aligned(codes: Plane, own: Grid, onto: Grid, outside: int, window: Window) -> Array:
    from rasterio import Affine, warp
    from rasterio.crs import CRS

    rows, columns = window
    made = np.full((rows.stop - rows.start, columns.stop - columns.start), outside, np.int32)
    target = onto.transform @ Affine.translation(columns.start, rows.start)
    anywhere = onto.crs or own.crs or CRS.from_epsg(3857)  # one with none is taken to share it
    crs = own.crs or anywhere, onto.crs or anywhere
    down, across = np.meshgrid(*(np.linspace(0, side, 21) for side in made.shape))
    x, y = warp.transform(crs[1], crs[0], *target @ (across.ravel(), down.ravel()))
    places = np.nan_to_num(~own.transform @ (np.array(x), np.array(y)))[::-1]
    under = tuple(
        slice(int(np.clip(at.min() - 2, 0, side)), int(np.clip(at.max() + 3, 0, side)))
        for at, side in zip(places, own.size, strict=True)
    )
    if all(span.stop > span.start for span in under):
        source = own.transform @ Affine.translation(under[1].start, under[0].start)
        with quietly():
            warp.reproject(
                codes.read((under[0], under[1])).astype(np.int32),
                made,
                src_transform=source,
                src_crs=crs[0],
                dst_transform=target,
                dst_crs=crs[1],
                init_dest_nodata=False,
            )
    return made


def _read(path: Path, page: int, window: Window) -> Array:
    """It is closed each time, since GDAL would keep a twentieth of all memory in blocks."""
    with _opened(path, is_tiff=True, page=page) as file:
        return np.asarray(file.read(window=corners(window)))


@contextmanager
def _opened(path: Path, *, is_tiff: bool, page: int = 0) -> Iterator[Any]:
    import rasterio

    name = f"GTIFF_DIR:{page + 1}:" * bool(page) + str(path.absolute())
    try:
        with ExitStack() as stack:
            stack.enter_context(rasterio.Env())  # or GDAL's messages go to the terminal
            with quietly():
                driver = "GTiff" if is_tiff else _DRIVERS[path.suffix.lower()]
                file = stack.enter_context(rasterio.open(name, driver=driver))
            yield file
    except rasterio.errors.RasterioError as error:
        message = (
            f"{path} is truncated, or cannot be read ({error.__cause__ or error}); copy it again"
        )
        raise ValueError(message) from error
    except UnicodeError as error:
        raise ValueError(f"{path} has a name or a text that is not UTF-8; rename it") from error
