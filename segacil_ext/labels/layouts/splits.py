"""Matches a split's name with the names that folders give it."""

from pathlib import Path

from segacil_ext.errors import about
from segacil_ext.labels.dataset import NoSuchSplitError

_SPLIT_NAMES = {
    "train": ("train", "training"),
    "val": ("val", "validation", "valid"),
    "test": ("test", "testing"),
}


def split_names(split: str) -> tuple[str, ...]:
    return _SPLIT_NAMES.get(split, (split,))


def subfolder(folder: Path, *names: str) -> Path | None:
    """The first of these that `folder` has, in any case."""
    entries = folder.iterdir() if folder.is_dir() else ()
    found = {path.name.casefold(): path for path in entries if path.is_dir()}
    return next((found[name.casefold()] for name in names if name.casefold() in found), None)


def split_folders(folder: Path) -> list[Path]:
    return [own for names in _SPLIT_NAMES.values() if (own := subfolder(folder, *names))]


def choose_split(folder: Path, split: str) -> tuple[Path, str | None]:
    """The split's subfolder and name, or the folder itself if it is not divided. Where there is a
    train split and no val, test stands in."""
    if own := subfolder(folder, *split_names(split)):
        return own, split
    if not subfolder(folder, *split_names("train"), *split_names("val")):
        return folder, None
    if split == "val" and (own := subfolder(folder, *split_names("test"))):
        return own, "test"
    raise no_such_split(folder, split)


def no_such_split(where: Path, split: str) -> NoSuchSplitError:
    return about(NoSuchSplitError(f"{where} has no {split} split; choose another"), "split")
