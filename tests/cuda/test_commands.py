"""The commands take a GPU by themselves, and its models serve on a CPU."""

import numpy as np
import pytest
from PIL import Image

import segacil_ext as sx
from tests import folders
from tests.support import python, same, sums


def segacil(*arguments):
    result = python("-m", "segacil_ext", *arguments)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("features", ["cells", "pixels"])
def test_learning_predicting_and_forgetting(gpu, hub, tmp_path, features):
    model, settings = tmp_path / "model.safetensors", ("--width", 128, "--features", features)
    street = folders.write(tmp_path / "street", ["car", "tree"])
    more = folders.write(tmp_path / "more", ["car", "tree"], range(20, 24))
    segacil("learn", model, "--data", street, *settings)
    first = sx.Segmenter.load(model)
    assert first.encoder.precision == "bfloat16"  # which a CPU would not choose

    segacil("predict", model, street / "images", "--out", tmp_path / "out")
    agreements = [
        np.mean(first.predict(image).numpy() == Image.open(tmp_path / f"out/{image.stem}.png"))
        for image in (street / "images").iterdir()
    ]
    assert np.mean(agreements) > 0.99

    segacil("learn", model, "--data", more)
    assert not same(sums(sx.Segmenter.load(model).head), sums(first.head))
    segacil("forget", model, more / "images")
    assert same(sums(sx.Segmenter.load(model).head), sums(first.head))
