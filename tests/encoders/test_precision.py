"""An encoder in int8 or bfloat16: near to float32, and the same however it is run."""

import pytest
import torch
from torch.nn.functional import cosine_similarity

import segacil_ext as sx
from segacil_ext.encoders import base, precision, running
from segacil_ext.ops import cpu
from segacil_ext.ops.transformer import library, reference
from tests import hub as published
from tests.support import encoded_alone, threads

IMAGES = torch.rand(3, 3, 126, 182, generator=torch.Generator().manual_seed(0))


def with_bfloat16(monkeypatch, present):
    for module in (base, precision):
        monkeypatch.setattr(module, "has_bfloat16", lambda _: present)


@pytest.mark.parametrize("name", ["int8", "bfloat16"])
def test_the_features_are_near_to_those_of_float32(hub, monkeypatch, name):
    with_bfloat16(monkeypatch, True)
    encoder, exact = (sx.load_encoder("dinov2_small", own) for own in (name, "float32"))
    features, truth = encoder(IMAGES), exact(IMAGES)
    assert (exact.precision, features.dtype) == ("float32", torch.float32)
    assert cosine_similarity(features, truth).min() > 0.999
    assert not torch.equal(features, truth)


def test_int8_features_are_the_same_bits_however_they_are_computed(hub, monkeypatch):
    encoder = sx.load_encoder("dinov2_small", "int8")
    expected = encoder(IMAGES)
    with threads(3), torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(torch.cat([encoder(image[None]) for image in IMAGES]), expected)
    for name in cpu.INSTRUCTION_SETS:
        monkeypatch.setenv("SEGACIL_CPU", name)
        assert torch.equal(sx.load_encoder("dinov2_small", "int8")(IMAGES), expected), name
    monkeypatch.setattr(library, "cpu", reference)  # as on a GPU
    assert torch.equal(sx.load_encoder("dinov2_small", "int8")(IMAGES), expected)


def test_int8_follows_a_change_of_the_weights(hub):
    encoder = sx.load_encoder("dinov2_small", "int8")
    before = encoder(IMAGES)
    encoder.network.encoder.layer[0].mlp.fc2.weight.mul_(5)
    assert not torch.equal(encoder(IMAGES), before)


@pytest.mark.parametrize(
    ("kernels", "bfloat16", "dinov2", "other"),
    [
        ("avx2", False, "int8", "float32"),
        ("avx512vnni", True, "int8", "bfloat16"),
        ("portable", False, "float32", "float32"),
    ],
)
def test_auto_is_the_fastest_that_the_machine_has(
    hub, monkeypatch, kernels, bfloat16, dinov2, other
):
    with_bfloat16(monkeypatch, bfloat16)
    monkeypatch.setattr(precision, "instruction_set", lambda: kernels)
    name = published.publish_transformers(hub, published.transformers_network("vit"))
    assert sx.load_encoder("dinov2_small").precision == dinov2
    assert sx.load_encoder(name, "auto").precision == other


def test_auto_keeps_float32_for_a_network_that_bfloat16_spoils(hub, monkeypatch):
    with_bfloat16(monkeypatch, True)
    network = published.transformers_network("vit")
    network.embeddings.patch_embeddings.projection.bias.data += 1000  # leaves the image no bits
    name = published.publish_transformers(hub, network)
    assert sx.load_encoder(name, "auto").precision == "float32"


def test_a_model_keeps_its_precision_and_predicts_without_the_hardware(hub, tmp_path, monkeypatch):
    with_bfloat16(monkeypatch, True)
    model = sx.Segmenter(
        sx.load_encoder("dinov2_small", "bfloat16"), sx.AnalyticHead(32, 16), ["a", "b"]
    )
    sx.fit_step(model, IMAGES, (IMAGES[:, 0] > 0.5).long())
    model.save(tmp_path / "model")
    expected = model(IMAGES)
    with_bfloat16(monkeypatch, False)
    loaded = sx.Segmenter.load(tmp_path / "model")
    assert loaded.encoder.precision == "bfloat16"
    torch.testing.assert_close(loaded(IMAGES), expected, atol=0.05, rtol=0)


def test_a_gpus_batches_have_one_size_for_each_shape(hub, monkeypatch):
    with_bfloat16(monkeypatch, True)
    monkeypatch.setattr(running, "on_gpu", lambda _: True)
    encoder, shapes = sx.load_encoder("dinov2_small", "bfloat16"), []
    images = [torch.rand(3, 28, 42 if index % 10 else 14) for index in range(20)]
    alone = [encoded_alone(encoder, image) for image in images]
    encoder.register_forward_pre_hook(lambda _, given: shapes.append(given[0].shape))
    assert all(map(torch.equal, running.encode(encoder, images), alone))
    assert shapes == [(16, 3, 28, 14), (16, 3, 28, 42), (16, 3, 28, 42)]
