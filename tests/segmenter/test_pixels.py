"""Models whose rows are pixels, and models that work in tiles."""

import copy

import pytest
import torch
from PIL import Image

import segacil_ext as sx
from segacil_ext.dyson import DysonHead
from segacil_ext.segmenter import combining
from tests.support import Patches, relative_error, row_size, same, sums, unchanged

NAMES = ["background", "wire", "plate"]
KINDS = {
    "pixels": {"features": "pixels"},
    "scaled pixels": {"features": "pixels", "scale": 0.7},
    "tiled cells": {"scale": 1.5},
}


def new_model(features="cells", head=None, **settings):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        encoder = torch.nn.Conv2d(3, 12, 8, 8)
    head = head or sx.AnalyticHead(row_size(12, features), 256, 1000.0)
    return sx.Segmenter(encoder, head, NAMES, features=features, **settings)


def scene(seed, size=(100, 120), wire=2):
    """Wires that are thinner than any cell, and a plate."""
    generator, mask = torch.Generator().manual_seed(seed), torch.zeros(size, dtype=torch.uint8)
    top, left = torch.randint(5, 30, (2,), generator=generator).tolist()
    mask[top : top + size[0] // 2, left : left + size[1] // 2] = 2
    mask[:, (torch.arange(size[1]) + left) % 29 < wire] = 1
    looks = torch.tensor([[90, 90, 90], [200, 180, 60], [60, 110, 170]])
    image = looks[mask.long()] + torch.randint(-25, 25, (*size, 3), generator=generator)
    return image.movedim(-1, 0).byte(), mask


def taught(model, *pairs):
    sx.fit_step(model, [([image], [mask]) for image, mask in pairs])
    return model


def iou(model, pair, label):
    predicted, true = model.predict(pair[0]) == label, pair[1] == label
    return (predicted & true).sum() / (predicted | true).sum()


@pytest.mark.parametrize("kind", ["encoder", "filters alone", "float64", "dyson"])
def test_pixels_draw_what_is_thinner_than_a_cell(kind):
    heads = {
        "float64": sx.AnalyticHead(row_size(12, "pixels"), 256, 100.0, "float64"),
        "dyson": DysonHead(row_size(12, "pixels")),
    }
    model = new_model("pixels", heads.get(kind))
    if kind == "filters alone":
        model = sx.Segmenter(None, class_names=NAMES, features="pixels")
    assert iou(taught(model, scene(0), scene(1)), scene(2), 1) > 0.8
    assert iou(taught(new_model(), scene(0), scene(1)), scene(2), 1) < 0.4


def test_a_scribble_is_learned_whole():
    image, mask = scene(0)
    mask[torch.arange(100) % 10 > 0] = 255
    model = taught(new_model("pixels"), (image, mask), (image, torch.full_like(mask, 255)))
    assert torch.equal(model.head.counts, torch.bincount(mask[mask != 255]))
    assert iou(model, scene(2), 2) > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_steps_and_separate_models_give_the_sums_of_learning_at_once(kind):
    pairs, settings = [scene(0), scene(1, (610, 70)), scene(2)], KINDS[kind]
    joint, steps = taught(new_model(**settings), *pairs), new_model(**settings, pseudo_labels=False)
    for pair in reversed(pairs):
        taught(steps, pair)
    assert same(sums(steps.head), sums(joint.head))
    apart = {str(n): taught(new_model(**settings), pair) for n, pair in enumerate(pairs)}
    assert same(sums(combining.merge(apart, None).head), sums(joint.head))


@pytest.mark.parametrize("other", [{"features": "pixels", "scale": 2}, {}])
def test_models_with_other_rows_do_not_merge(other):
    models = {"a": new_model("pixels"), "b": new_model(**other)}
    with pytest.raises(ValueError, match=r"scale|features"):
        combining.merge({name: taught(model, scene(0)) for name, model in models.items()}, None)


@pytest.mark.parametrize("kind", KINDS)
def test_revisiting_ends_with_the_sums_of_learning_at_once(kind, tmp_path):
    pairs, model = [scene(0), scene(1)], new_model(**KINDS[kind], revisit=True)
    for label in (2, 1):
        taught(model, *((image, mask * (mask == label)) for image, mask in pairs))
        model.save(tmp_path / "model")
        model = sx.Segmenter.load(tmp_path / "model", encoder=new_model().encoder)
    assert same(sums(model.head), sums(taught(new_model(**KINDS[kind]), *pairs).head))


def test_pseudo_labels_keep_an_old_class_and_leave_with_their_image():
    model = taught(new_model("pixels"), scene(0, wire=0))
    before, (image, mask) = sums(model.head), scene(1)
    plain = copy.deepcopy(model)
    plain.pseudo_labels = False
    for one in (model, plain):
        taught(one, *[(image, mask * (mask == 1))] * 3)
    assert iou(model, scene(2), 2) > 0.9 > iou(plain, scene(2), 2)
    model.forget(image)
    assert same(sums(model.head), before)


def test_rows_of_another_scale_are_never_subtracted():
    model = taught(new_model("pixels"), scene(0))
    model.scale = 2
    with unchanged(model.head), pytest.raises(ValueError, match="use the scale"):
        model.forget(scene(0)[0])


@pytest.mark.parametrize("kind", KINDS)
def test_blocks_leave_no_seam(kind, monkeypatch):
    model, (image, _) = taught(new_model(**KINDS[kind]), scene(0)), scene(1, (203, 331))
    whole = model(image[None])[0]
    monkeypatch.setattr("segacil_ext.features.tiled._PART_PIXELS", 70)
    torch.testing.assert_close(model(image[None])[0], whole, atol=1e-4, rtol=0)
    assert torch.equal(model.predict(image), model(image[None])[0].argmax(0))
    assert torch.equal(model.predict(image), model.predict_proba(image).argmax(0))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [(1, 1), (2, 900), (900, 1)])
