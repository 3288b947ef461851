"""COCO JSON, with polygons or RLE. A later annotation covers an earlier one, but a crowd none."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from segacil_ext.extras import require
from segacil_ext.labels.classes import VOID
from segacil_ext.labels.dataset import Dataset, Drawn, DrawnOnce, Sample
from segacil_ext.labels.documents import if_it_fits, json_files, points, understanding
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.layouts.splits import no_such_split, split_names
from segacil_ext.labels.listing import Listing
from segacil_ext.labels.text import read_json
from segacil_ext.raster.images import read_header


def recognises(path: Path) -> bool:
    return bool(_documents(path))


def read(path: Path, split: str, findings: Findings) -> Dataset:
    require("pycocotools", "coco", "reading COCO JSON")
    source, own_split = _choose(path, split)
    document, classes, samples = read_json(source), Listing(str(source)), []
    with understanding(source):
        ids = {one["id"]: classes.add(one["name"], findings) for one in document["categories"]}
        images = {entry["id"]: entry for entry in document["images"]}
        if len(ids) < len(document["categories"]) or len(images) < len(document["images"]):
            raise ValueError("two categories or two images share an id; renumber them")
        shapes, has_crowds = defaultdict(list), not _is_cvats(source, document["annotations"])
        for annotation in document["annotations"]:
            for key, known in (("image_id", images), ("category_id", ids)):
                if annotation[key] not in known:
                    raise ValueError(f"{key} {annotation[key]!r} is used but not listed; list it")
            label = VOID if has_crowds and _is_crowd(annotation) else ids[annotation["category_id"]]
            shapes[annotation["image_id"]].append((label, annotation))
        if crowds := has_crowds * sum(map(_is_crowd, document["annotations"])):
            findings.warnings.append(
                f"{source}: {crowds} annotations have iscrowd set, so their pixels are void; if "
                "they are single objects, set it to 0"
            )
    located: dict[Path, str] = {}
    found, is_upright = [], False
    for key, entry in images.items():
        with findings.collecting(), understanding(source):
            image = _locate(entry["file_name"], source, path)
            if (other := located.setdefault(image, entry["file_name"])) != entry["file_name"]:
                raise ValueError(f"{other} and {entry['file_name']} would both be {image}")
            size = entry.get("height"), entry.get("width")
            is_upright = is_upright or _fits_only_upright(shapes[key], size, image)
            found.append(
                (image, partial(_draw, shapes[key]), size, f"{source} ({entry['file_name']})")
            )
    for image, draw, size, what in found:
        labels = partial(if_it_fits, draw, size, what, may_be_turned=is_upright)
        samples.append(Sample(image, source, DrawnOnce(labels, source)))
    return Dataset(classes, samples, f"{len(samples)} images in {source}", own_split)


def _is_crowd(annotation: Any) -> bool:
    return annotation.get("iscrowd") in (1, "1")


def _is_cvats(source: Path, annotations: list[Any]) -> bool:
    """It calls every brush mask a crowd."""
    is_said = source.stem == "instances_default" or any(
        "occluded" in (one.get("attributes") or ()) for one in annotations
    )
    return is_said or all(map(_is_crowd, annotations))


def _fits_only_upright(shapes: list[tuple[int, Any]], stated: tuple[Any, Any], image: Path) -> bool:
    """Label Studio may state a turned photograph's stored size. Its shapes can show that."""
    with suppress(OSError, ValueError, TypeError, KeyError):  # told when they are drawn
        (height, width), reach = map(float, stated), np.zeros(2)
        for own in (annotation["segmentation"] for _, annotation in shapes):
            corners = [own["size"][::-1]] if isinstance(own, dict) else own
            reach = np.max([reach, *(np.reshape(one, (-1, 2)).max(0) for one in corners)], 0)
        fits = [(reach <= np.add(sides, 2)).all() for sides in ((width, height), (height, width))]
        return fits == [False, True] and read_header(image).turn > 4
    return False


def _documents(path: Path) -> list[Path]:
    return list(json_files(path, "categories", unless=("captions_", "person_keypoints_")))


def _choose(path: Path, split: str) -> tuple[Path, str | None]:
    documents = _documents(path)
    words = {d: re.findall("[a-z]+", str(d.relative_to(path)).lower()) for d in documents}
    if len(documents) == 1:
        if not set(words[documents[0]]) & set(split_names("train")):
            return documents[0], None
        if split not in split_names("train"):
            raise no_such_split(path, split)
        return documents[0], "train"
    own = [d for d in documents if set(words[d]) & set(split_names(split))]
    if len(own) != 1:
        names = ", ".join(str(document.relative_to(path)) for document in own or documents)
        raise ValueError(f"{path} has several COCO files ({names}); give one of them as the data")
    return own[0], split


def _locate(name: str, source: Path, given: Path) -> Path:
    """Exporters put the images beside the file, in images/, or in a folder named for the split."""
    name, part = name.replace("\\", "/"), source.stem.rpartition("_")[2]
    beside = source.absolute().parent
    roots = [beside, beside.parent] if beside.name == "annotations" else [beside]
    # Label Studio names the file on its server, and exports it under the last part of that name.
    for own in (name, unquote(name).rpartition("/")[2].removeprefix("?d=")):
        for root in [*roots, given]:
            for folder in (f"images/{part}", part, "images", "data", "."):
                if (root / folder / own).is_file():
                    return root / folder / own
    raise ValueError(f"its image {name} is missing; put it beside the file, or in images/")


def _draw(shapes: list[tuple[int, Any]], height: int, width: int) -> Drawn:
    numbers, shapes = (
        np.zeros((height, width), np.int32),
        sorted(shapes, key=lambda s: s[0] != VOID),
    )
    for number, (_, annotation) in enumerate(shapes, 1):
        numbers[_region(annotation.get("segmentation"), height, width)] = number
    return Drawn.of_shapes(numbers, [label for label, _ in shapes])


def _region(segmentation: Any, height: int, width: int) -> Any:
    from pycocotools import mask as rle

    if not segmentation:
        raise ValueError("an annotation has a box but no segmentation; export masks or polygons")
    if isinstance(segmentation, list):
        outlines = [points(polygon, height, width).ravel().tolist() for polygon in segmentation]
        outlines = [outline for outline in outlines if len(outline) >= 6]  # the rest have no area
        if not outlines:
            return np.zeros((height, width), bool)
        encoded = rle.merge(rle.frPyObjects(outlines, height, width))
    else:
        # pycocotools trusts the runs to fill the image, and would hand out stray memory.
        counts = segmentation["counts"]
        runs = counts if isinstance(counts, list) else _runs(counts)
        is_sized = list(segmentation["size"]) == [height, width]
        if not is_sized or sum(runs) != height * width or min(runs) < 0:
            raise ValueError(f"an RLE mask does not have the image's size, {width} × {height}")
        encoded = rle.frPyObjects({"counts": runs, "size": [height, width]}, height, width)
    return rle.decode(encoded).astype(bool)


def _runs(text: str) -> list[int]:
    """Compressed counts: five bits a character, and from the fourth on relative to two before."""
    runs: list[int] = []
    value = shift = 0
    for bits in (ord(character) - 48 for character in text):
        value |= (bits & 31) << shift
        shift += 5
        if not bits & 32:
            value -= (bits & 16 != 0) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
