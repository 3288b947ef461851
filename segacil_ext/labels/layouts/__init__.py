"""Recognises how a folder is laid out. A layout is a module with `recognises` and `read`."""

from dataclasses import replace
from pathlib import Path

from segacil_ext.errors import about
from segacil_ext.labels.dataset import Dataset, DrawnOnce
from segacil_ext.labels.findings import Findings, UnlabelledError
from segacil_ext.labels.layouts import ade20k, cityscapes, coco, labelme, plain, roboflow, voc, yolo
from segacil_ext.settings import MaskSettings

OF_MASKS = (voc, ade20k, cityscapes, plain, roboflow)  # their `read` takes `MaskSettings` too
OF_SHAPES = (yolo, coco, labelme)


def has_layout(path: Path) -> bool:
    return any(layout.recognises(path) for layout in OF_MASKS + OF_SHAPES)


def open_dataset(path: Path, split: str, findings: Findings, settings: MaskSettings) -> Dataset:
    """The split of that name if the folder has splits, and otherwise all of it.

    A problem with one file goes into `findings`; one with the whole folder is raised.
    """
    if not path.exists():
        raise FileNotFoundError(f"there is no folder {path}")
    for layout in OF_MASKS + OF_SHAPES:
        if layout.recognises(path):
            given = [
                name
                for name, value in vars(settings).items()
                if value is not getattr(MaskSettings, name)
            ]
            if given and layout in OF_SHAPES:
                raise about(
                    ValueError(f"{path} holds shapes, and no mask files to interpret"), *given
                )
            dataset: Dataset = layout.read(
                path, split, findings, *[settings] * (layout in OF_MASKS)
            )
            if not dataset.samples and not findings.problems:
                raise UnlabelledError(f"there are no labelled images in {path}")
            if layout in OF_MASKS:
                return dataset
            once = [replace(s, labels=DrawnOnce(s.annotation, s.labels)) for s in dataset.samples]
            return replace(dataset, samples=once)
    raise FileNotFoundError(
        f"{path} is in no known layout: it needs images/, masks/ and classes.txt; or JPEGImages/ "
        "and SegmentationClass/ as in VOC; or the folders of ADE20K, Cityscapes or Roboflow; or "
        "YOLO's data.yaml; or COCO or labelme JSON"
    )
