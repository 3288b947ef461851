"""Score against strokes: python -m benchmarks.paint.simulation FIELDS [--split train] [--no-peer]

The simulated user paints the middle of up to three images of each set, one at a time. Settings are
chosen on `train`.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

import segacil_ext as sx
from benchmarks.paint.user import User
from segacil_ext.labels.classes import VOID

IMAGES, SIDE, STEPS, SHOWN = 3, 512, 20, (0, 2, 5, 10, 15, 20)
HARM = 3  # points of mIoU
FORESTS_PIXELS = 10_000


def scenes(fields, split):
    for folder in sorted(fields.glob(f"*/{split}")):
        for sample in sx.open_folder(folder).survey().dataset.samples[:IMAGES]:
            image, truth = sample.read()
            middle = [slice(max(0, n - SIDE) // 2, (n + SIDE) // 2) for n in truth.shape]
            yield image[:, *middle].contiguous(), truth[*middle].numpy().astype(np.uint8)


def ours(encoder, image):
    """As the page does. Like `forest`, it gives a function from labels to a prediction and its
    confidence."""
    picture = (draft := sx.Draft(sx.Segmenter(encoder, features="pixels"))).open(image)

    def predict(mask):
        picture.label(torch.from_numpy(mask.copy()))
        scorer, (part,) = draft.scorer(), picture.parts()
        return [own.numpy() for own in scorer.predict(scorer.score(part))[:2]]

    return predict


def forest(image):
    planes = image[: 1 if (image == image[0]).all() else 3].movedim(0, -1).numpy()
    filters = multiscale_basic_features(planes, sigma_min=1, channel_axis=-1)
    rows, random = filters.reshape(-1, filters.shape[2]), np.random.default_rng(0)

    def predict(mask):
        some = random.permutation(np.flatnonzero(mask != VOID))[:FORESTS_PIXELS]
        trees = RandomForestClassifier(100, n_jobs=-1, random_state=0)
        chances = trees.fit(rows[some], mask.ravel()[some]).predict_proba(rows)
        chances = chances.reshape(*mask.shape, -1)
        return trees.classes_[chances.argmax(2)], (255 * chances.max(2)).astype(np.uint8)

    return predict


def painting(predict, truth, seed):
    """The score at first and after each step, and each step's tool."""
    user, tools = User(truth, seed), []
    scores = [user.score((shown := predict(user.mask))[0])]
    for _ in range(STEPS):
        tools.append(user.step(*shown))
        scores.append(user.score((shown := predict(user.mask))[0]))
    return scores, tools


def line(name, paintings):
    scores, tools = map(np.array, zip(*paintings, strict=True))
    changes = np.diff(scores)
    harms = [changes[tools == tool] < -HARM for tool in ("stroke", "polygon", "accept")]
    figures = [f"{score:.1f}" for score in scores.mean(0)[list(SHOWN)]]
    figures += [f"{own.sum()} of {own.size}" for own in harms]
    print(f"| {name} | {' | '.join(figures)} | {changes.min():.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("fields", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--no-peer", action="store_true")
    asked = parser.parse_args()
    methods = {"Ours": partial(ours, sx.load_encoder("dinov2_small"))}
    methods |= {} if asked.no_peer else {"The forest": forest}
    harms = "Harmful strokes | Polygons | Accepts | Worst step"
    print(f"| mIoU after steps | {' | '.join(map(str, SHOWN))} | {harms} |")
    print("| --- |" + " ---: |" * (len(SHOWN) + 4))
    for name, method in methods.items():
        every = enumerate(scenes(asked.fields, asked.split))
        line(name, [painting(method(image), truth, seed) for seed, (image, truth) in every])
