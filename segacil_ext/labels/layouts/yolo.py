"""YOLO's polygons: a text file for each image, with data.yaml or, from Label Studio, classes.txt.

Where two overlap the smaller is on top, as Ultralytics draws them.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from segacil_ext.labels.dataset import Dataset, Drawn, DrawnOnce, Sample
from segacil_ext.labels.documents import understanding
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.layouts.splits import choose_split, no_such_split, split_names, subfolder
from segacil_ext.labels.listing import Line, Listing, from_lines
from segacil_ext.labels.text import read_lines, read_text
from segacil_ext.raster import shapes
from segacil_ext.raster.images import is_image, visible_files

_NAMES = "data.yaml", "dataset.yaml", "data.yml", "dataset.yml"
_LIST = "classes.txt"
_BEYOND = 0.1  # of the image, by which a point may leave it
_NUDGE = 1e-9  # of a pixel: a centre on a top or a left edge is inside, and on the others it is not


def recognises(path: Path) -> bool:
    source = _source(path)
    return "names" in read_text(source) if source else _is_label_studios(path)


def read(path: Path, split: str, findings: Findings) -> Dataset:
    own_split: str | None = split
    if source := _source(path):
        classes, images = _by_yaml(source, split)
    else:
        folder, own_split = choose_split(subfolder(path, "images") or path, split)
        names = enumerate(read_lines(source := path / _LIST))
        classes, images = _listing(names, source), list(filter(is_image, visible_files(folder)))
    texts = list(map(_label_file, images))
    if bare := [text for text in texts if not text.is_file()]:
        found = findings.problems if len(bare) == len(images) else findings.warnings
        found.append(
            f"{len(bare)} images have no label file, and so no object; one lacks {bare[0]}"
        )
    draws = (DrawnOnce(partial(_draw, classes.ids, text), text) for text in texts)
    samples = list(map(Sample, images, texts, draws))
    where = f"{len(samples)} images with polygons, by {source}"
    return Dataset(
        replace(classes, ids={}), samples, where, own_split
    )  # its ids are no map's codes


def _is_label_studios(path: Path) -> bool:
    labels, has_list = subfolder(path, "labels"), (path / _LIST).is_file()
    return bool(has_list and labels and subfolder(path, "images") and any(labels.rglob("*.txt")))


def _listing(names: Iterable[tuple[int, str]], source: Path) -> Listing:
    lines = [Line(value, name.strip()) for value, name in sorted(names)]
    return from_lines([Line(-1, "background"), *lines], str(source))


def _by_yaml(source: Path, split: str) -> tuple[Listing, list[Path]]:
    import yaml

    try:  # every value as text, or the classes "no" and "1.10" would be False and 1.1
        document = yaml.load(read_text(source), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{source} is not valid YAML: {error}") from error
    with understanding(source):
        names = document["names"]
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        classes = _listing({int(value): name for value, name in pairs}.items(), source)
        given = {key.casefold(): value for key, value in document.items() if value}
    if not (places := next((given[n] for n in split_names(split) if n in given), None)):
        raise no_such_split(source, split)
    return classes, list(dict.fromkeys(_images(source, given.get("path", ""), places)))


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
            yield from filter(is_image, visible_files(place)) if place.is_dir() else [place]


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


def _draw(ids: dict[int, int], path: Path, height: int, width: int) -> Drawn:
    """A polygon takes the pixels whose centre is inside. Pillow would add those that it touches."""
    found = []
    for number, line in enumerate(read_lines(path) if path.is_file() else [], 1):
        with understanding(f"{path}, line {number},"):
            index, *fractions = map(float, line.split())
            if index < 0 or index not in ids:
                raise ValueError(f"the class {index:g} has no name; add it to the names")
            if len(fractions) < 6:
                raise ValueError("it is a box and no polygon; export the labels for segmentation")
            if len(fractions) % 2 or not all(-_BEYOND <= n <= 1 + _BEYOND for n in fractions):
                raise ValueError("its points must be pairs of fractions, from 0 to 1")
            corners = np.reshape([*fractions, *fractions[:2]], (-1, 2)) * (width, height)
            corners[corners % 1 == 0.5] -= _NUDGE
            # Mirrored, so that a centre on a slanted edge goes to the shape on its right too.
            ring = (corners * (-1, 1) + (width, 0)).tolist()
            found.append(({"type": "Polygon", "coordinates": [ring]}, ids[int(index)]))
    found.sort(key=lambda pair: -shapes.area(pair[0]))
    numbers = shapes.drawn([polygon for polygon, _ in found], (height, width)).whole()
    return Drawn.of_shapes(numbers[:, ::-1], [label for _, label in found])
