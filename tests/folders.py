"""Makes labelled folders, and reads them back as the commands do."""

import numpy as np
from PIL import Image

from segacil_ext.labels.folder import check
from segacil_ext.progress import Progress
from segacil_ext.settings import MaskSettings
from segacil_ext.team import Team

LOOKS = {
    "background": (110, 110, 110),
    "car": (230, 30, 30),
    "tree": (30, 210, 30),
    "scooter": (30, 30, 230),
    "sign": (230, 230, 30),
}
CELL = 16


def scene(seed, shown=tuple(LOOKS)):
    """A noisy 48 x 64 image of squares, and each pixel's place in LOOKS. All of `shown` occur."""
    random = np.random.RandomState(seed)
    cells = random.permutation(np.resize([list(LOOKS).index(name) for name in shown], 12))
    truth = cells.reshape(3, 4).repeat(CELL, 0).repeat(CELL, 1).astype(np.uint8)
    image = np.array(list(LOOKS.values()))[truth] + random.randint(-15, 15, (*truth.shape, 3))
    return image.astype(np.uint8), truth


def write(root, listed, seeds=range(4), shown=tuple(LOOKS), ids=None):
    """A plain folder that marks the `listed` classes, as 1, 2 and so on or as `ids`."""
    table = np.zeros(len(LOOKS), np.uint8)
    table[[list(LOOKS).index(name) for name in listed]] = ids or range(1, len(listed) + 1)
    for folder in ("images", "masks"):
        (root / folder).mkdir(parents=True)
    (root / "classes.txt").write_text("\n".join(["background", *listed]) + "\n")
    for seed in seeds:
        image, truth = scene(seed, shown)
        Image.fromarray(image).save(root / f"images/{seed}.png")
        Image.fromarray(table[truth]).save(root / f"masks/{seed}.png")
    return root


def inspected(root, split="train", **masks):
    """The survey and the findings."""
    return check(root, split, Progress(), Team(), MaskSettings(**masks))


def digest(root, split="train", **masks):
    """Equal for folders with the same pixels under the same class names."""
    survey, findings = inspected(root, split, **masks)
    assert not findings.problems
    return survey.digest


def rewrite(folder, change, suffix=None, **options):
    """Replaces each picture with `change` of its pixels."""
    for path in sorted(folder.iterdir()):
        changed = change(np.array(Image.open(path)))
        path.unlink()
        picture = changed if isinstance(changed, Image.Image) else Image.fromarray(changed)
        picture.save(path.with_suffix(suffix or path.suffix), **options)
