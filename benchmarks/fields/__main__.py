"""Scores and times our default model beside its peers.

Each folder in DATA is a set, with train/, scribbles/ and test/ in the plain layout.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.fields.methods import METHODS, examples
from segacil_ext.bench.machine import describe
from segacil_ext.labels.classes import VOID
from segacil_ext.scoring.metrics import Confusion

LARGE = 2048


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def miou(predict, pairs):
    confusion = Confusion(VOID, VOID)
    for image, truth in pairs:
        confusion.add(truth, predict(image).byte())
    return confusion.mean_iou(range(VOID))


def mosaic(pictures, side):
    """Of (..., H, W) pictures, which are cut to one size and repeated in turn."""
    height, width = (min(picture.shape[dim] for picture in pictures) for dim in (-2, -1))
    whole = pictures[0].new_empty(*pictures[0].shape[:-2], side, side)
    corners = [(y, x) for y in range(0, side, height) for x in range(0, side, width)]
    for index, (y, x) in enumerate(corners):
        place = whole[..., y : y + height, x : x + width]
        place[:] = pictures[index % len(pictures)][..., : place.shape[-2], : place.shape[-1]]
    return whole


def show(title, columns, rows):
    print(f"\n| {title} | {' | '.join(columns)} |\n| --- |{' ---: |' * len(columns)}")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in values)} |", flush=True)


def compare(sets, labels, names):
    scores, learning, predicting, large = ({folder.name: [] for folder in sets} for _ in range(4))
    for folder in sets:
        pairs = examples(folder / "test")
        for name in names:
            predict, seconds = timed(METHODS[name], folder / labels)
            learning[folder.name].append(seconds)
            score, seconds = timed(miou, predict, pairs)
            scores[folder.name].append(score)
            predicting[folder.name].append(seconds)
            print(labels, folder.name, name, f"{score:.1f}", file=sys.stderr)
            if name in ("ours", "forest") and labels == "train":
                large[folder.name].append(timed(predict, mosaic([i for i, _ in pairs], LARGE))[1])
    means = list(map(fmean, zip(*scores.values(), strict=True)))
    show(f"mIoU, from {labels}/", names, {**scores, "mean": means})
    show(f"Seconds to learn {labels}/", names, learning)
    show("Seconds to predict test/", names, predicting)
    if labels == "train":
        show(f"Seconds for {LARGE} × {LARGE}", [n for n in names if n in ("ours", "forest")], large)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--labels", nargs="+", default=["train", "scribbles"])
    given = parser.parse_args()
    warnings.filterwarnings("ignore", "cells |no pixels of")
    print(describe(torch.device("cpu")))
    for labels in given.labels:
        compare(sorted(path.parent for path in given.data.glob("*/test")), labels, given.methods)
