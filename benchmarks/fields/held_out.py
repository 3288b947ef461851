"""Holds each set's held-out score against that of its test images. Then scores a map beside a
forest on its bare bands, with the same whole polygons held out from both.

Usage: python -m benchmarks.fields.held_out FIELDS MAP (one scene, where 0 is unlabelled)
"""

import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import rasterio
import torch
from PIL import Image
from skimage.measure import label
from sklearn.ensemble import RandomForestClassifier

import segacil_ext as sx
from benchmarks.fields.__main__ import miou, show
from segacil_ext.labels.classes import VOID

FOLDS = 3


def beside_the_test_images(encoder, folder):
    model = sx.Segmenter(encoder)
    model.learn(folder / "train")
    return [model.evaluate(folder / part)["miou"]["all"] for part in ("train", "test")]


def by_polygons(encoder, folder, seed):
    """Each class deals its polygons out to the folds, in a shuffled order."""
    (sample,) = sx.open_folder(folder, unlabelled=0).survey().dataset.samples
    truth, random = sample.stored()[1], np.random.default_rng(seed)
    (scene,), folds = (folder / "images").iterdir(), np.full(truth.shape, -1)
    with rasterio.open(scene) as file:
        bands = np.moveaxis(file.read(), 0, -1)
    for own in np.unique(truth[truth != VOID]):
        polygons, count = label(truth == own, return_num=True)
        folds[truth == own] = random.permutation(count)[polygons[truth == own] - 1] % FOLDS
    ours, theirs = np.zeros((2, *truth.shape), np.uint8)
    for fold in range(FOLDS):
        held, taught = folds == fold, (folds != fold) & (truth != VOID)
        with tempfile.TemporaryDirectory() as work:
            shutil.copytree(folder / "images", Path(work, "images"))
            Path(work, "classes.txt").write_text(
                "\n".join(sx.open_folder(folder, unlabelled=0).class_names)
            )
            Path(work, "masks").mkdir()
            Image.fromarray(np.where(taught, truth, VOID).astype(np.uint8)).save(
                Path(work, "masks", f"{scene.stem}.png")
            )
            model = sx.Segmenter(encoder)
            model.learn(work)
        ours[held] = model.predict(scene).numpy()[held]
        forest = RandomForestClassifier(100, random_state=0).fit(bands[taught], truth[taught])
        theirs[held] = forest.predict(bands[held])
    return [miou(torch.from_numpy, [(mask, torch.tensor(truth))]) for mask in (ours, theirs)]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* gives 0 to")
    (fields, land), encoder = map(Path, sys.argv[1:]), sx.load_encoder("dinov2_small")
    scores = {f"shuffle {seed}": by_polygons(encoder, land, seed) for seed in range(3)}
    show("mIoU on held-out polygons", ["ours", "forest"], scores)
    sets = sorted(path.parent for path in fields.glob("*/test"))
    scores = {folder.name: beside_the_test_images(encoder, folder) for folder in sets}
    show("mIoU", ["held out", "test images"], scores)
