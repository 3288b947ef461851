"""The range of images of more than 8 bits, through a model's life."""

import numpy as np
import pytest
import tifffile

import segacil_ext as sx
from segacil_ext.raster.intake import Intake
from segacil_ext.raster.picture import Picture
from segacil_ext.raster.plane import Plane
from segacil_ext.segmenter import combining
from tests import folders
from tests.support import same, sums


def deep(root, name, levels, seeds, dtype=np.uint16):
    """The scenes, with a value for each kind of square. The last kind is marked."""
    for part in ("images", "masks"):
        (root / part).mkdir(parents=True)
    (root / "classes.txt").write_text(f"background\n{name}")
    for seed in seeds:
        truth = folders.scene(seed, list(folders.LOOKS)[: len(levels)])[1]
        noise = np.random.RandomState(seed).uniform(0.98, 1, truth.shape)
        tifffile.imwrite(
            root / f"images/{seed}.tif", (np.array(levels)[truth] * noise).astype(dtype)
        )
        tifffile.imwrite(root / f"masks/{seed}.tif", np.uint8(truth == len(levels) - 1))
    return root


def learned(*steps):
    model = sx.Segmenter(
        None, sx.AnalyticHead(79, 256, gamma=30), features="pixels", emphasis="shapes"
    )
    for folder in steps:
        model.learn(folder)
    return model


def test_values_outside_the_range_stay_apart_and_in_order():
    values = np.array([[0, 500, 1000, 1500, 2000, 2500, 4000, 10_000, 20_000, 65535]], np.uint16)
    with pytest.warns(UserWarning, match="far from"):
        levels = Intake(3, ranges=[(1000, 2000)] * 3).pixels(
            Picture(Plane.of(values[..., None]), "")
        )[0, :, 0]
    assert (np.diff(levels.astype(int)) > 0).all()
    assert levels[2:5].tolist() == [12, 102, 191]


@pytest.mark.filterwarnings("ignore:.*far from")
def test_a_later_class_may_be_far_brighter_than_the_first_step(tmp_path):
    spots = deep(tmp_path / "spots", "spot", [200, 900, 3000, 9000], range(4, 8))
    model = learned(deep(tmp_path / "cells", "cell", [200, 900], range(4)), spots)
    assert model.evaluate(spots)["iou"]["spot"] > 90


def test_values_beyond_a_whole_scale_are_refused_and_not_clipped(tmp_path):
    model = learned(deep(tmp_path / "a", "cell", [0.1, 0.9], range(2), np.float32))
    with pytest.raises(ValueError, match="would be clipped to the 0 to 1"):
        model.learn(deep(tmp_path / "b", "spot", [0.1, 2, 5], range(2), np.float32))


@pytest.mark.parametrize("how", ["forget", "subtract"])
def test_a_range_goes_with_the_last_image_that_it_served(tmp_path, how):
    photos = folders.write(tmp_path / "photos", ["car"], [9])
    (photos / "classes.txt").write_text("background\ncell")
    dim, bright = (deep(tmp_path / str(n), "cell", [n, 4 * n], range(2)) for n in (100, 5000))
    model = learned(photos)
    before = model.head.learned()
    model.learn(dim)
    combining.save_step(model, before, tmp_path / "step")
    if how == "forget":
        model.forget(dim / "images/0.tif")
        assert model.intake.ranges
        model.forget(dim / "images/1.tif")
    else:
        combining.subtract(model, tmp_path / "step")
    model.learn(bright)
    assert same(sums(model.head), sums(learned(photos, bright).head))


def test_merged_models_read_each_ones_images_as_it_did_or_are_refused(tmp_path):
    photos = folders.write(tmp_path / "photos", ["car"])
    kinds = {
        "narrow": deep(tmp_path / "narrow", "cell", [100, 400], range(2)),
        "whole": deep(tmp_path / "whole", "cell", [1000, 60000], range(2, 4)),
        "floats": deep(tmp_path / "floats", "cell", [0.1, 0.9], range(4, 6), np.float32),
    }
    for name, folder in kinds.items():
        merged = combining.merge({"a": learned(photos), "b": learned(folder)})
        assert merged.intake == learned(folder).intake
        for other in kinds.keys() - {name}:
            with pytest.raises(ValueError, match="differ in range"):
                combining.merge({"a": learned(folder), "b": learned(kinds[other])})
