"""Draws a small data set of shapes, in the VOC layout."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from segacil_ext.files.atomic import write_file
from segacil_ext.labels.classes import VOID
from segacil_ext.labels.palette import palette

# Each shape's corners and its typical colour.
SHAPES = {
    "disc": (32, (220, 70, 60)),
    "square": (4, (70, 190, 90)),
    "triangle": (3, (70, 110, 230)),
    "pentagon": (5, (230, 200, 60)),
    "hexagon": (6, (190, 80, 210)),
}


def draw_shapes(root: Path, train: int, val: int, size: int, seed: int = 0) -> None:
    random = np.random.RandomState(seed)
    for folder in ("JPEGImages", "SegmentationClass", "ImageSets/Segmentation"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "class_names.txt").write_text("\n".join(["background", *SHAPES]) + "\n")
    for split, count in (("train", train), ("val", val)):
        stems = [f"{split}_{index:04}" for index in range(count)]
        (root / f"ImageSets/Segmentation/{split}.txt").write_text("\n".join(stems) + "\n")
        for index, stem in enumerate(stems):
            # The shape on top goes through the classes in turn, so that each of them occurs.
            labels = [random.randint(len(SHAPES)) + 1, index % len(SHAPES) + 1]
            image, mask = _draw(random, labels, size)
            _save(image, root / f"JPEGImages/{stem}.jpg", "JPEG", quality=92)
            _save(mask, root / f"SegmentationClass/{stem}.png", "PNG")


def _save(picture: Image.Image, path: Path, kind: str, **options: int) -> None:
    picture.save(file := io.BytesIO(), kind, **options)
    write_file(path, file.getvalue(), durable=False)


def _draw(
    random: np.random.RandomState, labels: list[int], size: int
) -> tuple[Image.Image, Image.Image]:
    blotches = random.randint(70, 150, (4, 4, 3)).astype(np.uint8)
    image = Image.fromarray(blotches).resize((size, size), Image.Resampling.BICUBIC)
    mask = Image.new("P", (size, size))
    mask.putpalette(palette().tobytes())
    for label in labels:
        corners, colour = list(SHAPES.values())[label - 1]
        x, y = (random.uniform(0.2, 0.8, 2) * size).tolist()
        circle, turn = (x, y, random.uniform(0.2, 0.33) * size), random.uniform(0, 360)
        fill = tuple((colour + random.randint(-25, 26, 3)).tolist())
        ImageDraw.Draw(image).regular_polygon(circle, corners, turn, fill)
        ImageDraw.Draw(mask).regular_polygon(circle, corners, turn, label, outline=VOID)
    noisy = np.asarray(image) + random.normal(0, 8, (size, size, 3))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), mask
