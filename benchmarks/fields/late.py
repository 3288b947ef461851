"""What it costs to teach a class late.

Every other image of a set marks all its classes but one, and the rest mark only that one. Each
class takes its turn. The score is on the test images, beside that of learning all labels at once.

Usage: python -m benchmarks.fields.late DATA
"""

import copy
import sys
import tempfile
import warnings
from pathlib import Path
from statistics import fmean

import numpy as np
from PIL import Image

import segacil_ext as sx
from benchmarks.fields.__main__ import show
from benchmarks.fields.methods import examples
from segacil_ext.encoders.cache import FeatureCache
from segacil_ext.labels.classes import VOID


def written(root, pairs, names, table):
    """A folder in which class c has the id table[c], under those names."""
    table = np.array([*table, *[VOID] * (VOID + 1 - len(table))], np.uint8)
    for part in ("images", "masks"):
        (root / part).mkdir(parents=True)
    (root / "classes.txt").write_text("\n".join(names))
    for number, (image, mask) in enumerate(pairs):
        Image.fromarray(image.movedim(0, -1).numpy()).save(root / f"images/{number}.bmp")
        Image.fromarray(table[mask.numpy()]).save(root / f"masks/{number}.png")
    return root


def compare(folder, work):
    pairs, names = examples(folder / "train"), sx.open_folder(folder / "train").class_names
    encoder, test = sx.load_encoder("dinov2_small"), sx.open_folder(folder / "test")
    cache = FeatureCache(encoder, work / "cache", 10**10)

    def taught(data):
        model = sx.Segmenter(encoder, features="pixels")
        model.cache = cache
        model.learn(data)
        return model

    scores = {False: [], True: []}
    for late, name in list(enumerate(names))[1:]:
        early = [c - (c > late) if c != late else 0 for c in range(len(names))]
        first = taught(
            written(work / f"{late}a", pairs[::2], names[:late] + names[late + 1 :], early)
        )
        alone = [c == late for c in range(len(names))]
        second = written(work / f"{late}b", pairs[1::2], ["background", name], alone)
        for backfill, own in scores.items():
            model = copy.deepcopy(first)
            model.backfill = backfill
            model.learn(second)
            own.append(model.evaluate(test)["miou"]["all"])
    return [taught(folder / "train").evaluate(test)["miou"]["all"], *map(fmean, scores.values())]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    rows = {}
    for folder in sorted(path.parent for path in Path(sys.argv[1]).glob("*/test")):
        if len(sx.open_folder(folder / "train").class_names) > 2:
            with tempfile.TemporaryDirectory() as work:
                rows[folder.name] = compare(folder, Path(work))
    rows["mean"] = list(map(fmean, zip(*rows.values(), strict=True)))
    show("mIoU", ["at once", "late, with `--no-backfill`", "late"], rows)
