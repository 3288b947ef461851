"""The files here stand for those that users have saved. They must never be written again."""

import lzma
import shutil
from pathlib import Path

import pytest
import torch

import segacil_ext as sx
from segacil_ext.encoders.deeplab import DeepLab, describe
from segacil_ext.encoders.identity import fingerprint
from segacil_ext.experiment.protocol import plan
from segacil_ext.experiment.training import Trainer
from segacil_ext.segmenter import combining
from segacil_ext.settings import TrainingSettings
from segacil_ext.team import Team
from tests import discs, folders
from tests.support import relative_error, same, sums

HERE = Path(__file__).parent
NAMES = ["background", "café", "tree"]
SCORES = [1.119, -0.005, 0.057]  # of one pixel, when the models were saved
SCORES_2 = [1.06, 0.002, -0.011]
PIXEL_SCORES = [0.97, 0.008, -0.048]
SCORES_3 = [1.036, -0.004, 0.007]
PIXEL_SCORES_3 = [1.071, 0.215, -0.072]
PIXEL_SCORES_4 = [0.998, 0.203, 0.152]
ROWS = torch.arange(30.0).view(10, 3) % 7 - 3, torch.arange(10) % 3


def scene():
    image, truth = map(torch.from_numpy, folders.scene(0, ["background", "car", "tree"]))
    return image.permute(2, 0, 1), truth


def unscaled(picture):
    """At 294 x 392, which DINOv2 takes as it is."""
    return picture[..., ::8, ::8].repeat_interleave(49, -2).repeat_interleave(49, -1)


def publish(cache):
    """The tiny DINOv2 that the models here name."""
    root = cache / "models--facebook--dinov2-small"
    shutil.copytree(HERE / "dinov2", root / "snapshots" / ("f" * 40))
    (root / "refs").mkdir(exist_ok=True)
    (root / "refs/main").write_text("f" * 40)


def trainer(encoder):
    step = plan("1-1", "overlap", [1, 2])[0]
    return Trainer(encoder, [None], step, TrainingSettings(), torch.device("cpu"), 0, Team())


def unpacked(name, folder):
    """Its weights are all 2, which packs small."""
    (folder / name).write_bytes(lzma.decompress((HERE / f"{name}.safetensors.xz").read_bytes()))
    return folder / name


def test_a_head_of_version_1(precision):
    loaded = sx.AnalyticHead.load(HERE / f"head-{precision}-1.safetensors")
    fresh = sx.AnalyticHead(3, 8, 2.0, precision, seed=5, balance=0.2, ignore_index=-1)
    sx.fit_step(fresh, *ROWS)
    assert repr(loaded) == repr(fresh)
    for old, new in zip(
        (*sums(loaded), loaded(ROWS[0])), (*sums(fresh), fresh(ROWS[0])), strict=True
    ):
        assert relative_error(old.double(), new.double()) < 1e-9


@pytest.mark.parametrize("name", ["model", "model-predict-only"])
def test_a_model_of_version_1(hub, name):
    publish(hub)
    model, (image, truth) = sx.Segmenter.load(HERE / f"{name}-1.safetensors"), scene()
    assert (model.class_names, model.colours[1], model.revisit) == (NAMES, (1, 2, 3), True)
    assert [step.added for step in model.history.steps] == [["café"], ["tree"]]
    assert model(image[None])[0, :, 8, 8].tolist() == pytest.approx(SCORES, abs=0.02)
    assert (model.predict(image) == truth).float().mean() > 0.9


def test_a_step_and_a_visit_of_version_1(hub):
    publish(hub)
    model, (image, truth) = sx.Segmenter.load(HERE / "model-1.safetensors"), scene()
    counts = model.head.counts
    combining.subtract(model, HERE / "step-1.safetensors")
    assert model.head.counts.tolist() == [counts[0] + counts[2], counts[1]]
    assert sx.fit_step(model, [image], [truth * (truth == 1)]).rows == 0


def test_a_model_of_version_1_with_the_users_own_encoder():
    path, (image, truth) = HERE / "model-own-encoder-1.safetensors", scene()
    model = sx.Segmenter.load(path, encoder=torch.nn.Conv2d(3, 4, 4, 4))
    assert (model.tau, model.refine) == (0.6, False)
    assert (model.predict(image) == truth).float().mean() > 0.95


