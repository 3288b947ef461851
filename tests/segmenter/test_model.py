import copy

import numpy as np
import pytest
import torch
from torchvision.transforms.v2.functional import to_pil_image

import segacil_ext as sx
from tests import folders
from tests.support import Patches, same, sums, unchanged

NAMES = ["background", "réd $x$", "[green]"]
COLOURS = torch.tensor([[90, 90, 90], [230, 30, 30], [30, 230, 30]])


def scenes(count, labels):
    """Noisy squares of 8 pixels, each in the colour of its class."""
    cells = torch.tensor(labels)[torch.randint(len(labels), (count, 4, 6))]
    masks = cells.repeat_interleave(8, 1).repeat_interleave(8, 2)
    images = COLOURS[masks].movedim(-1, 1) + torch.randint(-20, 20, (count, 3, 32, 48))
    return images.to(torch.uint8), masks


@pytest.fixture
def model():
    model = sx.Segmenter(Patches(), sx.AnalyticHead(12, 64), NAMES)
    sx.fit_step(model, [scenes(4, [0, 1])])
    return model


@pytest.mark.parametrize(("tau", "remembered"), [(0.6, True), (None, True), (None, False)])
def test_pseudo_labels_keep_a_class_that_later_masks_call_background(model, tau, remembered):
    images, masks = scenes(40, [0, 1, 2])
    model.tau, model.pseudo_labels, model.calibrate = tau, remembered, False
    sx.fit_step(model, images, masks * (masks == 2))
    predicted = torch.stack([model.predict(image) for image in images])
    assert (predicted[masks == 2] == 2).float().mean() > 0.9
    assert ((predicted[masks == 1] == 1).float().mean() > 0.9) == remembered


def test_pseudo_labels_come_from_the_model_as_the_step_found_it(model, method):
    images, masks = scenes(50, [0, 1, 2])
    masks[:25] *= masks[:25] == 2
    masks[25:] = 0  # a model that learned during the step would label these class 2
    other = copy.deepcopy(model)
    sx.fit_step(model, images, masks, method=method)
    sx.fit_step(other, zip(images.flip(0).split(7), masks.flip(0).split(7), strict=True))
    assert same(sums(model.head), sums(other.head))
    assert model.head.counts[2] == (masks == 2).sum() // 16


def test_features_depend_on_the_image_alone(model):
    images, _ = scenes(3, [0, 1])
    before, expected = copy.deepcopy(model.encoder.state_dict()), model(images[:1])
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu", torch.bfloat16):
            assert torch.equal(model.train()(images)[:1], expected)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert same(before.values(), model.encoder.state_dict().values())
    assert model.encoder.training


def test_predict_takes_bytes_floats_and_pictures_arrays_and_paths_of_any_size(model, tmp_path):
    image = scenes(1, [0, 1])[0][0, :, :29, :43]
    expected = model.predict(image)
    assert expected.shape == (29, 43)
    assert torch.equal(model.predict(image / 255), expected)
    assert torch.equal(model.predict(to_pil_image(image).convert("RGBA")), expected)
    to_pil_image(image).save(path := tmp_path / "image.png")
    array = image.movedim(0, -1).numpy()
    for given in (
        path,
        str(path),
        array,
        array / np.float32(255),
        image.numpy(),
        array[::-1][::-1],
    ):
        assert torch.equal(model.predict(given), expected)
    assert torch.equal(model.predict(array[..., 0]), model.predict(image[[0, 0, 0]]))


def test_a_model_needs_no_head_to_be_given():
    assert repr(sx.Segmenter(Patches()).head) == repr(sx.AnalyticHead(12))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda images, masks: (images, masks + 3), "class names"),
        (lambda images, masks: (images, masks.mT), "needs a mask of shape"),
        (lambda images, masks: (images.movedim(1, -1), masks), r"\(3, H, W\)"),
        (lambda images, masks: (images, masks[:1]), "2 images and 1 masks"),
        (lambda images, masks: (images.long(), masks), "uint8"),
        (lambda images, masks: (images, masks / 3), "whole class ids"),
    ],
)
def test_a_bad_batch_changes_nothing(model, spoil, message):
    with unchanged(model.head), pytest.raises((TypeError, ValueError), match=message):
        sx.fit_step(model, [scenes(2, [0, 2]), spoil(*scenes(2, [0, 2]))])


@pytest.mark.parametrize("names", ["abc", ["a", "A!"], ["a"], [0, 1]])
def test_bad_class_names_are_refused(model, names):
    with pytest.raises((TypeError, ValueError), match="name"):
        sx.Segmenter(model.encoder, model.head, names)


def test_a_model_with_the_users_own_encoder_comes_back(model, tmp_path):
    path, images = tmp_path / "model.safetensors", scenes(2, [0, 1])[0]
    model.save(path)
    with pytest.raises(ValueError, match="encoder is a Patches"):
        sx.Segmenter.load(path)
    with pytest.raises(ValueError, match="does not fit"):
        sx.Segmenter.load(path, encoder=torch.nn.Conv2d(3, 12, 1))
    loaded = sx.Segmenter.load(path, encoder=Patches())
    assert (loaded.class_names, loaded.tau) == (NAMES, model.tau)
    assert torch.equal(loaded(images), model(images))


