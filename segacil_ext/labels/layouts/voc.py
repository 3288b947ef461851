"""Pascal VOC's layout: VOC 2012 itself, with SBD's masks if added, and CVAT's and labelme's."""

import tarfile
from pathlib import Path

from segacil_ext.errors import about
from segacil_ext.files.atomic import real_path
from segacil_ext.labels.class_lists import find_class_list
from segacil_ext.labels.dataset import NoSuchSplitError
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.layouts.pairing import Pairs, index, listed_stem, pair
from segacil_ext.labels.layouts.splits import split_names, subfolder
from segacil_ext.labels.listing import numbered
from segacil_ext.labels.text import read_lines

CLASS_NAMES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat"),
    *("chair", "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant"),
    *("sheep", "sofa", "train", "tvmonitor"),
)

_LISTS = "ImageSets/Segmentation"
_IMAGES, _MASKS, _AUGMENTED_MASKS = "JPEGImages", "SegmentationClass", "SegmentationClassAug"
_AUGMENTED_LISTS = (
    f"{_LISTS}/train_aug.txt",
    f"{_LISTS}/trainaug.txt",
    "ImageSets/SegmentationAug/train_aug.txt",
    "train_aug.txt",
)


def recognises(path: Path) -> bool:
    return find_root(path) is not None


def read(path: Path, split: str, findings: Findings) -> Pairs:
    root = find_root(path) or path
    classes = find_class_list(root, findings)
    if classes is None:
        classes = numbered(CLASS_NAMES, "Pascal VOC's classes")
        if not real_path(root).name.startswith("VOC20"):
            findings.warnings.append(f"{root} has no class list, so its classes are taken as VOC's")
    augmented = root / _AUGMENTED_MASKS
    if split == "train" and augmented.is_dir():
        masks, (stems, source) = augmented, _augmented_split(root)
        own_split: str | None = split
    else:
        # Older versions of labelme put arrays in SegmentationClass, and the pictures beside it.
        masks = subfolder(root, f"{_MASKS}PNG", _MASKS, _AUGMENTED_MASKS) or root / _MASKS
        stems, source, own_split = _listed_split(root, split)
    # mmsegmentation puts only SBD's own masks among the augmented ones.
    folders = [masks, *[root / _MASKS] * (masks == augmented and (root / _MASKS).is_dir())]
    pairs = pair(root / _IMAGES, folders, findings, stems)
    return Pairs(classes, pairs, f"({source}, {masks.name})", own_split)


def download(folder: Path) -> None:
    """Fetches VOC 2012, unless it is there whole: an extraction may have been cut short."""
    from torchvision.datasets import VOCSegmentation

    root = find_root(folder) or folder
    lists = [root / _LISTS / name for name in ("train.txt", "val.txt")]
    if all(path.exists() for path in lists):
        listed = {stem for path in lists for stem in read_lines(path)}
        if all((root / n).is_dir() and listed <= index(root / n).keys() for n in (_IMAGES, _MASKS)):
            return
    folder = folder.absolute()
    if folder.parts[-2:] == ("VOCdevkit", "VOC2012"):
        folder = folder.parent
    try:  # the archive holds VOCdevkit/VOC2012
        VOCSegmentation(folder.parent if folder.name == "VOCdevkit" else folder, download=True)
    except (OSError, RuntimeError, tarfile.TarError) as error:
        raise OSError(f"cannot download VOC 2012 into {folder}: {error}") from error


def find_root(path: Path) -> Path | None:
    candidates = (path, path / "VOC2012", path / "VOCdevkit/VOC2012")
    return next((folder for folder in candidates if (folder / _IMAGES).is_dir()), None)


def _listed_split(root: Path, split: str) -> tuple[list[str] | None, str, str | None]:
    """The stems (None for all), where they came from, and the split that they are."""
    lists = {path.stem.casefold(): path for path in sorted((root / _LISTS).glob("[!.]*.txt"))}
    for name in split_names(split):
        if own := lists.get(name.casefold()):
            return read_lines(own), own.name, split
    if lists.keys() & {*split_names("train"), *split_names("val")}:
        message = f"{root / _LISTS} has no {split}.txt; choose another split"
        raise about(NoSuchSplitError(message), "split")
    if lists:  # CVAT names its one list after the task, or "default"
        stems = dict.fromkeys(stem for path in lists.values() for stem in read_lines(path))
        return list(stems), ", ".join(path.name for path in lists.values()), None
    return None, _IMAGES, None


def _augmented_split(root: Path) -> tuple[list[str] | None, str]:
    for path in (root / name for name in _AUGMENTED_LISTS):
        if path.is_file():
            return read_lines(path), path.name
    masks = index(root / _AUGMENTED_MASKS)
    held_out = {listed_stem(line, masks) for line in read_lines(root / _LISTS / "val.txt")}
    return sorted(masks.keys() - held_out), "every mask outside val"  # which is what train_aug is
