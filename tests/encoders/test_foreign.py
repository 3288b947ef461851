"""timm's and transformers' networks as encoders."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import segacil_ext as sx
from tests import hub as published
from tests.support import encoded_alone

IMAGES, MASKS = torch.rand(1, 3, 72, 104), torch.randint(2, (1, 72, 104))


def normalised(image):
    mean, std = (torch.tensor(v)[:, None, None] for v in (published.MEAN, published.STD))
    return ((image - mean) / std)[None]


def check_comes_back(encoder, hub, path):
    model = sx.Segmenter(encoder, sx.AnalyticHead(encoder.out_features, 16), ["background", "a"])
    sx.fit_step(model, IMAGES, MASKS)
    model.save(path)
    assert path.stat().st_size < 25_000  # it only names the weights
    assert torch.equal(sx.Segmenter.load(path)(IMAGES), model(IMAGES))
    encoder.self_contained = True
    model.save(path)
    shutil.rmtree(hub)
    assert torch.equal(sx.Segmenter.load(path)(IMAGES), model(IMAGES))


def folder_of(hub, name):
    return published.snapshot(hub, name.removeprefix("hf:"))


@pytest.mark.parametrize(
    ("architecture", "arguments", "stride"),
    [
        ("test_resnet", {}, 32),
        ("vit_tiny_patch16_224", published.TIMM_VIT, 8),
        ("vit_tiny_patch16_224", {**published.TIMM_VIT, "reg_tokens": 4}, 8),
        (
            "vit_tiny_patch16_224",
            {**published.TIMM_VIT, "class_token": False, "global_pool": "avg"},
            8,
        ),
        (
            "swin_tiny_patch4_window7_224",
            {
                "img_size": 64,
                "embed_dim": 12,
                "depths": [1, 1],
                "num_heads": [1, 2],
                "window_size": 4,
            },
            8,
        ),
    ],
    ids=["convolutional", "class token", "registers", "no prefix", "channels last"],
)
def test_timms_features_are_its_own_last_ones(hub, tmp_path, architecture, arguments, stride):
    name, network = published.publish_timm(hub, architecture, **arguments)
    encoder, image = sx.load_encoder(name, "float32"), torch.rand(3, 64, 64)
    *_, expected = network.forward_intermediates(normalised(image), norm=True)[1]
    torch.testing.assert_close(encoded_alone(encoder, image), expected.detach())
    wide = encoded_alone(encoder, torch.rand(3, 96, 160))
    assert wide.shape == (1, encoder.out_features, 96 // stride, 160 // stride)
    check_comes_back(encoder, hub, tmp_path / "model")


@pytest.mark.parametrize(
    ("kind", "prefix"),
    [
        ("vit", 1),
        ("deit", 2),
        ("dinov2_with_registers", 5),
        ("clip", 1),
        ("swin", 0),
        ("resnet", None),
    ],
)
def test_transformers_features_are_its_own_last_ones(hub, tmp_path, kind, prefix):
    network = published.transformers_network(kind)
    encoder = sx.load_encoder(published.publish_transformers(hub, network), "float32")
    image = torch.rand(3, *[56 if kind == "swin" else 64] * 2)
    output = getattr(network, "vision_model", network)(normalised(image)).last_hidden_state.detach()
    expected = output.flatten(2) if prefix is None else output[:, prefix:].mT
    torch.testing.assert_close(encoded_alone(encoder, image).flatten(2), expected)
    assert encoded_alone(encoder, torch.rand(3, 112, 168)).shape == (1, 32, 14, 21)
    check_comes_back(encoder, hub, tmp_path / "model")


def test_a_network_of_one_size_gets_every_image_at_that_size(hub, tmp_path):
    name, _ = published.publish_timm(hub, "beit_base_patch16_224", **published.TIMM_VIT)
    encoder = sx.load_encoder(name)
    assert encoder.preprocessing.size(72, 104) == (64, 64)
    check_comes_back(encoder, hub, tmp_path / "model")


@pytest.mark.parametrize(
    ("kind", "message"), [("vit_mae", "drops patches at random"), ("bert", "does not take images")]
)
def test_what_gives_no_grid_is_refused(hub, kind, message):
    name = published.publish_transformers(hub, published.transformers_network(kind))
    with pytest.raises(ValueError, match=message):
        sx.load_encoder(name)


def test_a_repositorys_own_code_is_never_run(hub, tmp_path):
    name = published.publish_transformers(hub, published.transformers_network("vit"))
    folder = folder_of(hub, name)
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoModel": "own.Model", "AutoConfig": "own.Config"}
    (folder / "config.json").write_text(json.dumps(config))
    assert sx.load_encoder(name).out_features == 32
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "own"}))
    with pytest.raises(ValueError, match="remote code is never run"):
        sx.load_encoder(name)
    assert not (tmp_path / "ran").exists()


def test_weights_must_be_whole_and_in_safetensors(hub):
    name = published.publish_transformers(hub, published.transformers_network("vit"))
    path = folder_of(hub, name) / "model.safetensors"
    weights = load_file(path)
    save_file({key: t for key, t in weights.items() if "cls_token" not in key}, path)
    with pytest.raises(ValueError, match="its weights lack"):
        sx.load_encoder(name)
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(ValueError, match="incomplete or damaged; delete"):
        sx.load_encoder(name)
    path.unlink()
    torch.save(weights, path.with_name("pytorch_model.bin"))
    with pytest.raises(OSError, match="only weights in safetensors"):
        sx.load_encoder(name)


def test_weights_in_several_files(hub, tmp_path):
    network = published.transformers_network("vit")
    name = published.publish_transformers(hub, network)
    whole = encoded_alone(sx.load_encoder(name), IMAGES[0])
    (folder_of(hub, name) / "model.safetensors").unlink()
    network.save_pretrained(folder_of(hub, name), max_shard_size="30KB")
    assert torch.equal(encoded_alone(sx.load_encoder(name), IMAGES[0]), whole)


def test_a_download_that_breaks_off_says_so(hub, monkeypatch):
    shutil.rmtree(hub)

    class ReadError(Exception):
        pass

    def broken(*_, **__):
        raise ReadError("peer closed connection")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", broken)
    with pytest.raises(OSError, match=r"broke off .peer closed connection.*try again"):
        sx.load_encoder("dinov2_small")


@pytest.mark.parametrize(
    ("name", "precision", "message"),
    [
        ("timm:no_such_net", "float32", "timm has no pretrained"),
        ("timm:facebook/dinov2-small/x", "float32", "OWNER/MODEL"),
        ("hf:", "float32", "OWNER/MODEL"),
        ("timm:test_resnet.tiny", "int8", "only DINOv2 runs in int8"),
        ("dinov2_small", "int4", "must be one of"),
    ],
)
def test_a_wrong_name_or_precision_is_named(hub, name, precision, message):
    published.publish_timm(hub, "test_resnet")
    with pytest.raises(ValueError, match=message):
        sx.load_encoder(name, precision)
