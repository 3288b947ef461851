"""images/ and masks/, matched by stem, with classes.txt. Splits may lie above or below them."""

from dataclasses import replace
from pathlib import Path

from segacil_ext.labels.class_lists import find_class_list
from segacil_ext.labels.dataset import Dataset
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.layouts import by_class
from segacil_ext.labels.layouts.pairing import Pairs, index, is_label, pair
from segacil_ext.labels.layouts.splits import choose_split, split_folders, subfolder
from segacil_ext.labels.listing import Listing
from segacil_ext.labels.outlines import is_outlines


def recognises(path: Path) -> bool:
    return any(map(_has_pairs, [path, *split_folders(path)]))


def read(path: Path, split: str, findings: Findings) -> Pairs | Dataset:
    root, own_split = (path, None) if _has_pairs(path) else choose_split(path, split)
    images, masks, inner_split = folders_of(root, "masks", split)
    labels = [file for files in index(masks, is_label).values() for file in files]
    of_shapes, own_split = bool(labels) and all(map(is_outlines, labels)), own_split or inner_split
    classes = find_class_list(root, findings, of_shapes=of_shapes)
    if classes is None and root.absolute() in split_folders(root.absolute().parent):
        classes = find_class_list(root.absolute().parent, findings, of_shapes=of_shapes)
    if dataset := by_class.read(images, masks, classes, findings):
        return replace(dataset, split=own_split)
    if classes is None and not of_shapes:
        raise FileNotFoundError(
            f"{path / 'classes.txt'} is missing; write 'background' on its first line, and then "
            "the name of id 1, of id 2 and so on"
        )
    classes = classes or Listing(f"the shapes in {masks}")
    where = f"with {'shapes' if of_shapes else 'masks'} in {masks}"
    return Pairs(classes, pair(images, [masks], findings), where, own_split)


def folders_of(path: Path, masks: str, split: str) -> tuple[Path, Path, str | None]:
    """Of the images and of their masks, and the split that they are."""
    images, labels = (subfolder(path, name) or path / name for name in ("images", masks))
    images, own_split = choose_split(images, split)
    return images, labels / images.name if own_split else labels, own_split


def _has_pairs(path: Path) -> bool:
    return bool(subfolder(path, "images") and subfolder(path, "masks"))
