"""The mark in each picture that a command draws, so that none is taken for one of the user's."""

from pathlib import Path

MARK = "segacil predict"
_HEADER = 8192  # bytes, within which a PNG, a JPEG and a TIFF have their comment


def is_marked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return MARK.encode() in file.read(_HEADER)
    except OSError:  # its fault is told when it is read
        return False
