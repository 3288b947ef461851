"""The parts in which an image, or a grid over it, is read."""

from collections.abc import Iterator

Size = tuple[int, int]  # down and across
Window = tuple[slice, slice]

_BAND_PIXELS = 2**20


def whole(size: Size) -> Window:
    return slice(0, size[0]), slice(0, size[1])


def size_of(window: Window) -> Size:
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start


def bands(size: Size) -> Iterator[Window]:
    """Windows of whole rows, from the top down, each of which is small enough to copy."""
    (height, width), rows = size, _BAND_PIXELS // size[1] + 1
    for top in range(0, height, rows):
        yield slice(top, min(top + rows, height)), slice(0, width)
