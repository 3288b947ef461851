"""The parts in which an image, or a grid over it, is read."""

from collections.abc import Iterator
from itertools import product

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
    return blocks(size, (_BAND_PIXELS // size[1] + 1, size[1]))


def blocks(size: Size, block: Size, meeting: Window | None = None) -> Iterator[Window]:
    """Windows of that size, row by row, or only those that meet another."""
    down, across = (
        [slice(at, min(at + step, side)) for at in range(own.start // step * step, own.stop, step)]
        for side, step, own in zip(size, block, meeting or whole(size), strict=True)
    )
    return product(down, across)


def widened(window: Window, reach: int, size: Size) -> Window:
    rows, columns = (slice(span.start - reach, span.stop + reach) for span in window)
    return overlap((rows, columns), whole(size))


def overlap(first: Window, second: Window) -> Window:
    """It is empty if they do not meet."""
    rows, columns = (
        slice(start := max(a.start, b.start), max(start, min(a.stop, b.stop)))
        for a, b in zip(first, second, strict=True)
    )
    return rows, columns


def within(window: Window, outer: Window) -> Window:
    """Counted from the other's corner."""
    rows, columns = (
        slice(own.start - span.start, own.stop - span.start)
        for own, span in zip(window, outer, strict=True)
    )
    return rows, columns
