"""labelme's JSON: one file for each image. A later shape covers an earlier one."""

import base64
import math
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from segacil_ext.files.atomic import real_path
from segacil_ext.labels.class_lists import find_class_list
from segacil_ext.labels.dataset import Dataset, Draw, Drawn, DrawnOnce, Sample
from segacil_ext.labels.documents import if_it_fits, json_files, points, understanding
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.listing import Listing
from segacil_ext.labels.text import read_json
from segacil_ext.raster.formats import SUFFIXES
from segacil_ext.raster.images import is_image, open_picture, visible_files

# What labelme's own exporter gives to shapes that have no area.
_LINE_WIDTH, _POINT_RADIUS = 10, 5


def recognises(path: Path) -> bool:
    return any(json_files(path, "shapes"))


def read(path: Path, split: str, findings: Findings) -> Dataset:
    listed = find_class_list(path, findings, of_shapes=True)
    classes, samples = listed or Listing(f"the shapes in {path}"), []
    for source in json_files(path):
        with findings.collecting():
            document = read_json(source)
            if not isinstance(document, dict) or "shapes" not in document:
                findings.warnings.append(f"{source} is not a labelme file, and is left out")
                continue
            with understanding(source):
                known = len(classes.names)
                shapes = [(classes.add(s["label"], findings), s) for s in document["shapes"]]
                if listed and (new := classes.names[known:]):
                    findings.warnings.append(f"{source}: {new[0]!r} is not in {listed.source}")
                size = document.get("imageHeight"), document.get("imageWidth")
                labels = partial(if_it_fits, partial(_draw, source, shapes), size, source)
                samples.append(_sample(source, document, DrawnOnce(labels, source), findings))
    if path.is_dir() and not findings.problems:
        used = {(real_path(s.image.parent), s.image.stem) for s in samples}
        pictures = filter(is_image, visible_files(path))
        if rest := [p for p in pictures if (real_path(p.parent), p.stem) not in used]:
            findings.warnings.append(f"{len(rest)} images have no JSON and are left out: {rest[0]}")
    return Dataset(classes, samples, f"{len(samples)} images with labelme JSON in {path}")


def _sample(source: Path, document: Any, labels: Draw, findings: Findings) -> Sample:
    if document.get("imageData"):  # what the shapes were drawn on, whatever lies beside it
        return Sample(source, source, labels, partial(_embedded, source))
    named = PureWindowsPath(document["imagePath"])  # which takes either kind of slash
    for path in (
        source.parent / named.as_posix(),
        source.with_name(named.name),
        source.with_suffix(named.suffix),
    ):
        if path.is_file():
            return Sample(_own_image(source, path, findings), source, labels)
    raise ValueError(f"its image {named.name} is missing; put it beside the file")


def _own_image(source: Path, named: Path, findings: Findings) -> Path:
    """Renaming a pair of files leaves the old name within, which another image may have taken."""
    namesakes = (source.with_suffix(suffix) for suffix in (named.suffix, *sorted(SUFFIXES)))
    if named.stem == source.stem or not (own := next(filter(Path.is_file, namesakes), None)):
        return named
    if not source.with_stem(named.stem).is_file():
        raise ValueError(
            f"its imagePath is {named.name}, but it lies beside {own.name}; correct one"
        )
    findings.warnings.append(
        f"{source} has {named.name} as its imagePath, and is laid on {own.name}"
    )
    return own


def _embedded(source: Path) -> bytes:
    with understanding(source):
        return base64.b64decode(read_json(source)["imageData"])


def _draw(source: Path, shapes: list[tuple[int, Any]], height: int, width: int) -> Drawn:
    """Shapes of one class and one group are one object."""
    canvas, numbers = Image.new("I", (width, height)), dict[tuple[int, object], int]()
    for place, (label, shape) in enumerate(shapes):
        group = place if shape.get("group_id") is None else str(shape["group_id"])
        number = numbers.setdefault((label, group), len(numbers) + 1)
        _draw_shape(canvas, shape, points(shape["points"], height, width), number, source)
    return Drawn.of_shapes(np.array(canvas), [label for label, _ in numbers])


def _draw_shape(
    canvas: Image.Image, shape: Any, xy: NDArray[np.float64], label: int, source: Path
) -> None:
    pen, flat = ImageDraw.Draw(canvas), xy.ravel().tolist()
    kind = shape.get("shape_type") or "polygon"
    if kind in ("polygon", "oriented_rectangle") and len(xy) >= 3:
        pen.polygon(flat, label, label)
    elif kind == "rectangle" and len(xy) in (2, 4):
        pen.rectangle([*xy.min(0), *xy.max(0)], label, label)
    elif (kind, len(xy)) in (("circle", 2), ("point", 1)):
        radius = math.dist(*xy) if kind == "circle" else _POINT_RADIUS
        pen.ellipse([*(xy[0] - radius), *(xy[0] + radius)], label, label)
    elif kind in ("line", "linestrip") and len(xy) >= 2:
        pen.line(flat, label, _LINE_WIDTH)
    elif kind == "mask" and len(xy) == 2:
        patch = np.asarray(open_picture(source, base64.b64decode(shape["mask"]))) > 0
        canvas.paste(label, (int(xy[0, 0]), int(xy[0, 1])), Image.fromarray(patch))
    else:
        raise ValueError(f"a {kind!r} with {len(xy)} points is no region; redraw or remove it")
