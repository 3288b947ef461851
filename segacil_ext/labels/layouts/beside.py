"""Labels that lie beside their images, with an ending: Roboflow's NAME_mask.png, Cellpose's
NAME_masks.tif, ImageJ's NAME.zip or QuPath's NAME.geojson. Splits may lie above them."""

import re
from pathlib import Path

from segacil_ext.labels.class_lists import find_class_list, has_class_list
from segacil_ext.labels.findings import Findings, UnlabelledError
from segacil_ext.labels.layouts.pairing import Pairs, index, is_label, only
from segacil_ext.labels.layouts.splits import choose_split, split_folders
from segacil_ext.labels.listing import Listing, numbered
from segacil_ext.labels.outlines import is_outlines
from segacil_ext.raster.images import is_image

_ROBOFLOWS = "_classes.csv"
_ENDING = re.compile(r"(_cp)?[-_](masks?|labels?|rois|roiset)$", re.IGNORECASE)
_CELLPOSES_OTHERS = re.compile(r"_(flows|dp|cp_output|outlines)$")
_CELLPOSES_IMAGE = "_img"


def recognises(path: Path) -> bool:
    """Folders of all kinds hold some NAME_mask.png, so that takes a class list too."""
    folders = path, *split_folders(path)
    if any((folder / _ROBOFLOWS).is_file() for folder in folders):
        return True
    is_listed, files = any(map(has_class_list, folders)), _files(path)
    found = (label for image, label in files.values() if image and label)
    return any(is_listed or is_outlines(own[0]) or own[0].stem.endswith("_masks") for own in found)


def read(path: Path, split: str, findings: Findings) -> Pairs:
    (folder, own_split), pairs = choose_split(path, split), []
    for stem, (images, labels) in _files(folder).items():
        with findings.collecting():
            if images and labels:
                pairs.append((only(images), only(labels)))
            elif images:
                raise UnlabelledError(f"the mask of {images[0]} is missing; add {stem}_mask.png")
            else:
                findings.warnings.append(f"{labels[0]} has no image, and is left out")
    of_shapes = bool(pairs) and all(is_outlines(labels) for _, labels in pairs)
    lists = (find_class_list(own, findings, of_shapes=of_shapes) for own in (folder, path))
    where = f"with labels in {folder}"
    if classes := next(
        filter(None, lists), Listing(f"the shapes in {folder}") if of_shapes else None
    ):
        return Pairs(classes, pairs, where, own_split)
    if not all(labels.stem.endswith("_masks") for _, labels in pairs):
        raise FileNotFoundError(f"{folder} has no class list; add a classes.txt or a {_ROBOFLOWS}")
    findings.notes.append(
        "With no class list, these are taken as Cellpose's: each number is a 'cell'"
    )
    return Pairs(
        numbered(["background", "cell"], "Cellpose's layout"), pairs, where, own_split, True
    )


def _files(folder: Path) -> dict[str, tuple[list[Path], list[Path]]]:
    """By their stem, images and their labels. Masks come before shapes that were made from them."""
    found: dict[str, tuple[list[Path], list[Path]]] = {}
    for stem, paths in index(folder, is_label).items():
        for path in paths if not _CELLPOSES_OTHERS.search(stem) else ():
            marks = is_outlines(path) or bool(_ENDING.search(stem))
            if marks or is_image(path):
                key = (_ENDING.sub("", stem) if marks else stem).removesuffix(_CELLPOSES_IMAGE)
                found.setdefault(key, ([], []))[marks].append(path)
    return {
        stem: (images, [one for one in labels if not is_outlines(one)] or labels)
        for stem, (images, labels) in found.items()
    }
