"""Recognises how a folder is laid out. A layout is a module with `recognises` and `read`, which
gives the `Pairs` of images and mask files, or a `Dataset` that draws shapes."""

from dataclasses import replace
from pathlib import Path

from segacil_ext.errors import about
from segacil_ext.labels.dataset import Dataset, DrawnOnce
from segacil_ext.labels.findings import Findings, UnlabelledError
from segacil_ext.labels.layouts import ade20k, cityscapes, coco, labelme, plain, roboflow, voc, yolo
from segacil_ext.labels.layouts.pairing import Pairs
from segacil_ext.labels.masks import read_masks
from segacil_ext.settings import MaskSettings

OF_MASKS = (voc, ade20k, cityscapes, plain, roboflow)
OF_SHAPES = (yolo, coco, labelme)


def has_layout(path: Path) -> bool:
    return any(layout.recognises(path) for layout in OF_MASKS + OF_SHAPES)


def open_dataset(path: Path, split: str, findings: Findings, settings: MaskSettings) -> Dataset:
    """The split of that name if the folder has splits, and otherwise all of it.

    A problem with one file goes into `findings`; one with the whole folder is raised.
    """
    if not path.exists():
        raise FileNotFoundError(f"there is no folder {path}")
    layout = next((one for one in OF_MASKS + OF_SHAPES if one.recognises(path)), None)
    if layout is None:
        raise FileNotFoundError(
            f"{path} is in no known layout: it needs images/, masks/ and classes.txt; or "
            "JPEGImages/ and SegmentationClass/ as in VOC; or the folders of ADE20K, Cityscapes or "
            "Roboflow; or YOLO's data.yaml; or COCO or labelme JSON"
        )
    given = [n for n, value in vars(settings).items() if value is not getattr(MaskSettings, n)]
    if given and layout in OF_SHAPES:
        raise about(ValueError(f"{path} holds shapes, and no mask files to interpret"), *given)
    found: Pairs | Dataset = layout.read(path, split, findings)
    if isinstance(found, Pairs):
        classes, samples = read_masks(found.files, found.classes, settings, findings)
        dataset = Dataset(classes, samples, f"{len(samples)} images {found.where}", found.split)
    else:
        once = [replace(s, labels=DrawnOnce(s.annotation, s.labels)) for s in found.samples]
        dataset = replace(found, samples=once)
    if not dataset.samples and not findings.problems:
        raise UnlabelledError(f"there are no labelled images in {path}")
    return dataset