def test_settings_colours_and_preprocessing_come_back(model, tmp_path):
    model = sx.Segmenter(
        model.encoder,
        model.head,
        NAMES,
        pseudo_labels=False,
        tau=0.7,
        calibrate=False,
        max_pixels=1024,
    )
    model.colours[1] = (1, 2, 3)
    model.save(tmp_path / "model")
    loaded, images = sx.Segmenter.load(tmp_path / "model", encoder=Patches()), scenes(1, [0, 1])[0]
    assert (loaded.pseudo_labels, loaded.tau, loaded.calibrate) == (False, 0.7, False)
    assert loaded.colours == [(0, 0, 0), (1, 2, 3), (0, 128, 0)]
    assert torch.equal(loaded(images), model(images))
    assert not torch.equal(loaded(images), sx.Segmenter(model.encoder, model.head, NAMES)(images))


def test_a_changed_encoder_is_refused(model, tmp_path):
    state = copy.deepcopy(model.state_dict())
    model.encoder.layers[0].bias.data[0] += 1e-3
    with unchanged(model.head), pytest.raises(ValueError, match="encoder has changed"):
        sx.fit_step(model, [scenes(1, [0, 2])])
    with pytest.raises(ValueError, match="encoder has changed"):
        model.save(tmp_path / "model")
    other = sx.Segmenter(model.encoder, sx.AnalyticHead(12, 64), NAMES)
    sx.fit_step(other, [scenes(1, [0, 1])])
    other.load_state_dict(state)  # an encoder that comes with its head is no change
    assert sx.fit_step(other, [scenes(1, [0, 2])]).classes == 3


def test_calibration_recovers_a_class_that_an_earlier_step_called_background():
    model = sx.Segmenter(Patches(), sx.AnalyticHead(12, 64), NAMES, backfill=False)
    images, masks = scenes(9, [0, 1, 2])
    sx.fit_step(model, images[:6], masks[:6] * (masks[:6] == 1))
    sx.fit_step(model, images[6:], masks[6:] * (masks[6:] == 2))
    for model.calibrate, found in ((True, True), (False, False)):
        predicted = model(images).argmax(1)
        assert ((predicted[masks == 2] == 2).float().mean() > 0.8) == found
        assert (predicted[masks == 0] == 0).float().mean() > 0.9


def test_a_class_from_one_image_neither_vanishes_nor_floods(model):
    sx.fit_step(model, [scenes(60, [0, 1])])
    images, masks = scenes(1, [0, 0, 0, 1, 1, 2])
    sx.fit_step(model, images, masks * (masks == 2))
    images, masks = scenes(8, [0, 1, 2])
    predicted = model(images).argmax(1) == 2
    assert (predicted & (masks == 2)).sum() / (predicted | (masks == 2)).sum() > 0.8


@pytest.mark.parametrize(
    ("all_images", "own", "gain"),
    [(100, 1, 4), (100, 2, 4.5**0.75), (100, 9, 1), (20, 1, 2**0.75), (8, 1, 1)],
)
def test_only_a_class_with_few_of_many_images_is_raised(all_images, own, gain):
    model = sx.Segmenter(Patches(), sx.AnalyticHead(12, 16), NAMES, pseudo_labels=False)
    steps = scenes(all_images - own, [0, 1]), scenes(own, [0, 2])
    for step in steps:
        sx.fit_step(model, *step)
    images, masks = map(torch.cat, zip(*steps, strict=True))
    plain = model.head(model.encoder.eval()(images / 255), balanced=False)
    means = torch.stack([plain[:, c][masks[:, 2::4, 2::4] == c].mean() for c in range(3)])
    calibrated, model.calibrate = model(images[-1:])[0], False
    factors = torch.tensor([1, 1, gain]) / means.float().clamp(0.25, 1)
    torch.testing.assert_close(
        calibrated, model(images[-1:])[0] * factors[:, None, None], atol=1e-3, rtol=0
    )


def test_propagation_is_saved_and_is_part_of_refinement(hub, tmp_path):
    image, truth = map(torch.from_numpy, folders.scene(0))
    images = image.movedim(-1, 0)[None]
    encoder = sx.load_encoder("dinov2_small")
    model = sx.Segmenter(encoder, sx.AnalyticHead(encoder.out_features, 64), folders.LOOKS)
    sx.fit_step(model, images, truth[None])
    plain, model.propagate = model(images), True
    model.save(tmp_path / "model.safetensors")
    assert sx.Segmenter.load(tmp_path / "model.safetensors")(images).equal(model(images))
    assert not model(images).equal(plain)
    model.refine = False
    unrefined, model.propagate = model(images), False
    assert model(images).equal(unrefined)
