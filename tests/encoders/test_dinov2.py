import shutil

import pytest
import torch
from transformers import Dinov2Model

import segacil_ext as sx
from segacil_ext.encoders.sources import NAMED
from tests.hub import publish_dinov2
from tests.support import encoded_alone

IMAGES, MASKS = torch.rand(1, 3, 40, 60), torch.randint(2, (1, 40, 60))


def taught(encoder):
    model = sx.Segmenter(encoder, sx.AnalyticHead(encoder.out_features, 16), ["background", "a"])
    sx.fit_step(model, IMAGES, MASKS)
    return model


def test_the_features_are_the_last_layers_patch_tokens_in_their_places(hub):
    image = torch.rand(3, 28, 42)
    network = Dinov2Model.from_pretrained("facebook/dinov2-base")
    encoder = sx.load_encoder("dinov2_base", "float32")
    tokens = network(encoder.normalise(image[None])).last_hidden_state[0].detach()
    features = encoded_alone(encoder, image)[0]
    assert features.shape == (32, 2, 3)
    torch.testing.assert_close(features[:, 1, 2], tokens[6])
    torch.testing.assert_close(features[:, 0, 1], tokens[2])


def test_a_file_names_the_published_weights_and_keeps_to_their_revision(hub, tmp_path):
    model, path = taught(sx.load_encoder("dinov2_small")), tmp_path / "model"
    model.save(path)
    assert path.stat().st_size < 8000
    publish_dinov2(hub, "small", seed=5, revision="2" * 40)
    assert torch.equal(sx.Segmenter.load(path)(IMAGES), model(IMAGES))
    shutil.rmtree(hub / "models--facebook--dinov2-small/snapshots" / NAMED["dinov2_small"].revision)
    with pytest.raises(ValueError, match="the encoder has changed"):
        sx.Segmenter.load(path)


def test_weights_that_were_tuned_first_go_into_the_file(hub, tmp_path):
    encoder = sx.load_encoder("dinov2_small")
    encoder.network.layernorm.bias += 1
    model = taught(encoder)
    model.save(tmp_path / "model")
    assert torch.equal(sx.Segmenter.load(tmp_path / "model")(IMAGES), model(IMAGES))


def test_an_encoder_that_cannot_be_had_says_why(hub):
    shutil.rmtree(hub)
    with pytest.raises(OSError, match="cannot download facebook/dinov2-small"):
        sx.load_encoder("dinov2_small")
    with pytest.raises(ValueError, match="needs base training"):
        sx.load_encoder("deeplabv3_resnet50")
