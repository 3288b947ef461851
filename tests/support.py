"""What several test modules share."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from torch import nn

import segacil_ext as sx
from segacil_ext.encoders.running import encode
from segacil_ext.features import recipe_type
from segacil_ext.settings import ModelSettings

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is absent")
    return SHARED / name


def rows(count, size=12, classes=4, seed=0):
    generator = torch.Generator().manual_seed(seed)
    features = torch.randn(count, size, generator=generator)
    return features, torch.randint(classes, (count,), generator=generator)


def fitted(*batches, width=70, method="auto", **settings):
    head = sx.AnalyticHead(batches[0][0].shape[1], width, **settings)
    sx.fit_step(head, batches, method=method)
    return head


def row_size(encoder_features, features):
    return recipe_type(ModelSettings(features=features)).size_of_row(encoder_features)


def sums(head):
    return head.gram, head.cross, head.counts


def same(first, second):
    return all(torch.equal(a, b) for a, b in zip(first, second, strict=True))


def relative_error(value, truth):
    return float((value - truth).norm() / truth.norm())


@contextmanager
def unchanged(head):
    before = [tensor.clone() for tensor in (*sums(head), head.weight)]
    yield
    assert same(before, (*sums(head), head.weight))


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def encoded_alone(encoder, image):
    return encode(encoder, [image])[0]


def head_of(path):
    return sx.Segmenter.load(path).head


def small_model(features="cells", width=48, **settings):
    """Every one has the same encoder and projection."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        head = sx.AnalyticHead(row_size(12, features), width)
        return sx.Segmenter(Patches(), head, features=features, **settings)


class Patches(nn.Module):
    """A small encoder with a layer that would misbehave in training mode. It counts its images."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 12, 4, 4), nn.BatchNorm2d(12), nn.Dropout())
        self.images = 0

    def forward(self, images):
        self.images += len(images)
        return self.layers(images - 0.5)
