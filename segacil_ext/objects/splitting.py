"""Splits a mask into objects, by a watershed that gives the same result in any windows.

A relief is high in the middle of an object, and low where two touch.

1. Each pixel climbs to its highest neighbour of the same class, until it is on a top. The pixels of
   one top are a basin. A climb that leaves its window is joined to the basin that it enters.
2. Two basins that touch have a pass: the highest point of their border.
3. From the highest pass down, basins are joined unless the relief holds them apart.

Only the basins and their passes are held whole, so an object may be of any size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segacil_ext.raster.packed import Packed, Spool
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.windows import Window, blocks, size_of, widened

Ints = NDArray[np.int64]

BLOCK = 768, 1536
_AROUND = [(-1, 0), (0, -1), (0, 1), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)]
_ONWARD = [step for step in _AROUND if step > (0, 0)]


@dataclass(frozen=True)
class Relief:
    heights: Plane  # whole numbers, from 0 to 65535
    sure: int  # neighbours that are both this high are of one object
    holds_apart: Callable[[int, int], bool]  # by the lower of two tops, and the pass between them


class Objects(NamedTuple):
    numbers: Plane  # int32, from 1 in the order of their first pixels; 0 elsewhere
    kinds: Ints  # each number's, and 0 first


class _Basins(NamedTuple):
    """Of each, and nothing first."""

    kinds: Ints
    tops: Ints
    pixels: Ints
    firsts: Ints  # counted along the rows


def split(
    kinds: Plane,
    relief: Relief | None = None,
    least: Sequence[float] = (),
    spool: Spool | None = None,
) -> Objects:
    """With no relief, an object is a region of one kind, whose pixels may touch by their corners.

    Args:
        kinds: 0 where there is no object, and otherwise such as its class.
        least: the pixels of each kind's smallest object.
    """
    relief = relief or Relief(kinds.map(np.zeros_like), 0, lambda *_: False)
    packed, basins, exits = _basins(kinds, relief, spool)
    numbered = packed.plane()
    passes = np.concatenate(
        [_passes(numbered, basins, relief, own) for own in blocks(kinds.size, BLOCK)], 1
    )
    is_sure = passes[2] >= relief.sure
    entered = exits[0], numbered.at(exits[1], exits[2])
    groups = _connected(len(basins.kinds), np.concatenate([passes[:2, is_sure], entered], 1))
    smallest = np.zeros(basins.kinds.max() + 1)
    smallest[: len(least)] = least[: len(smallest)]
    groups = _joined(
        _pooled(basins, groups),
        groups[passes[:2, ~is_sure]],
        passes[2:, ~is_sure],
        relief,
        smallest,
    )[groups]
    found = _pooled(basins, groups)
    kept = np.flatnonzero((found.kinds > 0) & (found.pixels >= smallest[found.kinds]))
    kept, numbers = kept[np.argsort(found.firsts[kept])], np.zeros(len(found.kinds), np.int32)
    numbers[kept] = np.arange(1, len(kept) + 1)
    return Objects(numbered.map(numbers[groups].take), np.append(0, found.kinds[kept]))


def _basins(kinds: Plane, relief: Relief, spool: Spool | None) -> tuple[Packed, _Basins, Ints]:
    """Their numbers, and each climb that leaves its window: its basin, row and column."""
    packed, count = Packed(kinds.size, spool), 1
    found, exits = [np.zeros((4, 1), np.int64)], [np.zeros((3, 0), np.int64)]
    for window in blocks(kinds.size, BLOCK):
        if not kinds.read(window).any():
            packed.write(window, np.zeros(size_of(window), np.int32))
            continue
        own, heights = (_with_border(plane, window) for plane in (kinds, relief.heights))
        numbers, left = _climbed(own, heights, relief.sure)
        inside = np.nonzero(numbers)
        each, places = (
            numbers[inside] - 1,
            (inside[0] + window[0].start) * kinds.size[1] + inside[1] + window[1].start,
        )
        pixels = _Basins(
            own[1:-1, 1:-1][inside], heights[1:-1, 1:-1][inside], np.ones_like(places), places
        )
        found.append(np.array(_pooled(pixels, each)))
        packed.write(window, np.where(numbers, numbers + np.int32(count - 1), np.int32(0)))
        exits.append(left + np.array([[count - 1], [window[0].start], [window[1].start]]))
        count += found[-1].shape[1]
    return packed, _Basins(*np.concatenate(found, 1)), np.concatenate(exits, 1)


def _with_border(plane: Plane, window: Window) -> Array:
    """One pixel wide, and 0 beyond the image."""
    wider = widened(window, 1, plane.size)
    lacking = [
        (1 - own.start + span.start, 1 - span.stop + own.stop)
        for own, span in zip(window, wider, strict=True)
    ]
    return np.pad(plane.read(wider), lacking)


def _climbed(kinds: Array, heights: Array, sure: int) -> tuple[Array, Ints]:
    """A window's basins, from 1, and the climbs that leave it. Both arrays have a border."""
    from skimage.measure import label

    width, inner = kinds.shape[1], (slice(1, -1), slice(1, -1))
    numbers = np.zeros(kinds.shape, np.int32)
    numbers[inner], count = label(kinds[inner] * (heights[inner] >= sure), return_num=True)
    is_low = np.zeros(kinds.shape, bool)
    is_low[inner] = (kinds[inner] > 0) & (numbers[inner] == 0)
    places, flat = np.flatnonzero(is_low), heights.ravel()
    best, next_places, own = flat[places], places.copy(), kinds.ravel()[places]
    for down, across in _AROUND:  # on a level, it moves to an earlier pixel, so it cannot circle
        beside = places + down * width + across
        is_better = (flat[beside] > best) | ((flat[beside] == best) & (beside < next_places))
        is_better &= kinds.ravel()[beside] == own
        best, next_places = (
            np.where(is_better, flat[beside], best),
            np.where(is_better, beside, next_places),
        )
    leaves = ~is_low.ravel()[next_places] & (numbers.ravel()[next_places] == 0)
    is_top = leaves | (next_places == places)
    numbers.ravel()[places[is_top]] = count + 1 + np.arange(np.count_nonzero(is_top))
    left = np.array(
        [numbers.ravel()[places[leaves]], *np.array(np.divmod(next_places[leaves], width)) - 1]
    )
    onward = np.arange(kinds.size)
    onward[places[~is_top]] = next_places[~is_top]
    while len(places := places[numbers.ravel()[places] == 0]):  # each turn doubles the stride
        numbers.ravel()[places] = numbers.ravel()[onward[places]]
        onward[places] = onward[onward[places]]
    return numbers[inner], left


