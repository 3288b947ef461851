"""Roboflow's mask export: each split has _classes.csv, and NAME_mask.png beside NAME.jpg."""

from pathlib import Path

from segacil_ext.labels.class_lists import find_class_list
from segacil_ext.labels.findings import Findings, UnlabelledError
from segacil_ext.labels.layouts.pairing import Pairs, index, only
from segacil_ext.labels.layouts.splits import choose_split, split_folders
from segacil_ext.raster.images import is_image, is_picture

_LIST, _ENDING = "_classes.csv", "_mask"


def recognises(path: Path) -> bool:
    return any((folder / _LIST).is_file() for folder in (path, *split_folders(path)))


def _is_image_or_mask(path: Path) -> bool:
    return is_picture(path) if path.stem.endswith(_ENDING) else is_image(path)


def read(path: Path, split: str, findings: Findings) -> Pairs:
    folder, own_split = choose_split(path, split)
    if (classes := find_class_list(folder, findings)) is None:
        raise FileNotFoundError(f"{folder / _LIST} is missing; export the split again")
    pictures, pairs = index(folder, _is_image_or_mask), []
    for stem, paths in pictures.items():
        with findings.collecting():
            if stem + _ENDING in pictures:
                pairs.append((only(paths), only(pictures[stem + _ENDING])))
            elif not stem.endswith(_ENDING):
                raise UnlabelledError(f"the mask of {paths[0]} is missing; add {stem}{_ENDING}.png")
            elif stem.removesuffix(_ENDING) not in pictures:
                findings.warnings.append(f"{paths[0]} has no image, and is left out")
    return Pairs(classes, pairs, f"with masks in {folder}", own_split)
