"""Any encoder, at any precision, through the commands."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import segacil_ext as sx
from tests import folders
from tests import hub as published
from tests.support import python

PUBLISHERS = {
    "timm, convolutional": lambda hub: published.publish_timm(hub, "test_resnet")[0],
    "timm, transformer": lambda hub: published.publish_timm(
        hub, "vit_tiny_patch16_224", **published.TIMM_VIT
    )[0],
    "timm, of one size": lambda hub: published.publish_timm(
        hub, "beit_base_patch16_224", **published.TIMM_VIT
    )[0],
    "transformers": lambda hub: published.publish_transformers(
        hub, published.transformers_network("vit")
    ),
    "dinov2": lambda hub: "hf:facebook/dinov2-base",
}


@pytest.mark.parametrize("source", PUBLISHERS)
def test_learn_predict_and_export(segacil, learn, hub, street, tmp_path, source):
    model, image = tmp_path / "model", tmp_path / "image.png"
    learn(model, street, "--encoder", PUBLISHERS[source](hub), "--encoder-precision", "float32")
    Image.open(street / "images/0.png").resize((301, 200)).save(image)
    for out in ("model.onnx", "whole.safetensors"):
        result = segacil("export", model, "--out", tmp_path / out, "--self-contained")
        assert result.returncode == 0, result.stderr
    expected = sx.Segmenter.load(model).predict(image).numpy()
    assert len(np.unique(expected)) > 1

    shutil.rmtree(hub)
    assert "cannot download" in segacil("predict", model, image, "--out", tmp_path / "out").stderr
    segacil("predict", tmp_path / "whole.safetensors", image, "--out", tmp_path / "out")
    assert np.array_equal(Image.open(tmp_path / "out/image.png"), expected)
    pixels = np.array(Image.open(image)).transpose(2, 0, 1)
    (mask,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["mask"], {"image": pixels})
    assert (mask == expected).mean() > 0.995


def test_run_takes_another_librarys_encoder(segacil, hub, shapes, tmp_path):
    flags = "--task", "3-2", "--width", 64, "--encoder", PUBLISHERS["timm, transformer"](hub)
    result = segacil("run", "--data", shapes, "--out", tmp_path, *flags)
    assert result.returncode == 0, result.stderr
    config = json.loads((tmp_path / "results.json").read_text())["config"]
    assert (
        config["encoder_precision"]
        == sx.Segmenter.load(tmp_path / "model.safetensors").encoder.precision
    )


def test_a_model_keeps_its_precision_and_merges_with_another(
    segacil, refused, learn, street, scooters, tmp_path
):
    def precision(path):
        return json.loads(segacil("info", path, "--json").stdout)["encoder"]["precision"]

    learn(a := tmp_path / "a", street, "--encoder-precision", "float32")
    learn(b := tmp_path / "b", scooters, "--encoder-precision", "int8")
    learn(a, signs := folders.write(tmp_path / "signs", ["sign"], [30]))
    refused(
        "cannot become bfloat16", "learn", b, "--data", signs, "--encoder-precision", "bfloat16"
    )
    assert segacil("merge", b, a, "--out", tmp_path / "both").returncode == 0
    assert [precision(path) for path in (a, b, tmp_path / "both")] == ["float32", "int8", "int8"]
    refused("features are not those", "forget", tmp_path / "both", street / "images/0.png")
    assert segacil("forget", tmp_path / "both", scooters / "images/10.png").returncode == 0


def without(packages, *arguments):
    barred = f"import sys; sys.modules.update(dict.fromkeys({packages}))"
    result = python("-c", f"{barred}; from segacil_ext.cli import main; main()", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_info_needs_no_torch(segacil, model):
    assert without(["torch"], "info", model, "--json") == segacil("info", model, "--json").stdout


def test_predict_needs_no_slow_import_and_no_gram_sum(refused, model, street, tmp_path):
    content = bytearray(model.read_bytes())
    length = int.from_bytes(content[:8], "little")
    content[8 + length + json.loads(content[8 : 8 + length])["head.gram"]["data_offsets"][0]] ^= 1
    model.write_bytes(content)
    slow = ["transformers", "timm", "torchvision", "matplotlib", "torch._dynamo"]
    assert "4 masks" in without(
        slow, "predict", model, street / "images", "--out", tmp_path / "out"
    )
    refused("checksum", "set", model, "--gamma", 2)


@pytest.mark.parametrize("flags", [["--scale", 1], ["--features", "pixels"]], ids=str)
def test_a_network_of_one_size_is_exported_in_tiles(segacil, learn, hub, street, tmp_path, flags):
    encoder = "--encoder", PUBLISHERS["timm, of one size"](hub), "--encoder-precision", "float32"
    learn(model := tmp_path / "model", street, *encoder, *flags)
    result = segacil("export", model, "--out", tmp_path / "model.onnx")  # it checks three sizes
    assert result.returncode == 0, result.stderr
