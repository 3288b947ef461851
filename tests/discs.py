"""Drawn discs that touch, each with a dark rim and its own number."""

import numpy as np
from PIL import Image

SIZE = 96, 128
LOOKS = {"cell": (200, 200, 90), "seed": (90, 150, 220)}


def scene(seed, kinds=("cell",)):
    """Three pairs that overlap. Returns the image, the numbers, and each number's kind."""
    random, (down, across) = np.random.RandomState(seed), np.indices(SIZE)
    image, numbers, named = np.full((*SIZE, 3), 70.0), np.zeros(SIZE, np.uint16), [None]
    for place, corner in enumerate([(24, 26), (70, 40), (36, 92)]):
        centre, turn = corner + random.randint(-3, 4, 2), random.uniform(0, np.pi)
        for side in (-7, 7):
            distance = np.hypot(
                down - centre[0] - side * np.sin(turn), across - centre[1] - side * np.cos(turn)
            )
            named.append(kinds[(place + seed) % len(kinds)])
            numbers[distance < 13] = len(named) - 1
            image[distance < 13], image[distance < 11] = 130, LOOKS[named[-1]]
    return (image + random.normal(0, 6, image.shape)).clip(0, 255).astype(np.uint8), numbers, named


def write(root, seeds, marked="cell", shown=("cell",)):
    for folder in ("images", "masks"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "classes.txt").write_text(f"background\n{marked}")
    for seed in seeds:
        image, numbers, named = scene(seed, shown)
        Image.fromarray(image).save(root / f"images/{seed}.png")
        Image.fromarray(numbers * np.equal(named, marked)[numbers] * np.uint16(100)).save(
            root / f"masks/{seed}.png"
        )
    return root
