"""Replacing, forgetting, renaming and joining leave the model that never saw the mistake."""

import copy
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import segacil_ext as sx
from segacil_ext.dyson import DysonHead
from tests import folders
from tests.support import Patches, same, small_model, sums, unchanged


@pytest.fixture
def street(tmp_path):
    return folders.write(tmp_path / "street", ["car", "tree"])


@pytest.fixture
def model(street):
    model = small_model()
    model.learn(street)
    return model


def spoil(folder, seed, value=2):
    mask = np.array(Image.open(path := folder / f"masks/{seed}.png"))
    mask[:20] = value
    Image.fromarray(mask).save(path)


@pytest.mark.parametrize("whole_folder", [True, False])
def test_replacing_one_mask_of_two_hundred_encodes_one_image(tmp_path, whole_folder):
    data, model, clean = (
        folders.write(tmp_path / "all", ["car", "tree"], range(200)),
        small_model(),
        small_model(),
    )
    clean.learn(data)
    spoil(wrong := shutil.copytree(data, tmp_path / "wrong"), 77)
    model.learn(wrong)
    model.encoder.images = 0
    model.learn(
        data if whole_folder else folders.write(tmp_path / "one", ["car", "tree"], [77]),
        replace=True,
    )
    assert model.encoder.images == 1
    assert same(sums(model.head), sums(clean.head))


def test_an_image_that_was_learned_twice_is_replaced_and_forgotten_whole(model, street):
    once = sums(model.head)
    model.learn(street, again=True)
    twice = copy.deepcopy(model)
    model.learn(street, replace=True)
    assert same(sums(model.head), once)
    assert twice.forget(street / "images") == 4
    assert not len(twice.head.counts)
    twice.learn(street)  # it is no repeat now
    assert same(sums(twice.head), once)


def test_pseudo_labels_stay_under_a_new_mask_and_leave_with_their_image(model, tmp_path):
    before = sums(model.head)
    model.learn(signs := folders.write(tmp_path / "signs", ["sign"], range(10, 13)))
    guessed = model.head.counts
    assert (guessed[1:3] > before[2][1:]).all()
    spoil(signs, 11, 1)
    model.learn(signs, replace=True)
    assert model.head.counts[3] > guessed[3]
    assert (model.head.counts[1:3] > before[2][1:]).all()
    model.forget(sx.open_folder(signs))
    assert same(sums(model.head), before)


def test_forgetting_leaves_no_trace_of_the_image_in_the_ledger(model, street):
    model.forget(street / "images/2.png")
    assert [entry is None for entry in model.history.steps[0].entries] == [
        False,
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("cause", "message"),
    [
        ("unknown", "has not learned this image"),
        ("forgotten", "has forgotten it already"),
        ("other features", "features are not those that it was learned with"),
        ("no ledger", "before there was a ledger or without one"),
        ("head changed", "changed outside the model's steps"),
    ],
)
@pytest.mark.filterwarnings("ignore:some of the model's steps kept no ledger")
def test_a_guess_is_never_subtracted(street, cause, message):
    model = small_model(ledger=cause != "no ledger")
    model.learn(street)
    image = folders.scene(9 if cause == "unknown" else 1)[0]
    if cause == "forgotten":
        model.forget(image)
    elif cause == "other features":
        model.encoder.register_forward_hook(lambda _, __, features: features + 0.01)
    elif cause == "head changed":
        sx.fit_step(model.head, torch.ones(1, 12), torch.tensor([0]))
    steps = len(model.history.steps)
    with unchanged(model.head), pytest.raises(ValueError, match=message):
        model.forget([image, street / "images/0.png"])
    assert len(model.history.steps) == steps
    if cause not in ("unknown", "forgotten"):
        spoil(street, 1)
        with unchanged(model.head), pytest.raises(ValueError, match=message):
            model.learn(street, replace=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("bus", "van"), "no class 'bus'; it has"),
        (("car", "Tree"), "has a class 'tree' already"),
        (("car", " "), "cannot be called"),
        (("car", "bus", True), "no class 'bus'"),
        (("car", "CAR", True), "cannot become part of"),
        (("background", "car", True), "cannot become part of"),
    ],
)
def test_a_rename_that_makes_no_sense_changes_nothing(model, arguments, message):
    with unchanged(model.head), pytest.raises(ValueError, match=message):
        model.rename(*arguments)
    assert model.class_names == ["background", "car", "tree"]


def test_a_head_without_sums_says_that_it_cannot_be_edited(street):
    model = sx.Segmenter(Patches(), DysonHead(12))
    model.learn(street)
    model.rename("car", "van")
    for edit in (
        lambda: model.forget(street / "images"),
        lambda: model.learn(street, replace=True),
        lambda: model.rename("van", "tree", join=True),
    ):
        with pytest.raises(ValueError, match="only the analytic head"):
            edit()


def test_a_failed_step_adds_no_class(model, tmp_path):
    model.encoder.register_forward_hook(lambda _, __, features: features * torch.nan)
    with unchanged(model.head), pytest.raises(ValueError, match="NaN"):
        model.learn(folders.write(tmp_path / "signs", ["sign"]))
    assert (model.class_names, len(model.colours)) == (["background", "car", "tree"], 3)