def test_an_encoder_of_version_1(tmp_path):
    encoder = sx.load_encoder(unpacked("encoder-1", tmp_path))
    assert (encoder.output_stride, encoder.trained_on) == (16, ["car"])
    assert all((tensor == 2).all() for tensor in encoder.state_dict().values())
    assert fingerprint(encoder).startswith("160b3aa0")  # which a model's file must match


def test_a_checkpoint_of_version_1(tmp_path):
    training = trainer(encoder := DeepLab(describe("deeplabv3_resnet18", 16)))
    training._restore(unpacked("checkpoint-1", tmp_path))
    assert training._epoch == 3
    assert (encoder.backbone.conv1.weight == 2).all()
    assert (training._optimiser.state[encoder.decoder[1].weight]["momentum_buffer"] == 4).all()


def test_a_model_of_version_1_stays_float32_and_keeps_a_ledger_from_now_on(hub, tmp_path):
    publish(hub)
    model, (image, truth) = sx.Segmenter.load(HERE / "model-1.safetensors"), scene()
    before, scores = sums(model.head), model(image[None])
    model.save(tmp_path / "model")
    model = sx.Segmenter.load(tmp_path / "model")
    assert model.encoder.precision == "float32"
    assert torch.equal(model(image[None]), scores)
    with pytest.raises(ValueError, match="before there was a ledger"):
        model.forget(image)
    sx.fit_step(model, [image.flip(2)], [truth.flip(1)])
    model.forget(image.flip(2))
    assert same(sums(model.head), before)


def test_a_head_of_version_2():
    loaded = sx.AnalyticHead.load(HERE / "head-2.safetensors")
    fresh = sx.AnalyticHead(3, 8, 2.0, seed=5, ignore_index=None, constant=0.5)
    sx.fit_step(fresh, *ROWS)
    assert repr(loaded) == repr(fresh)
    assert same(sums(loaded), sums(fresh))


@pytest.mark.parametrize("name", ["model", "model-self-contained"])
def test_a_model_of_version_2(hub, name):
    publish(hub) if name == "model" else shutil.rmtree(hub)
    model, (image, truth) = sx.Segmenter.load(HERE / f"{name}-2.safetensors"), scene()
    assert (model.class_names, model.encoder.precision) == (NAMES, "int8")
    assert model(image[None])[0, :, 8, 8].tolist() == pytest.approx(SCORES_2, abs=0.02)
    assert (model.predict(image) == truth).float().mean() > 0.9


def test_the_ledger_of_version_2_opens_on_any_machine(hub):
    """Its images needed no scaling. One was replaced, one forgotten, and a class was joined."""
    publish(hub)
    model, (image, _) = sx.Segmenter.load(HERE / "model-2.safetensors"), scene()
    assert model.forget(unscaled(image)) == 1
    assert not len(model.head.counts)


def test_an_encoder_of_version_2(tmp_path):
    encoder = sx.load_encoder(unpacked("encoder-2", tmp_path))
    assert (encoder.output_stride, encoder.trained_on) == (16, ["car"])
    assert fingerprint(encoder).startswith("160b3aa0")  # as in version 1


def test_a_pixel_model_of_version_2_has_the_same_rows_on_any_machine():
    """It revisited one image, for its second class."""
    model, (image, truth) = sx.Segmenter.load(HERE / "model-pixels-2.safetensors"), scene()
    assert (model.features, model.scale, model.class_names) == ("pixels", 1.5, NAMES)
    assert model(image[None])[0, :, 8, 8].tolist() == pytest.approx(PIXEL_SCORES, abs=0.002)
    assert (model.predict(image) == truth).float().mean() > 0.95
    assert model.forget(image) == 1
    assert not len(model.head.counts)


def test_an_entry_of_version_1_is_revisited_after_its_model_has_been_saved_anew(hub, tmp_path):
    publish(hub)
    model, (image, truth) = sx.Segmenter.load(HERE / "model-1.safetensors"), scene()
    counts = model.head.counts
    combining.subtract(model, HERE / "step-1.safetensors")
    model.save(tmp_path / "model")
    model = sx.Segmenter.load(tmp_path / "model")
    model.class_names.append("tree")
    sx.fit_step(model, [image], [truth * (truth == 2)])
    assert model.head.counts.equal(counts)
    assert [entry.version for step in model.history.steps for entry in step.entries] == [1, 4]
    with pytest.raises(ValueError, match="before there was a ledger"):
        model.forget(image)


