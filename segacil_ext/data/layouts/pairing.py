"""Matches images with masks, and a split's name with the names that folders give it."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from segacil_ext.data.dataset import NoSuchSplitError
from segacil_ext.data.findings import Findings
from segacil_ext.data.images import is_picture, visible_files
from segacil_ext.errors import about

_SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "validation", "valid")}

Index = dict[str, list[Path]]


def split_names(split: str) -> tuple[str, ...]:
    return _SPLIT_NAMES.get(split, (split,))


def subfolder(folder: Path, *names: str) -> Path | None:
    """The first of these that `folder` has, in any case."""
    found = (
        {p.name.casefold(): p for p in folder.iterdir() if p.is_dir()} if folder.is_dir() else {}
    )
    return next((found[name.casefold()] for name in names if name.casefold() in found), None)


def stem_key(stem: str) -> str:
    return unicodedata.normalize("NFC", stem)  # macOS writes accents as separate characters


def index(folder: Path) -> Index:
    """The pictures below `folder`, by their relative path less the suffix."""
    found = defaultdict(list)
    for path in filter(is_picture, visible_files(folder)):
        found[stem_key(path.relative_to(folder).with_suffix("").as_posix())].append(path)
    return dict(found)


def pair(
    images: Path, masks: Path, findings: Findings, stems: Iterable[str] | None = None
) -> Iterator[tuple[Path, Path]]:
    """Each image, or each of `stems`, with the mask of the same stem."""
    pictures, labels = index(images), index(masks)
    if stems is None:
        stems = pictures
        findings.warnings += [
            f"{labels[stem][0]} has no image in {images}, and is left out"
            for stem in labels
            if stem not in pictures
        ]
    for stem in map(stem_key, stems):
        with findings.collecting():
            if stem not in pictures:
                raise ValueError(f"{images / stem} is listed but missing; add it, or unlist it")
            if stem not in labels:
                raise ValueError(
                    f"the mask of {pictures[stem][0]} is missing; add {masks / stem}.png, "
                    "or remove the image"
                )
            for first, *others in (pictures[stem], labels[stem]):
                if others:
                    raise ValueError(f"{first} and {others[0]} have one stem; rename or remove one")
            yield pictures[stem][0], labels[stem][0]


def choose_split(images: Path, masks: Path, split: str) -> tuple[Path, Path, str | None]:
    """The split's own subfolders, if the images are divided into splits."""
    if own := subfolder(images, *split_names(split)):
        return own, masks / own.name, split
    if subfolder(images, *split_names("train"), *split_names("val")):
        raise about(NoSuchSplitError(f"{images} has no {split} split; choose another"), "split")
    return images, masks, None
