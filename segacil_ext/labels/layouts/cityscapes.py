"""Cityscapes, with the 19 classes that its benchmark scores. It has no background."""

from pathlib import Path

from segacil_ext.labels.classes import IGNORE_NAME
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.layouts.pairing import Pairs, index, only
from segacil_ext.labels.layouts.splits import choose_split
from segacil_ext.labels.listing import Line, from_lines, numbered
from segacil_ext.raster.images import is_image

_IMAGES, _MASKS = "leftImg8bit", "gtFine"

# By label id, in the order of the train ids. The other label ids, up to 33, are void.
_CLASSES = {
    **{7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole"},
    **{19: "traffic light", 20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky"},
    **{24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus", 31: "train"},
    **{32: "motorcycle", 33: "bicycle"},
}


def recognises(path: Path) -> bool:
    return (path / _IMAGES).is_dir() and (path / _MASKS).is_dir()


def read(path: Path, split: str, findings: Findings) -> Pairs:
    images, own_split = choose_split(path / _IMAGES, split)
    masks = path / _MASKS / images.name if own_split else path / _MASKS
    labels, pairs = index(masks), []
    if any(stem.endswith("_labelIds") for stem in labels):
        lines = [Line(value, _CLASSES.get(value, IGNORE_NAME)) for value in range(34)]
        ending, classes = "labelIds", from_lines(lines, "Cityscapes' label ids")
    else:
        ending, classes = "labelTrainIds", numbered(_CLASSES.values(), "Cityscapes' train ids")
    for stem, paths in index(images, is_image).items():
        with findings.collecting():
            if (own := f"{stem.removesuffix(_IMAGES)}{_MASKS}_{ending}") not in labels:
                raise ValueError(f"the mask of {paths[0]} is missing; add {masks / own}.png")
            pairs.append((only(paths), only(labels[own])))
    return Pairs(classes, pairs, f"with masks in {masks}", own_split)