def test_any_shape_is_learned_and_predicted(kind, size):
    image = torch.full((3, *size), 200, dtype=torch.uint8)
    model = taught(new_model(**KINDS[kind]), (image, torch.full(size, 2)))
    assert torch.equal(model.predict(image), torch.full(size, 2))


@pytest.mark.parametrize("grey", [False, True])
def test_the_fused_path_scores_as_the_rows_do(grey, monkeypatch):
    pairs = [(i[:1].expand(3, -1, -1) if grey else i, mask) for i, mask in map(scene, range(2))]
    model = taught(new_model("pixels"), pairs[0])
    fused = model(pairs[1][0][None])
    monkeypatch.setattr(model.head, "staircase", lambda: None)
    assert 0 < relative_error(fused, model(pairs[1][0][None])) < 0.01


def test_a_head_must_have_room_for_the_filters():
    with pytest.raises(ValueError, match="row has 91 values, the filters included"):
        sx.Segmenter(Patches(), sx.AnalyticHead(12, 8), features="pixels")


def test_replacing_a_sampled_mask_gives_the_sums_of_the_right_one(tmp_path):
    """Each mask has its own picks, so rows leave and others come."""
    image, mask = scene(0)
    for name, own in {"wrong": mask.flip(1) // 2, "right": mask}.items():
        for part, pixels in {"images": image.movedim(0, -1), "masks": own}.items():
            (tmp_path / name / part).mkdir(parents=True)
            Image.fromarray(pixels.numpy()).save(tmp_path / name / part / "a.png")
        (tmp_path / name / "classes.txt").write_text("\n".join(NAMES[: own.max() + 1]))
    model = new_model("pixels")
    model.learn(tmp_path / "wrong")
    model.learn(tmp_path / "right", replace=True)
    assert same(sums(model.head), sums(taught(new_model("pixels"), (image, mask)).head))
