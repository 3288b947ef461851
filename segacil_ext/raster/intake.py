"""How a model turns the values that a file stores into the bytes that it works on.

The same value is the same brightness in every image, so the range is chosen once and kept. Later
images may be brighter, so the ends of the byte are left to all that lies outside it:

    0 … 12           12 … 191           191 … 255
    below the range  the range, evenly  above it, on a logarithmic scale

A range that the user gives, or that is a type's whole scale, is read from 0 to 255.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from segacil_ext.errors import about, warn
from segacil_ext.raster import windows
from segacil_ext.raster.filling import filled
from segacil_ext.raster.picture import Picture, is_no_data
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.settings import ImageSettings

if TYPE_CHECKING:
    from torch import Tensor

_SAMPLED = 2**9  # pixels along a side
_STRAY_SHARE = 1e-3  # of an image, that may be hot or dead pixels
_FAR = 0.25  # of a range's length
_FILL_GAP = 4  # such lengths, from the rest to a value that only fills
_TOPS = 32767, 65535  # a fill is one of these, or huge, or negative
_FOOT, _HEAD = 12, 64  # levels
_DOUBLINGS = 6  # of the range's length, which take three quarters of those
_WHOLE_SCALES = (0, 1), (0, 65535)
_FAR_SHARE, _FAINTEST = 0.05, 1 / 16


class Levels(NamedTuple):
    """What one image's values are like."""

    bands: int  # 3 for a grey one too
    in_colour: bool
    white: float  # of its type
    spans: list[list[float]]  # each band's least, low, high and most; none for 8 bits


