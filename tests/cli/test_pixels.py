"""`--features pixels` and `--scale`, and the advice to use them."""

import json

import numpy as np
import pytest
from PIL import Image

import segacil_ext as sx
from tests import folders

ADVICE = "--features pixels"


def repaint(folder, mask):
    """Gives each image this mask, and looks to match."""
    looks = np.resize(list(folders.LOOKS.values()), (256, 3)).astype(np.uint8)
    for index, path in enumerate(sorted((folder / "masks").iterdir())):
        own = np.roll(mask, 14 * index, 1)
        Image.fromarray(own).save(path)
        Image.fromarray(looks[own]).save(folder / "images" / path.name)
    return folder


def stripes(period, size=(294, 392)):
    return np.broadcast_to(np.arange(size[1]) // period % 3, size).astype(np.uint8)


def test_the_filters_alone_need_no_download(segacil, street, scooters, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "nothing"))
    model = tmp_path / "model"
    assert not segacil("learn", model, "--data", street, "--encoder", "none").returncode
    assert not segacil("learn", model, "--data", scooters).returncode
    about = json.loads(segacil("info", model, "--json").stdout)["settings"]
    assert (about["features"], about["scale"]) == ("pixels", 1)
    for folder in (street, scooters):
        assert (
            json.loads(segacil("evaluate", model, "--data", folder, "--json").stdout)["miou"]["all"]
            > 95
        )


@pytest.mark.parametrize(
    "flags",
    [
        ["--features", "pixels"],
        ["--encoder", "none", "--scale", 0.5, "--precision", "float64"],
        ["--scale", 2],
    ],
    ids=str,
)
def test_onnx_predicts_as_the_model_does(segacil, learn, street, tmp_path, flags):
    onnxruntime = pytest.importorskip("onnxruntime")
    learn(model := tmp_path / "model", street, *flags, "--encoder-precision", "float32")
    result = segacil("export", model, "--out", tmp_path / "model.onnx")
    assert not result.returncode, result.stderr
    session, own = onnxruntime.InferenceSession(tmp_path / "model.onnx"), sx.Segmenter.load(model)
    picture = np.tile(folders.scene(7, ["background", "car", "tree"])[0], (13, 10, 1))
    for image in (picture[:601, :617], picture[:1, :1], picture[:30, :45]):
        (mask,) = session.run(["mask"], {"image": image.transpose(2, 0, 1)})
        assert (mask == own.predict(image).numpy()).mean() > 0.995


def test_a_run_on_pixels_takes_their_defaults(segacil, shapes, tmp_path):
    flags = "--task", "3-1", "--encoder", "none", "--out", tmp_path
    result = segacil("run", "--data", shapes, *flags)
    assert not result.returncode, result.stderr
    model = sx.Segmenter.load(tmp_path / "model.safetensors")
    assert (model.features, model.head.width, len(model.history.steps)) == ("pixels", 2048, 3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--features", "pixels"], "has features cells, which cannot become pixels"),
        (["--scale", 2], "cannot become 2"),
    ],
)
def test_a_model_keeps_its_kind_of_row(refused, model, scooters, flags, message):
    refused(message, "learn", model, "--data", scooters, *flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--encoder", "none", "--features", "cells"], ADVICE),
        (["--features", "pixel"], "cells"),
        (["--scale", 0], "scale must be above 0"),
        (["--scale", "nan"], "scale must be above 0"),
        (["--features", "pixels", "--max-pixels", 9999], "--scale"),
    ],
)
def test_flags_that_make_no_sense(segacil, hub, street, tmp_path, flags, message):
    result = segacil("learn", tmp_path / "model", "--data", street, *flags)
    assert result.returncode
    assert message in result.stderr
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (stripes(5), "too coarse"),
        (np.where(np.arange(294)[:, None] % 140 % 15 < 2, stripes(98), 255), "of the painted"),
        (stripes(98), None),
    ],
    ids=["thin", "scribbled", "fine"],
)
def test_cells_that_are_forced_on_fine_masks_get_a_warning(learn, street, tmp_path, mask, message):
    repaint(street, mask.astype(np.uint8))
    said = learn(tmp_path / "cells", street, "--features", "cells").stderr
    assert (ADVICE in said) == bool(message)
    assert not message or message in said
    said = learn(tmp_path / "chosen", street).stderr
    assert ADVICE not in said
    assert not message or "Chose pixels, since" in said


def test_a_class_with_no_rows_is_an_error(refused, learn, street, tmp_path):
    mask = stripes(98) % 2
    mask[1, 1] = 2
    repaint(street, mask)
    refused(
        "nothing would be learned of 'tree'",
        "learn",
        tmp_path / "model",
        "--data",
        street,
        "--features",
        "cells",
    )
    learn(tmp_path / "model", street)
    assert sx.Segmenter.load(tmp_path / "model").head.counts[2] == 4
