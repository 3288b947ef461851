"""The commands that correct a model, and that Python does the same."""

import json

import numpy as np
import pytest
from PIL import Image

import segacil_ext as sx
from tests import folders
from tests.support import head_of, same, sums

SHOWN = ["background", "car", "tree"]


def test_python_learns_and_scores_a_folder_as_the_commands_do(
    segacil, learn, model, street, scooters
):
    learn(model, scooters)
    encoder = sx.load_encoder("dinov2_small", precision="auto")
    own = sx.Segmenter(encoder)
    own.head = sx.AnalyticHead(encoder.out_features, 128)
    folder = sx.open_folder(street)
    assert (len(folder), folder.class_names) == (4, SHOWN)
    own.learn(folder)
    own.learn(str(scooters))
    assert same(sums(own.head), sums(head_of(model)))
    assert own.evaluate(folder) == json.loads(
        segacil("evaluate", model, "--data", street, "--json").stdout
    )


def test_a_wrong_mask_is_replaced(learn, model, street, tmp_path):
    right = (path := street / "masks/1.png").read_bytes()
    Image.fromarray(np.array(Image.open(path))[::-1] | np.uint8(255) * (np.arange(64) < 9)).save(
        path
    )
    learn(tmp_path / "wrong", street)
    assert not same(sums(head_of(tmp_path / "wrong"))[:1], sums(head_of(model))[:1])
    path.write_bytes(right)
    assert "0 new, 1 changed, 3 unchanged" in learn(tmp_path / "wrong", street).stdout
    assert same(sums(head_of(tmp_path / "wrong")), sums(head_of(model)))


def test_images_are_forgotten_without_their_masks(segacil, refused, learn, model, street, tmp_path):
    learn(tmp_path / "fewer", folders.write(tmp_path / "two", SHOWN[1:], [0, 3], SHOWN))
    (photos := tmp_path / "photos").mkdir()
    Image.open(street / "images/2.png").save(photos / "other name.bmp")
    result = segacil("forget", model, street / "images/1.png", photos)
    assert "has forgotten 2 images" in result.stdout, result.stderr
    assert same(sums(head_of(model)), sums(head_of(tmp_path / "fewer")))
    refused("1.png: the model has not learned this image", "forget", model, street / "images/1.png")
    assert json.loads(segacil("info", model, "--json").stdout)["steps"][1]["removed_images"] == 2


def test_a_model_without_a_ledger_says_so_and_keeps_to_that(
    refused, learn, street, scooters, tmp_path
):
    learn(model := tmp_path / "model", street, "--no-ledger")
    learn(model, scooters)
    assert not any(step.entries for step in sx.Segmenter.load(model).history.steps)
    refused("ledger or without one", "forget", model, scooters / "images/10.png")
    refused("ledger or without one", "learn", model, "--data", street, "--replace")


@pytest.mark.parametrize("target", ["tree", "background"])
def test_a_class_is_renamed_and_joined(segacil, refused, learn, model, tmp_path, target):
    assert segacil("rename", model, "CAR", "[v]an é").returncode == 0
    assert sx.Segmenter.load(model).class_names == ["background", "[v]an é", "tree"]
    refused("(see --join)", "rename", model, "[v]an é", target)
    assert segacil("rename", model, "[v]an é", target, "--join").returncode == 0
    joined = folders.write(tmp_path / "joined", SHOWN[1:], shown=SHOWN, ids=[target == "tree", 1])
    (joined / "classes.txt").write_text("background\ntree")
    learn(tmp_path / "clean", joined)
    assert same(sums(head_of(model)), sums(head_of(tmp_path / "clean")))


def test_a_step_that_replaced_masks_can_be_taken_out_again(segacil, learn, model, street, tmp_path):
    before = sums(head_of(model))
    folders.rewrite(street / "masks", np.flipud)
    learn(model, street, "--replace", "--step-out", tmp_path / "step")
    assert segacil("subtract", model, tmp_path / "step", "--out", model).returncode == 0
    assert same(sums(head_of(model)), before)
    assert segacil("forget", model, street / "images").returncode == 0  # by their first masks
    assert not len(head_of(model).counts)
