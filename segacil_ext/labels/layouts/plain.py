"""images/ and masks/, matched by stem, with classes.txt. Splits may lie above or below them."""

from pathlib import Path

from segacil_ext.labels.class_lists import find_class_list
from segacil_ext.labels.dataset import Dataset
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.layouts.pairing import pair
from segacil_ext.labels.layouts.splits import choose_split, split_folders, subfolder
from segacil_ext.labels.listing import Listing
from segacil_ext.labels.masks import read_masks
from segacil_ext.settings import MaskSettings


def recognises(path: Path) -> bool:
    return any(map(_has_pairs, [path, *split_folders(path)]))


def read(path: Path, split: str, findings: Findings, settings: MaskSettings) -> Dataset:
    root, own_split = (path, None) if _has_pairs(path) else choose_split(path, split)
    classes = find_class_list(root, findings)
    if classes is None and root.absolute() in split_folders(root.absolute().parent):
        classes = find_class_list(root.absolute().parent, findings)
    if classes is None:
        raise FileNotFoundError(
            f"{path / 'classes.txt'} is missing; write 'background' on its first line, and then "
            "the name of id 1, of id 2 and so on"
        )
    dataset = read_pairs(root, "masks", classes, split, findings, settings)
    return Dataset(
        dataset.classes, dataset.samples, dataset.description, own_split or dataset.split
    )


def read_pairs(
    path: Path, masks: str, classes: Listing, split: str, findings: Findings, settings: MaskSettings
) -> Dataset:
    images, labels = (subfolder(path, name) or path / name for name in ("images", masks))
    images, own_split = choose_split(images, split)
    labels = labels / images.name if own_split else labels
    classes, samples = read_masks(pair(images, [labels], findings), classes, settings, findings)
    return Dataset(classes, samples, f"{len(samples)} images with masks in {labels}", own_split)


def _has_pairs(path: Path) -> bool:
    return bool(subfolder(path, "images") and subfolder(path, "masks"))
