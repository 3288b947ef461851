"""Matches images with masks."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from segacil_ext.labels.findings import Findings, UnlabelledError
from segacil_ext.labels.listing import Listing
from segacil_ext.labels.outlines import is_outlines, read_shapes
from segacil_ext.raster.formats import SUFFIXES, is_picture
from segacil_ext.raster.images import is_image, visible_files

# What tools add to an image's stem, to name its mask.
_MASK_ENDING = re.compile(
    r"[-_. ]((cp_)?masks?|rois|roiset|seg|(simple )?segmentation|labels?|gt|l|annotation)$",
    re.IGNORECASE,
)
_LISTED_FILE = re.compile(rf"(.+?)({'|'.join(map(re.escape, sorted(SUFFIXES)))})(?:[\s,;]|$)", re.I)

Index = dict[str, list[Path]]


class Pairs(NamedTuple):
    """What a layout of mask files finds. `masks.py` makes a `Dataset` of it."""

    classes: Listing
    files: Iterable[tuple[Path, Path]]  # each image, and its mask
    where: str  # for messages, after "12 images"
    split: str | None
    numbers_objects: bool = False  # as its layout says, where the masks cannot


def is_label(path: Path) -> bool:
    return is_picture(path) or is_outlines(path)


def index(folder: Path, wanted: Callable[[Path], bool] = is_picture) -> Index:
    """The pictures below `folder`, by their relative path less the suffix."""
    found = defaultdict(list)
    for path in filter(wanted, visible_files(folder)):
        found[_key(path.relative_to(folder).with_suffix("").as_posix())].append(path)
    return dict(found)


def listed_stem(line: str, pictures: Index) -> str:
    """A list's line is a stem, or an image's name or path, which its mask's may follow."""
    stem = _key(line)
    if stem in pictures or not (found := _LISTED_FILE.match(stem.replace("\\", "/"))):
        return stem
    parts = found[1].split("/")
    endings = ("/".join(parts[first:]) for first in range(len(parts)))
    return next((ending for ending in endings if ending in pictures), parts[-1])


def pair(
    images: Path, masks: Sequence[Path], findings: Findings, lines: Iterable[str] | None = None
) -> Iterator[tuple[Path, Path]]:
    """Each image, or each of a list's `lines`, with its mask in the first folder that has it."""
    pictures, labels = index(images, is_image), Index()
    for folder in reversed(masks):
        labels |= _by_image(index(folder, is_label), pictures)
    if len(labels) == 1 and not labels.keys() & pictures.keys() and _is_of_a_gis(*labels.values()):
        labels = dict.fromkeys(pictures, *labels.values())  # one layer, over all the scenes
    stems = pictures if lines is None else dict.fromkeys(listed_stem(n, pictures) for n in lines)
    if lines is None:
        findings.warnings += [
            f"{labels[stem][0]} has no image in {images}, and is left out"
            for stem in labels
            if stem not in pictures
        ]
    for stem in stems:
        with findings.collecting():
            if stem not in pictures:
                raise ValueError(f"{images / stem} is listed but missing; add it, or unlist it")
            if stem not in labels:
                raise UnlabelledError(
                    f"the mask of {pictures[stem][0]} is missing; add {masks[0] / stem}.png, "
                    "or move the image elsewhere"
                )
            yield only(pictures[stem]), only(labels[stem])


def only(paths: Sequence[Path]) -> Path:
    if paths[1:]:
        raise ValueError(f"{paths[0]} and {paths[1]} have one stem; rename or move one")
    return paths[0]


def _by_image(labels: Index, pictures: Index) -> Index:
    """A mask with its image's very stem comes before one with an ending, or with the suffix too."""
    found: Index = defaultdict(list)
    for stem, paths in labels.items():
        plain = stem if stem in pictures else listed_stem(_MASK_ENDING.sub("", stem), pictures)
        found[plain if plain in pictures and plain not in labels else stem] += paths
    return dict(found)


def _is_of_a_gis(paths: Sequence[Path]) -> bool:
    return is_outlines(paths[0]) and not any(one.crs == "" for one in read_shapes(paths[0]))


def _key(stem: str) -> str:
    return unicodedata.normalize("NFC", stem)  # macOS writes accents as separate characters