def _passes(numbered: Plane, basins: _Basins, relief: Relief, window: Window) -> Ints:
    """Two basins, the height of their pass, and its place, which settles ties."""
    numbers, found = _with_border(numbered, window), [np.zeros((4, 0), np.int64)]
    if not numbers.any():
        return found[0]
    heights, (height, width) = _with_border(relief.heights, window), size_of(window)
    for way, (down, across) in enumerate(_ONWARD):
        here, there = numbers[1:-1, 1:-1], numbers[1 + down :, 1 + across :][:height, :width]
        y, x = np.nonzero((here != there) & (here > 0) & (there > 0))
        levels = np.minimum(heights[y + 1, x + 1], heights[y + 1 + down, x + 1 + across])
        places = ((y + window[0].start) * numbered.size[1] + x + window[1].start) * len(
            _ONWARD
        ) + way
        own = np.array([*np.sort([here[y, x], there[y, x]], 0), levels, places])
        found.append(own[:, basins.kinds[own[0]] == basins.kinds[own[1]]])
    every = np.concatenate(found, 1)
    every = every[:, np.lexsort((every[3], -every[2], every[1], every[0]))]
    return every[:, np.diff(every[:2], prepend=0).any(0)]


def _connected(count: int, pairs: Ints) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _pooled(basins: _Basins, groups: Ints) -> _Basins:
    kinds, tops, pixels, firsts = np.zeros((4, groups.max() + 1), np.int64)
    kinds[groups], firsts[:] = basins.kinds, np.iinfo(np.int64).max
    np.maximum.at(tops, groups, basins.tops.astype(np.int64))
    np.add.at(pixels, groups, basins.pixels)
    np.minimum.at(firsts, groups, basins.firsts)
    return _Basins(kinds, tops, pixels, firsts)


def _joined(basins: _Basins, pairs: Ints, passes: Ints, relief: Relief, smallest: Array) -> Ints:
    """Each basin's group. One that is too small to be an object is not held apart."""
    heads, tops = list(range(len(basins.tops))), basins.tops.tolist()
    pixels, least = basins.pixels.tolist(), smallest[basins.kinds].tolist()

    def head_of(basin: int) -> int:
        while heads[basin] != basin:
            heads[basin] = heads[heads[basin]]
            basin = heads[basin]
        return basin

    order = np.lexsort((passes[1], -passes[0]))
    for first, second, height in zip(
        *pairs[:, order].tolist(), passes[0, order].tolist(), strict=True
    ):
        a, b = head_of(first), head_of(second)
        are_large = min(pixels[a], pixels[b]) >= least[a]
        if a != b and not (are_large and relief.holds_apart(min(tops[a], tops[b]), height)):
            heads[b], tops[a], pixels[a] = a, max(tops[a], tops[b]), pixels[a] + pixels[b]
    return np.array(list(map(head_of, range(len(heads)))))