def test_an_entry_of_version_2_is_converted_when_its_image_is_replaced(tmp_path):
    """It holds a sample's labels, and no mask."""
    model = sx.Segmenter.load(HERE / "model-forgetful-2.safetensors")
    model.learn(data := folders.write(tmp_path, ["car"], [1]), replace=True)
    assert model.learn(data).unchanged == 1
    folders.rewrite(data / "masks", lambda mask: mask[::-1])
    model.learn(data, replace=True)
    (
        clean := sx.Segmenter(None, sx.AnalyticHead(79, 16), features="pixels", emphasis="even")
    ).learn(data)
    assert same(sums(model.head), sums(clean.head))
    assert [entry.version for entry in model.history.steps[-1].entries] == [4]


def test_a_model_of_version_3(hub):
    """It is that of version 2, whose entries it keeps, with one more image and pseudo-labels."""
    publish(hub)
    model, (image, _) = sx.Segmenter.load(HERE / "model-3.safetensors"), scene()
    assert model(image[None])[0, :, 8, 8].tolist() == pytest.approx(SCORES_3, abs=0.02)
    assert model.forget([unscaled(image), unscaled(image).flip(2)]) == 2
    assert not len(model.head.counts)


def test_a_pixel_model_of_version_3():
    """One of its two images has an entry of version 2."""
    model, (image, _) = sx.Segmenter.load(HERE / "model-pixels-3.safetensors"), scene()
    assert model(image[None])[0, :, 8, 8].tolist() == pytest.approx(PIXEL_SCORES_3, abs=0.002)
    assert model.forget([image, folders.scene(1)[0]]) == 2
    assert not len(model.head.counts)


def test_a_pixel_model_of_version_2_takes_a_second_class_on_its_sample_and_says_so(tmp_path):
    model = sx.Segmenter.load(HERE / "model-forgetful-2.safetensors")
    cars = model.head.counts[1]
    with pytest.warns(UserWarning, match="an earlier release has kept only a sample"):
        assert model.learn(signs := folders.write(tmp_path, ["sign"], [1])).changed == 1
    assert model.head.counts[1] == cars
    assert model.head.counts[model.class_names.index("sign")] > 0
    assert model.learn(signs).unchanged == 1
    assert model.forget(signs / "images") == 1
    assert not len(model.head.counts)


def test_a_model_of_version_4():
    """Its second step, on another image, has backfilled the trees of the first."""
    model, (image, truth) = sx.Segmenter.load(HERE / "model-4.safetensors"), scene()
    assert (model.class_names, model.emphasis) == (NAMES, "shapes")
    assert model(image[None])[0, :, 8, 8].tolist() == pytest.approx(PIXEL_SCORES_4, abs=0.002)
    assert model.predict(image).equal(truth.long())
    assert model.forget([image, folders.scene(1, ["background", "car", "tree"])[0]]) == 2
    assert not len(model.head.counts)
    assert "presumed_cross" not in model.head.tensors()


def test_a_head_of_version_3_keeps_its_soft_labels():
    head = sx.AnalyticHead.load(HERE / "head-3.safetensors")
    head.solve()
    assert head(torch.ones(1, 79))[0].tolist() == pytest.approx([0.7962, 0.0256, 0.5541], abs=1e-4)


def test_a_model_of_version_5(tmp_path):
    """It has learned objects, and its class has a code."""
    model, (image, _, _) = sx.Segmenter.load(HERE / "model-5.safetensors"), discs.scene(5)
    assert (model.class_names, model.codes) == (["background", "cell"], [0, 41])
    sizes = [row["pixels"] for row in model.predict_objects(image).table]
    assert sizes == pytest.approx([357, 369, 522, 521, 358, 521], abs=3)
    model.learn(discs.write(tmp_path, [2]))
    assert model.forget([discs.scene(seed)[0] for seed in range(3)]) == 3
    assert model.object_sums is None
