"""images/ and masks/, matched by stem, with classes.txt. Splits may lie above or below them."""

from pathlib import Path

from segacil_ext.labels.class_lists import find_class_list
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.layouts.pairing import Pairs, pair
from segacil_ext.labels.layouts.splits import choose_split, split_folders, subfolder
from segacil_ext.labels.listing import Listing


def recognises(path: Path) -> bool:
    return any(map(_has_pairs, [path, *split_folders(path)]))


def read(path: Path, split: str, findings: Findings) -> Pairs:
    root, own_split = (path, None) if _has_pairs(path) else choose_split(path, split)
    classes = find_class_list(root, findings)
    if classes is None and root.absolute() in split_folders(root.absolute().parent):
        classes = find_class_list(root.absolute().parent, findings)
    if classes is None:
        raise FileNotFoundError(
            f"{path / 'classes.txt'} is missing; write 'background' on its first line, and then "
            "the name of id 1, of id 2 and so on"
        )
    pairs = read_pairs(root, "masks", classes, split, findings)
    return pairs._replace(split=own_split or pairs.split)


def read_pairs(path: Path, masks: str, classes: Listing, split: str, findings: Findings) -> Pairs:
    images, labels = (subfolder(path, name) or path / name for name in ("images", masks))
    images, own_split = choose_split(images, split)
    labels = labels / images.name if own_split else labels
    return Pairs(classes, pair(images, [labels], findings), f"with masks in {labels}", own_split)


def _has_pairs(path: Path) -> bool:
    return bool(subfolder(path, "images") and subfolder(path, "masks"))
