"""The mark in each picture that a command draws, so that none is taken for one of the user's."""

import struct
from pathlib import Path

MARK = "segacil predict"
_HEADER = 8192  # bytes, within which a PNG, a JPEG and a TIFF have their comment


def is_marked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(_HEADER)
        if MARK.encode() in start or start[:2] != b"II":
            return MARK.encode() in start
        import tifffile  # GDAL puts the list of a map's tiles first

        with tifffile.TiffFile(path) as tiff:
            return tiff.pages.first.software == MARK
    except (OSError, ValueError, LookupError, struct.error):  # its fault is told when it is read
        return False
