"""Objects beside two peers: objects.py FOLDER [--no-peers], where FOLDER has train/ and test/.

`--folds` scores each training image from the others, which is how the settings were chosen.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from skimage.measure import label
from skimage.morphology import h_maxima
from skimage.segmentation import watershed
from sklearn.ensemble import RandomForestClassifier

import segacil_ext as sx
from segacil_ext.objects.matching import Matches
from segacil_ext.objects.splitting import Objects
from segacil_ext.raster.plane import Plane

KEYS = "f1", "precision", "recall", "count_error", "median_size_error"
SAM, GRID = "facebook/sam2.1-hiera-tiny", 16


def pairs(folder):
    """Each RGB image, and its objects' numbers."""
    for sample in sx.open_folder(folder, objects=True).survey().dataset.samples:
        yield np.array(Image.open(sample.image).convert("RGB")), sample.opened()[1].objects.whole()


def scores(found, truths):
    def objects(numbers):
        return Objects(Plane.of(numbers), np.full(numbers.max() + 1, 2))

    matches = Matches()
    for own, truth in zip(found, truths, strict=True):
        matches.add(objects(truth), objects(own), Plane.of(np.ones(truth.shape, bool)))
    return matches.report(["background", "object"])


def without_specks(numbers, least):
    return numbers * (np.bincount(numbers.ravel())[numbers] >= least)


def smallest(train):
    sizes = np.concatenate([np.bincount(truth.ravel())[1:] for _, truth in train])
    return np.percentile(sizes[sizes > 0], 5)


def ours(folder, train, *, objects=True):
    model = sx.Segmenter(sx.load_encoder("dinov2_small"), objects=objects)
    model.learn(sx.open_folder(folder, objects=True))
    return lambda image: model.predict_objects(image).numbers.numpy()


def forest(folder, train):
    """As in ilastik. The watershed's two settings are the best on the training images' halves."""
    filters = partial(multiscale_basic_features, sigma_max=16, channel_axis=-1)
    rows, random = [filters(image) for image, _ in train], np.random.default_rng(0)

    def fitted(part):
        x = np.concatenate([own[part].reshape(-1, own.shape[2]) for own in rows])
        y = np.concatenate([truth[part].ravel() > 0 for _, truth in train])
        some = random.choice(len(y), 20_000)
        return RandomForestClassifier(100, n_jobs=-1, random_state=0).fit(x[some], y[some])

    def chances(trees, own):
        return trees.predict_proba(own.reshape(-1, own.shape[2]))[:, 1].reshape(own.shape[:2])

    def split(chance, spread, height):
        inside = ndimage.gaussian_filter(chance, spread) > 0.5
        depth = ndimage.distance_transform_edt(inside)
        return without_specks(watershed(-depth, label(h_maxima(depth, height)), mask=inside), least)

    least, half = smallest(train), len(train[0][0]) // 2
    trees, whole = fitted(np.s_[:half]), fitted(np.s_[:])
    held, truths = [chances(trees, own[half:]) for own in rows], [t[half:] for _, t in train]
    trials = [(spread, height) for spread in (1, 2) for height in (1, 2, 4)]
    best = max(trials, key=lambda how: scores([split(c, *how) for c in held], truths)["f1"])
    return lambda image: split(chances(whole, filters(image)), *best)


def sam(folder, train):
    """Prompted on a grid. Of the training images it knows only the range of the objects' sizes."""
    from transformers import pipeline

    generate, least = pipeline("mask-generation", SAM, device="cpu"), smallest(train)
    most = 1.5 * max(np.bincount(truth.ravel())[1:].max() for _, truth in train)

    def predict(image):
        points = max(image.shape) // GRID
        made = generate(
            Image.fromarray(image),
            points_per_crop=points,
            points_per_batch=32,
            pred_iou_thresh=0.7,
            stability_score_thresh=0.85,
        )
        numbers = np.zeros(image.shape[:2], int)
        for number, place in enumerate(torch.argsort(made["scores"], descending=True).tolist(), 1):
            mask = np.asarray(made["masks"][place])
            if mask.sum() <= most and (numbers[mask] > 0).mean() < 0.3:
                numbers[mask & (numbers == 0)] = number
        return without_specks(numbers, least)

    return predict


def line(name, found, *seconds):
    figures = [f"{found[key]:+.0%}" if "error" in key else f"{found[key]:.2f}" for key in KEYS]
    print("|", " | ".join([name, *figures, *(f"{one:.1f}" for one in seconds)]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    for flag in ("--folds", "--no-peers"):
        parser.add_argument(flag, action="store_true")
    asked = parser.parse_args()
    print("| | F1 | Precision | Recall | Count | Median area | Learning, s | Predicting, s |")
    print("| --- |" + " ---: |" * 7)
    if asked.folds:
        model = sx.Segmenter(sx.load_encoder("dinov2_small"), objects=True)
        model.learn(asked.folder / "train")
        line("Ours, on held-out training images", model.evaluate(asked.folder / "train")["objects"])
        raise SystemExit
    train, test = (list(pairs(asked.folder / part)) for part in ("train", "test"))
    methods = {
        "Ours, `learn --objects`": ours,
        "Ours, by shape alone": partial(ours, objects=False),
    }
    methods |= (
        {}
        if asked.no_peers
        else {"The forest, and a watershed": forest, "SAM 2.1 tiny, on a grid": sam}
    )
    for name, method in methods.items():
        began = time.perf_counter()
        predict, learned = method(asked.folder / "train", train), time.perf_counter()
        found = [predict(image) for image, _ in test]
        seconds = learned - began, time.perf_counter() - learned
        line(name, scores(found, [truth for _, truth in test]), *seconds)
