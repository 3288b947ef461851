"""The folders and strokes that the page is measured on."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

CLASSES = "background", "cytoplasm", "nucleus"
MANY_IMAGES = 1000


def tissue():
    """512 x 512, and rough classes for its pixels, so that the strokes make sense."""
    image = data.immunohistochemistry()
    red, _, blue = np.moveaxis(image.astype(int), 2, 0)
    return image, np.where(red - blue > 20, 1, np.where(red < 175, 2, 0))


def filled(folder, image, count, truth=None):
    """With shifted copies."""
    for part in ["images", *["masks"] * (truth is not None)]:
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text("\n".join(CLASSES))
    for number in range(count):
        shift = number % 512, number // 512 * 99
        Image.fromarray(np.roll(image, shift, (0, 1))).save(
            folder / f"images/{number}.jpg", quality=95
        )
        if truth is not None:
            mask = Image.fromarray(np.roll(truth, shift, (0, 1)).astype(np.uint8))
            mask.save(folder / f"masks/{number}.png", compress_level=1)
    return folder


def draw(painter, truth, random):
    """A stroke of about 500 pixels, in the class that most of them have."""
    x, y = random.randint(10, 440, 2).tolist()
    painter.press(str(np.bincount(truth[y - 4 : y + 5, x : x + 50].ravel()).argmax() + 1))
    painter.drag((x, y), (x + 50, y))


def peak_memory(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1e6 * 1.024
