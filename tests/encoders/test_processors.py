"""An encoder from transformers sees an image as that library's own code gives it."""

import json

import numpy as np
import pytest
import torch
import transformers as library
from PIL import Image

import segacil_ext as sx
from segacil_ext.encoders import processors
from tests.hub import MEAN, STD, publish_transformers, snapshot, transformers_network


def published(hub, kind, processor):
    name = publish_transformers(hub, network := transformers_network(kind))
    (folder := snapshot(hub, name[3:])).joinpath("preprocessor_config.json").unlink()
    processor.save_pretrained(folder)
    return name, network, folder


@pytest.mark.parametrize(
    "make",
    [
        lambda: library.EfficientNetImageProcessor(
            include_top=True, image_mean=MEAN, image_std=STD
        ),
        lambda: library.EfficientNetImageProcessor(rescale_offset=True, rescale_factor=1 / 127.5),
        library.MobileViTImageProcessor,
        lambda: library.ViTImageProcessor(do_rescale=False, do_normalize=False),
    ],
    ids=["normalised twice", "offset", "blue first", "bytes"],
)
def test_the_colours_are_the_processors_after_saving_too(hub, tmp_path, make):
    name, network, _ = published(hub, "resnet", processor := make())
    pixels = np.random.RandomState(0).randint(256, size=(64, 64, 3), dtype=np.uint8)
    given = processor(
        Image.fromarray(pixels), do_resize=False, do_center_crop=False, return_tensors="pt"
    )
    wanted = network(given["pixel_values"].float()).last_hidden_state
    sx.Segmenter(sx.load_encoder(name, "float32"), sx.AnalyticHead(32, 8)).save(tmp_path / "model")
    found = sx.Segmenter.load(tmp_path / "model").encoder(
        torch.tensor(pixels).movedim(-1, 0)[None] / 255
    )
    assert (found - wanted).norm() < 1e-3 * wanted.norm()


def test_a_processor_may_be_saved_as_a_part_of_a_whole_one(hub):
    name, _, folder = published(
        hub, "clip", library.CLIPImageProcessor(image_mean=MEAN, image_std=STD)
    )
    own = json.loads((path := folder / "preprocessor_config.json").read_text())
    path.unlink()
    with pytest.raises(ValueError, match=r"has no processor_config\.json"):
        sx.load_encoder(name)
    whole = {"image_processor": own, "processor_class": "CLIPProcessor"}
    (folder / "processor_config.json").write_text(json.dumps(whole))
    spec = sx.load_encoder(name).spec
    assert (list(spec.mean), list(spec.std)) == (MEAN, STD)


def test_a_processor_that_does_more_is_refused(hub, monkeypatch):
    name, _, _ = published(hub, "resnet", plain := library.ViTImageProcessor())

    def curved(**given):
        return {"pixel_values": plain(**given)["pixel_values"] ** 3}

    monkeypatch.setattr(processors, "_load", lambda _: curved)
    with pytest.raises(ValueError, match="cannot be an encoder: its processor does more"):
        sx.load_encoder(name)


def test_tokens_that_come_after_the_patches_are_left_out(hub):
    name, network, _ = published(hub, "yolos", library.YolosImageProcessor())
    encoder, image = sx.load_encoder(name, "float32"), torch.rand(1, 3, 48, 64)
    wanted = network(encoder.normalise(image)).last_hidden_state[:, 1:-100]
    assert torch.allclose(encoder(image).flatten(2).mT, wanted, atol=1e-5)
