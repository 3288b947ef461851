"""YOLO's polygons: data.yaml, and a text file for each image. A later line covers an earlier."""

import threading
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from segacil_ext.labels.dataset import Dataset, Labels, Sample
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.layouts.documents import understanding
from segacil_ext.labels.layouts.splits import no_such_split, split_names
from segacil_ext.labels.listing import Line, from_lines
from segacil_ext.labels.text import read_lines, read_text
from segacil_ext.raster.images import find_images

_NAMES = "data.yaml", "dataset.yaml", "data.yml", "dataset.yml"
_BEYOND = 0.1  # of the image, by which a point may leave it
_NUDGE = 1e-9  # of a pixel: a centre on a top or a left edge is inside, and on the others it is not
_filling = threading.Lock()  # rasterio changes the filters of warnings, which threads share


def recognises(path: Path) -> bool:
    source = _source(path)
    return source is not None and "names" in read_text(source)


def read(path: Path, split: str, findings: Findings) -> Dataset:
    import yaml

    source = _source(path) or path
    try:  # every value as text, or the classes "no" and "1.10" would be False and 1.1
        document = yaml.load(read_text(source), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{source} is not valid YAML: {error}") from error
    with understanding(source):
        names = document["names"]
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        listed = {int(value): name for value, name in pairs}
        lines = [Line(value, name.strip()) for value, name in sorted(listed.items())]
        given = {key.casefold(): value for key, value in document.items() if value}
    classes = from_lines([Line(-1, "background"), *lines], str(source))
    if not (places := next((given[n] for n in split_names(split) if n in given), None)):
        raise no_such_split(source, split)
    images = list(dict.fromkeys(_images(source, given.get("path", ""), places)))
    texts = list(map(_label_file, images))
    if bare := [text for text in texts if not text.is_file()]:
        found = findings.problems if len(bare) == len(images) else findings.warnings
        found.append(
            f"{len(bare)} images have no label file, and so no object; one lacks {bare[0]}"
        )
    draw = partial(_draw, classes.ids)
    samples = [Sample(i, text, partial(draw, text)) for i, text in zip(images, texts, strict=True)]
    return Dataset(classes, samples, f"{len(samples)} images with polygons, by {source}", split)


def _source(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix.lower() in (".yaml", ".yml") else None
    return next((path / name for name in _NAMES if (path / name).is_file()), None)


def _images(source: Path, root: Any, places: Any) -> Iterator[Path]:
    """A place is a folder, or a text file that lists images."""
    with understanding(source):
        roots = [source.parent / root, source.parent]
        listed = [places] if isinstance(places, str) else places
        found = [_locate(place, roots) for place in listed]
    for place in found:
        if place.suffix.lower() == ".txt":
            with understanding(place):
                yield from [_locate(line, [place.parent, *roots]) for line in read_lines(place)]
        else:
            yield from find_images(place)


def _locate(name: str, roots: Sequence[Path]) -> Path:
    """Roboflow writes "../train/images" for "train/images", and others a path on their machine."""
    parts = PureWindowsPath(name).parts  # which takes either kind of slash
    endings = [Path(*parts[first:]) for first in range(1, len(parts) - 1)]
    whole = Path(name.replace("\\", "/"))
    for ending in [*endings, whole] if parts[:1] == ("..",) else [whole, *endings]:
        for root in roots:
            if (root / ending).exists():
                return root / ending
    raise ValueError(f"{name} is missing")


def _label_file(image: Path) -> Path:
    """The last folder that is called images stands for one called labels."""
    text = image.absolute().with_suffix(".txt")
    for folder in text.parents:
        if folder.name.casefold() == "images":
            return folder.with_name("labels") / text.relative_to(folder)
    return image.with_suffix(".txt")


def _draw(ids: dict[int, int], path: Path, height: int, width: int) -> Labels:
    """A polygon takes the pixels whose centre is inside. Pillow would add those that it touches."""
    from rasterio import Affine, features

    shapes = []
    for number, line in enumerate(read_lines(path) if path.is_file() else [], 1):
        with understanding(f"{path}, line {number},"):
            index, *numbers = map(float, line.split())
            if index < 0 or index not in ids:
                raise ValueError(f"the class {index:g} has no name; add it to the YAML file")
            if len(numbers) < 6:
                raise ValueError("it is a box and no polygon; export the labels for segmentation")
            if len(numbers) % 2 or not all(-_BEYOND <= n <= 1 + _BEYOND for n in numbers):
                raise ValueError("its points must be pairs of fractions, from 0 to 1")
            corners = np.reshape([*numbers, *numbers[:2]], (-1, 2)) * (width, height)
            corners[corners % 1 == 0.5] -= _NUDGE
            shapes.append(({"type": "Polygon", "coordinates": [corners.tolist()]}, ids[int(index)]))
    labels = np.zeros((height, width), np.uint8)
    if shapes:  # mirrored, so that a centre on a slanted edge goes to the shape on its right too
        with _filling:
            features.rasterize(shapes, out=labels, transform=Affine(-1, 0, width, 0, 1, 0))
    return labels[:, ::-1].copy()
