"""Recognises how a folder is laid out. A layout is a module with `recognises` and `read`, which
gives the `Pairs` of images and label files, or a `Dataset` that draws its labels itself."""

from dataclasses import replace
from pathlib import Path

from segacil_ext.errors import about
from segacil_ext.labels.dataset import Dataset
from segacil_ext.labels.findings import Findings, UnlabelledError
from segacil_ext.labels.layouts import ade20k, beside, cityscapes, coco, labelme, plain, voc, yolo
from segacil_ext.labels.layouts.pairing import Pairs
from segacil_ext.labels.masks import read_masks
from segacil_ext.labels.outlines import is_outlines, read_outlines
from segacil_ext.raster.formats import left_out
from segacil_ext.raster.images import visible_files
from segacil_ext.settings import MaskSettings

LAYOUTS = voc, ade20k, cityscapes, plain, yolo, coco, labelme, beside


def has_layout(path: Path) -> bool:
    return any(layout.recognises(path) for layout in LAYOUTS)


def open_dataset(path: Path, split: str, findings: Findings, settings: MaskSettings) -> Dataset:
    """The split of that name if the folder has splits, and otherwise all of it.

    A problem with one file goes into `findings`; one with the whole folder is raised.
    """
    if not path.exists():
        raise FileNotFoundError(f"there is no folder {path}")
    layout = next((one for one in LAYOUTS if one.recognises(path)), None)
    omitted = left_out(visible_files(path)) if path.is_dir() else []
    if layout is None:
        message = (
            f"{path} is in no known layout: it needs images/, masks/ and classes.txt; or "
            "JPEGImages/ and SegmentationClass/ as in VOC; or the folders of ADE20K, Cityscapes, "
            "Roboflow or Cellpose; or YOLO's data.yaml; or COCO or labelme JSON"
        )
        raise FileNotFoundError("; ".join([message, *omitted]))
    found: Pairs | Dataset = layout.read(path, split, findings)
    if isinstance(found, Pairs):
        dataset = _read_pairs(path, found, findings, settings)
    else:
        _refuse_idle(path, settings)
        dataset = found
    if not dataset.samples and not findings.problems:
        raise UnlabelledError("; ".join([f"there are no labelled images in {path}", *omitted]))
    findings.warnings += omitted
    return dataset


def _read_pairs(path: Path, found: Pairs, findings: Findings, settings: MaskSettings) -> Dataset:
    masks, shapes = pairs = list[tuple[Path, Path]](), list[tuple[Path, Path]]()
    for image, labels in found.files:
        pairs[is_outlines(labels)].append((image, labels))
    if shapes and not masks:
        _refuse_idle(path, replace(settings, outside=None, unlabelled=settings.unlabelled or None))
    settings = replace(settings, objects=settings.objects or found.numbers_objects)
    classes, samples = (
        read_masks(masks, found.classes, settings, findings) if masks else (found.classes, [])
    )
    if shapes:
        outside = "unlabelled" if settings.unlabelled == 0 else settings.outside
        samples += read_outlines(shapes, classes, outside, findings)
    return Dataset(classes, samples, f"{len(samples)} images {found.where}", found.split)


def _refuse_idle(path: Path, settings: MaskSettings) -> None:
    if settings.given:
        raise about(
            ValueError(f"{path} holds shapes, and no mask files to interpret"), *settings.given
        )
