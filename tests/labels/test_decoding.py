"""A mask is decoded once, and is then held as its runs."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import segacil_ext as sx
from segacil_ext.labels import mask_file
from segacil_ext.labels.layouts import labelme
from segacil_ext.raster.packed import Packed
from tests import folders
from tests.support import Patches, same, sums


def new_model():
    return sx.Segmenter(None, sx.AnalyticHead(79, 16), features="pixels")


def counted(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given[0]) or function(*given))
    return calls


@given(arrays(st.sampled_from(["u1", "u2", "i4"]), array_shapes(min_dims=2, max_dims=2)))
def test_runs_give_back_any_mask(mask):
    for own in (mask, mask.repeat(300, 0).repeat(300, 1)):  # past the longest run
        assert np.array_equal(Packed.of(own).plane().whole(), own)


@pytest.mark.parametrize("threshold", [None, 1])
def test_checking_learning_and_scoring_decode_each_mask_once(tmp_path, monkeypatch, threshold):
    root, decoded = folders.write(tmp_path, ["car"]), counted(monkeypatch, mask_file, "_stored")
    folder, model = sx.open_folder(root, threshold=threshold), new_model()
    model.learn(folder)
    model.evaluate(folder)
    assert sorted(file.path for file in decoded) == sorted((root / "masks").iterdir())


def test_shapes_are_drawn_once(tmp_path, monkeypatch):
    images = folders.write(tmp_path, ["car"], [0]) / "images"
    shape = {"label": "car", "points": [[2, 2], [40, 5], [20, 40]]}
    (images / "0.json").write_text(json.dumps({"imagePath": "0.png", "shapes": [shape]}))
    drawn = counted(monkeypatch, labelme, "_draw")
    assert sx.Segmenter(Patches(), sx.AnalyticHead(12, 16)).learn(images).classes == 2
    assert len(drawn) == 1


def test_a_sample_of_shapes_can_be_sent_to_a_loaders_process(tmp_path):
    images = folders.write(tmp_path, ["car"], [0]) / "images"
    shape = {"label": "car", "points": [[2, 2], [40, 5], [20, 40]]}
    (images / "0.json").write_text(json.dumps({"imagePath": "0.png", "shapes": [shape]}))
    (sample,) = sx.open_folder(images).survey().dataset.samples
    assert same(pickle.loads(pickle.dumps(sample)).read(), sample.read())


@pytest.mark.parametrize("threshold", [None, 1])
def test_a_mask_that_has_changed_since_is_decoded_again(tmp_path, threshold):
    folder = sx.open_folder(root := folders.write(tmp_path, ["car"]), threshold=threshold)
    folders.rewrite(root / "masks", lambda mask: mask[::-1])
    held, fresh = new_model(), new_model()
    held.learn(folder)
    fresh.learn(root)
    assert same(sums(held.head), sums(fresh.head))
