"""Ours and its peers. Each is made from a labelled folder, and is then a function from a (3, H, W)
image to its mask."""

import time
from itertools import pairwise

import numpy as np
import timm
import torch
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from torch import nn
from torch.nn.functional import cross_entropy, interpolate

import segacil_ext as sx
from segacil_ext.features.view import Block
from segacil_ext.labels.classes import VOID
from segacil_ext.raster.raster import Raster

MOST_PIXELS = 100_000  # that the trees learn from
UNET_SECONDS = 120


def examples(folder):
    return [sample.read() for sample in sx.open_folder(folder, "train").survey().dataset.samples]


def ours(folder, encoder="dinov2_small", features=None):
    model = sx.Segmenter(sx.load_encoder(encoder), features=features)
    model.learn(folder)
    model.head.prepare()
    return model.predict


def drawn(pairs):
    """Each image, some of its labelled pixels drawn evenly, and their labels."""
    places = [(mask.flatten() != VOID).nonzero()[:, 0] for _, mask in pairs]
    share, generator = MOST_PIXELS / sum(map(len, places)), torch.Generator().manual_seed(0)
    for (image, mask), own in zip(pairs, places, strict=True):
        picks = own[torch.rand(len(own), generator=generator) < share]
        yield image, picks, mask.flatten()[picks].numpy()


def forest(folder):
    """As ilastik does: filters at σ = 1 to 16, and 100 trees."""
    pairs, threads = examples(folder), torch.get_num_threads()
    channels = 1 if all((image == image[0]).all() for image, _ in pairs) else 3

    def filtered(image):
        planes = image[:channels].movedim(0, -1).numpy()
        filters = multiscale_basic_features(planes, sigma_min=1, channel_axis=-1, workers=threads)
        return filters.reshape(-1, filters.shape[2])

    rows, labels = zip(*((filtered(i)[p.numpy()], y) for i, p, y in drawn(pairs)), strict=True)
    trees = RandomForestClassifier(100, n_jobs=threads, random_state=0)
    trees.fit(np.concatenate(rows), np.concatenate(labels))
    return lambda image: torch.from_numpy(trees.predict(filtered(image))).view(image.shape[1:])


def boosting(folder):
    """As Convpaint does: gradient boosting on an encoder's features: our rows, at one scale."""
    encoder = sx.load_encoder("dinov2_small")
    recipe = sx.Segmenter(encoder, features="pixels", emphasis="even").recipe
    made = ((recipe.view(Raster(i)).rows(p).numpy(), y) for i, p, y in drawn(examples(folder)))
    trees = HistGradientBoostingClassifier(
        max_depth=5, max_bins=63, l2_regularization=1, early_stopping=False, random_state=0
    )
    trees.fit(*map(np.concatenate, zip(*made, strict=True)))

    def scores(rows):
        return torch.from_numpy(trees.predict_proba(rows.numpy()))

    def predict(image):
        mask = torch.empty(image.shape[1:], dtype=torch.uint8)
        for part in recipe.view(Raster(image)).parts():
            best = Block.scores(part.view.block(part.window), scores).argmax(0)
            mask[part.window] = torch.from_numpy(trees.classes_)[best]
        return mask

    return predict


class UNet(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.encoder = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True)
        skips, widths = [256, 128, 64, 64, 3], [512, 128, 64, 32, 16, 16]
        self.stages = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a + skip, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU())
            for skip, (a, b) in zip(skips, pairwise(widths), strict=True)
        )
        self.last = nn.Conv2d(widths[-1], classes, 1)

    def forward(self, images):
        images = ((images / 255 - 0.45) / 0.225).contiguous(memory_format=torch.channels_last)
        *skips, x = images, *self.encoder(images)
        for stage, skip in zip(self.stages, reversed(skips), strict=True):
            x = stage(torch.cat([interpolate(x, skip.shape[2:], mode="bilinear"), skip], 1))
        return self.last(x)


def unet(folder, side=160, batch=4):
    """All of it is fine-tuned, on mirrored crops around labelled pixels, for a fixed time."""
    pairs, random = examples(folder), np.random.default_rng(0)
    places = [(mask != VOID).nonzero() for _, mask in pairs]
    torch.manual_seed(0)
    network = UNet(1 + max(int(mask[mask != VOID].max()) for _, mask in pairs))
    optimiser = torch.optim.AdamW(
        network.to(memory_format=torch.channels_last).parameters(), fused=True
    )

    def crop():
        index = random.integers(len(pairs))
        both, centre = (
            torch.cat([pairs[index][0], pairs[index][1][None]]),
            random.choice(places[index]),
        )
        top, left = np.clip(
            centre - random.integers(side, size=2), 0, np.array(both.shape[1:]) - side
        )
        return both[:, top : top + side, left : left + side].flip([2] * random.integers(2))

    started = time.perf_counter()
    while (done := (time.perf_counter() - started) / UNET_SECONDS) < 1:
        optimiser.param_groups[0]["lr"] = 3e-3 * min(0.1 + done / 0.05, 1 - done)
        crops = torch.stack([crop() for _ in range(batch)])
        cross_entropy(network(crops[:, :3]), crops[:, 3].long(), ignore_index=VOID).backward()
        optimiser.step()
        optimiser.zero_grad()
    network.eval().requires_grad_(False)
    return lambda image: network(image[None])[0].argmax(0)


METHODS = {
    "ours": ours,
    "forest": forest,
    "boosting": boosting,
    "U-Net": unet,
    "cells": lambda folder: ours(folder, features="cells"),
    "filters": lambda folder: ours(folder, "none"),
}