def measure(picture: Picture) -> Levels:
    """Of the pixels that have data."""
    values, found = picture.values, []
    if picture.is_deep:
        samples: list[list[NDArray[Any]]] = [[] for _ in range(values.depth)]
        ends: list[list[float]] = [[] for _ in range(values.depth)]
        for window in values.bands():
            some, valid = values.read(window), picture.valid.read(window) if picture.valid else None
            wanted = _SAMPLED**2 * len(some) // values.size[0] + 1
            for band in range(values.depth):
                if len(known := _known(some[..., band], valid, picture.no_data)):
                    samples[band].append(known[:: some[..., 0].size // wanted | 1].astype(float))
                    ends[band] += float(known.min()), float(known.max())
        for parts, own in zip(samples, ends, strict=True):
            low, high = _bulk(np.concatenate(parts)) if parts else (np.inf, -np.inf)
            found.append([min(own, default=low), low, high, max(own, default=high)])
    copies = 3 if values.depth == 1 else 1
    return Levels(values.depth * copies, picture.in_colour, _white(values.dtype), found * copies)


def _bulk(sample: NDArray[np.float64]) -> tuple[float, float]:
    """Its ends, less strays, and less a value such as -9999 that its file does not declare."""
    shares = _STRAY_SHARE, 1 - _STRAY_SHARE
    low, high = np.quantile(sample, shares).tolist()
    inner = sample[(sample > sample.min()) & (sample < sample.max())]
    if len(inner) < _FAR_SHARE * len(sample):
        return low, high
    first, last = np.quantile(inner, shares).tolist()
    gap = _FILL_GAP * (last - first) or np.inf
    low = first if low < 0 and first - low > gap else low
    return low, last if (high in _TOPS or high > 2**31) and high - last > gap else high


@dataclass(frozen=True)
class Intake:
    """The default reads an image as grey or RGB, on the whole scale of its type."""

    bands: int = 0  # that an image must have
    channels: Sequence[int] = (0, 1, 2)  # the encoder's
    extras: Sequence[int] = ()  # the other bands, where the filters take them
    ranges: Sequence[Sequence[float]] = ()  # of each band, for images that are not of 8 bits
    clips: bool = False  # no room is left outside those
    # No data stays black, ImageJ's table of colours is applied, and deeper values are never
    # inverted or converted. A model that has learned files so must go on reading them so.
    as_stored: bool = False
    # What a tensor's floats are: "unit", from 0 to 1; "measured", for the ranges; or "raw", which
    # the caller has prepared for an encoder of their own.
    floats: str = "unit"

    def __post_init__(self) -> None:
        ranges = tuple(map(tuple, self.ranges))  # JSON gives lists
        vars(self).update(channels=tuple(self.channels), extras=tuple(self.extras), ranges=ranges)

    def __call__(self, picture: Picture) -> "Tensor":
        """Uint8 (3 + extras, H, W)."""
        return as_tensor(self.pixels(picture))

    def pixels(self, picture: Picture) -> NDArray[np.uint8]:
        """(H, W, 3 + extras)."""
        return np.ascontiguousarray(self.planes(picture)[0].whole())

    def suited(self, picture: Picture) -> Picture:
        return picture.reread(self.bands, self.as_stored) if picture.reread else picture

    def planes(self, picture: Picture) -> tuple[Plane, Plane | None]:
        """Its `pixels`, and where it has data."""
        picture = self.suited(picture)
        values, valid, wanted = picture.values, picture.valid, [*self.channels, *self.extras]
        own = values.depth if self.bands or values.depth > 2 else 1
        if self.bands not in (0, 3 if own == 1 else own):
            raise ValueError(f"{picture.name} has {own} bands, but the model reads {self.bands}")
        if picture.is_deep or wanted != list(range(own)):
            sources = [band if own > 1 else 0 for band in wanted]
            values = values.map(
                partial(self._bytes, picture, list(zip(wanted, sources, strict=True)))
            )
            for band, source in (
                dict.fromkeys(zip(wanted, sources, strict=True)) if picture.is_deep else ()
            ):
                self._check(picture, band, source)
        if values.block:
            values, valid = _kept_together(values, valid)
        return values if not valid or self.as_stored else filled(values, valid), valid

    def extended(self, seen: Sequence[Levels], asked: ImageSettings, *, all_bands: bool) -> Self:
        """With what is still open chosen to suit those images. No bands is open."""
        made = self
        if not made.bands:
            bands = seen[0].bands
            usual = (0, 1, 0) if bands == 2 else (0, 1, 2)  # two are magenta and green
            channels = [n - 1 for n in asked.channels] if asked.channels else usual
            if max(channels) >= bands:
                raise about(ValueError(f"the images have only {bands} bands"), "channels")
            others = [band for band in range(bands) if band not in channels]
            if others and not (all_bands or asked.channels):
                warn(
                    f"cells see only the first three of {bands} bands; pixels see all",
                    "channels",
                    "pixels",
                )
            made = replace(made, bands=bands, channels=channels, extras=others * all_bands)
        deep = [one for one in seen if one.spans and one.bands == made.bands]
        if asked.ranges(made.bands) and not made.ranges:
            return replace(made, ranges=asked.ranges(made.bands), clips=asked.clip)
        return replace(made, ranges=_ranges(deep)) if deep and not made.ranges else made

    def require_room(self, seen: Sequence[Levels]) -> None:
        """For images that are to be learned."""
        spans = (pair for one in seen for pair in zip(one.spans, self.ranges, strict=False))
        for (_, least, most, _), (low, high) in spans:
            beyond = max(low - least, most - high) > _FAR * (high - low)
            if beyond and not self._has_room(low, high):
                message = (
                    f"values from {least:g} to {most:g} are clipped to the {low:g} to {high:g} "
                    "that the model reads; scale them, or start a model with another range"
                )
                if not self.clips:
                    raise about(ValueError(message.replace(" are ", " would be ")), "range")
                return warn(message, "range")
        return None

    def joined(self, other: "Intake", both: str) -> "Intake":
        """For models that are merged. One that has seen only 8 bits takes the other's range."""
        ranged, plain = (self, other) if self.ranges else (other, self)
        if plain.ranges:
            clip_alike = self.clips == other.clips or set(self.ranges) <= set(_WHOLE_SCALES)
            fit = self.ranges == other.ranges and clip_alike
        else:  # with no bands, it may have read any type on its whole scale
            fit = bool(plain.bands) or set(ranged.ranges) <= set(_WHOLE_SCALES)
        if not fit:
            message = (
                f"{both} differ in range, so one value is another brightness in each; have one of "
                "them learn the other's folders, or start both with the same range"
            )
            raise about(ValueError(message), "range")
        if len({self.bands, other.bands} - {0}) > 1:
            raise ValueError(f"{both} differ in bands, so their sums do not add")
        return replace(ranged, bands=self.bands or other.bands, as_stored=self.as_stored)

    def refuse_other(self, asked: ImageSettings) -> None:
        if asked.channels not in (None, tuple(n + 1 for n in self.channels)):
            raise about(ValueError("the model has learned with other channels"), "channels")
        if asked.ranges(self.bands or 3) not in ((), self.ranges):
            raise about(ValueError("the model has learned with another range"), "range")

    def settings(self) -> ImageSettings:
        """What has a new model read images in this way, whichever come first."""
        first, second, third = (band + 1 for band in self.channels)
        usual = self.channels == ((0, 1, 0) if self.bands == 2 else (0, 1, 2))
        ranges = tuple((low, high) for low, high in self.ranges)
        shared = len(set(ranges)) == 1
        return ImageSettings(
            None if usual else (first, second, third),
            ranges[0] if shared else None,
            None if shared else ranges or None,
            self.clips or not ranges,
        )

    def describe(self) -> str:
        """The ranges, and how they are read."""
        shown = self.ranges[:1] if len(set(self.ranges)) == 1 else self.ranges
        spans = ", ".join(f"{low:g} to {high:g}" for low, high in shown)
        has_room = any(self._has_room(*span) for span in shown)
        how = (
            f"as the levels {_FOOT} to {255 - _HEAD}, and all others compressed"
            if has_room
            else "as black to white"
        )
        return f"Values from {spans} are read {how}"

    def _has_room(self, low: float, high: float) -> bool:
        return not self.clips and (low, high) not in _WHOLE_SCALES

    def _range(self, band: int, dtype: np.dtype[Any]) -> tuple[float, float, bool]:
        low, high = self.ranges[band] if self.ranges else (0, _white(dtype))
        return low, high, self._has_room(low, high)

    def _bytes(self, picture: Picture, bands: Sequence[tuple[int, int]], values: Array) -> Array:
        """Of each band of the model's, from its band of the picture. No data is black."""
        made = np.empty((*values.shape[:2], len(bands)), np.uint8)
        for place, (band, source) in enumerate(bands):
            how = *self._range(band, values.dtype), picture.no_data
            for rows, _ in windows.bands((len(values), values.shape[1])):
                some = values[rows, :, source]
                if some.dtype.itemsize == 2 and some.dtype.kind != "f":
                    some = np.take(_table(some.dtype, *how), some.view(np.uint16))
                made[rows, :, place] = some if some.dtype == np.uint8 else _levels(some, *how)
        return made

    def _check(self, picture: Picture, band: int, source: int) -> None:
        values, name = picture.values.glance()[..., source], picture.name
        valid = picture.valid.glance() if picture.valid else None
        low, high, has_room = self._range(band, values.dtype)
        if not len(known := _known(values, valid, picture.no_data)):
            return
        if not self.ranges and not 0 <= known.min() <= known.max() <= high:
            message = f"{name}: its values are not from 0 to {high}, and the model has no range"
            raise about(ValueError(message), "range")
        some = known[:: len(known) // _SAMPLED**2 | 1]
        far = np.abs((some - np.float64(low)) / (high - low) - 0.5) > 0.5 + _FAR
        brightest = _levels(known.max(keepdims=True), low, high, has_room, None)[0]
        is_faint = brightest < 255 * _FAINTEST + _FOOT * has_room and some.any()
        if self.bands and (far.mean() > _FAR_SHARE or is_faint):
            warn(
                f"{name} has values from {some.min():g} to {some.max():g}, far from the "
                f"{low:g} to {high:g} that the model has as its range",
                "range",
            )


def _known(values: Array, valid: Array | None, no_data: float | None) -> Array:
    """Those of one band that are data."""
    if valid is None and no_data is None:
        return values.ravel()
    known = ~is_no_data(values, no_data)
    return np.asarray(values[known if valid is None else known & valid])


def _levels(values: Array, low: float, high: float, has_room: bool, no_data: float | None) -> Array:
    with np.errstate(over="ignore"):
        shares = (values - np.float64(low)).astype(np.float32)
        levels = shares * np.float32((1 if has_room else 255) / (high - low))
        levels = np.rint(np.nan_to_num(_with_room(levels) if has_room else levels).clip(0, 255))
    if no_data is not None:
        levels[is_no_data(values, no_data)] = 0
    return np.asarray(levels, np.uint8)


@lru_cache(64)
def _table(dtype: np.dtype[Any], *how: Any) -> Array:
    """The `_levels` of all values of 16 bits."""
    return _levels(np.arange(2**16, dtype=np.uint16).view(dtype), *how)


def _kept_together(values: Plane, valid: Plane | None) -> tuple[Plane, Plane | None]:
    """Scoring reads each pixel several times, and a file's block is decoded once for both."""
    rows, columns = values.block or values.size
    rows *= max(1, min(512, 2**20 // columns) // rows)
    block = rows, columns * max(1, 1024 // columns)
    if not valid:
        return values.kept(block), None
    both = values.map(lambda *two: np.dstack(two), valid).kept(block)
    return both.map(lambda own: own[..., :-1]), both.map(lambda own: own[..., -1] > 0)


def as_tensor(pixels: NDArray[np.uint8]) -> "Tensor":
    import torch

    return torch.from_numpy(pixels).movedim(-1, 0)


def _with_room(shares: NDArray[np.float32]) -> NDArray[np.float32]:
    """From 0 and 1 at the range's ends, to levels. Outside it they are looked up, since a logarithm
    would differ among processors."""
    levels = _FOOT + shares * np.float32(255 - _FOOT - _HEAD)
    if (outside := (shares < 0) | (shares > 1)).any():
        beyond = shares[outside]
        above = 255 - _HEAD + np.searchsorted(_thresholds(_HEAD), beyond)
        levels[outside] = np.where(
            beyond > 1, above, _FOOT - np.searchsorted(_thresholds(_FOOT), 1 - beyond)
        )
    return levels


@cache
def _thresholds(levels: int) -> NDArray[np.float32]:
    halfway = ((level + 0.5) / levels for level in range(levels))
    return np.array([2 ** (_DOUBLINGS * math.atanh(share)) for share in halfway], np.float32)


def _white(dtype: np.dtype[Any]) -> float:
    return 1 if dtype.kind == "f" else 65535


def _ranges(seen: Sequence[Levels]) -> list[tuple[float, float]]:
    """Colours share one, which keeps their balance. Bands measured apart have their own."""
    found, whites = np.array([one.spans for one in seen]), {one.white for one in seen}
    if all(one.in_colour for one in seen) and seen[0].bands == 3:
        return [_range(found.reshape(-1, 4), whites)] * 3
    return [_range(band, whites) for band in found.swapaxes(0, 1)]


def _range(found: NDArray[np.float64], whites: set[float]) -> tuple[float, float]:
    if (varies := found[:, 0] < found[:, 3]).any():  # a flat image may be all fill
        found = found[varies]
    (least, low), (high, most) = found[:, :2].min(0).tolist(), found[:, 2:].max(0).tolist()
    if not least < most:
        return 0, max(most, 1)
    if low < high:  # an extreme that lies far from the rest is a hot or a dead pixel
        least, most = max(least, low - _FAR * (high - low)), min(most, high + _FAR * (high - low))
    white, *others = whites
    fills_its_type = not others and least >= 0 and most <= white and most - least > white / 2
    return (0, white) if fills_its_type else (least, most)
