import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import resnet18
from torchvision.models.segmentation import deeplabv3_resnet50

from segacil_ext.encoders.backbone import load_backbone
from segacil_ext.encoders.deeplab import DeepLab, describe
from tests.support import encoded_alone


@pytest.fixture(scope="module")
def encoder():
    return DeepLab(describe("deeplabv3_resnet18", 16))


@pytest.fixture(scope="module")
def weights():
    return resnet18().state_dict()


def test_it_is_torchvisions_network_before_the_last_layer():
    theirs = deeplabv3_resnet50(weights_backbone=None).eval()
    theirs.classifier = torch.nn.Sequential(*list(theirs.classifier)[:-1])
    ours = DeepLab(describe("deeplabv3_resnet50", 8))
    ours.backbone.load_state_dict(theirs.backbone.state_dict())
    ours.decoder.load_state_dict(theirs.classifier.state_dict())
    image = torch.rand(3, 33, 129)
    with torch.no_grad():
        expected = theirs.classifier(theirs.backbone(ours.normalise(image[None]))["out"])
    assert (encoded_alone(ours, image) - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize(("stride", "grid"), [(8, (9, 13)), (16, (5, 7))])
def test_the_output_stride_sets_the_grid(stride, grid):
    features = encoded_alone(DeepLab(describe("deeplabv3_resnet18", stride)), torch.rand(3, 65, 97))
    assert features.shape == (1, 256, *grid)


def test_images_that_are_already_normalised_are_refused(encoder):
    with pytest.raises(ValueError, match=r"floats in \[0, 1\]"):
        encoded_alone(encoder, torch.randn(3, 32, 32))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.safetensors", save_file),
        ("a.pth", torch.save),
        (
            "a.ckpt",
            lambda s, path: torch.save({"state_dict": {f"module.{k}": s[k] for k in s}}, path),
        ),
    ],
)
def test_backbone_weights_load_from_a_file(weights, tmp_path, name, write):
    write(weights, tmp_path / name)
    encoder = DeepLab(describe("deeplabv3_resnet18", 16))
    load_backbone(encoder, str(tmp_path / name))
    assert all(torch.equal(t, weights[k]) for k, t in encoder.backbone.state_dict().items())


def test_backbone_weights_come_from_torchvision_or_the_hub(weights, tmp_path, monkeypatch):
    asked = []
    save_file(weights, tmp_path / "a.safetensors")
    monkeypatch.setattr(
        "torchvision.models._api.load_state_dict_from_url",
        lambda url, **_: asked.append(url.rsplit("/")[-1]) or weights,
    )
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download",
        lambda model, _, revision: asked.append(model) or tmp_path / "a.safetensors",
    )
    for source in ("torchvision", "hf:timm/resnet18.a1_in1k"):
        encoder = DeepLab(describe("deeplabv3_resnet18", 16))
        load_backbone(encoder, source)
        assert torch.equal(encoder.backbone.conv1.weight, weights["conv1.weight"])
    assert asked == ["resnet18-f37072fd.pth", "timm/resnet18.a1_in1k"]


def test_wrong_backbone_weights_are_refused(encoder, weights, tmp_path):
    path = tmp_path / "a.pth"
    for content, message in (
        ({k: t for k, t in weights.items() if "layer4" not in k}, "lacks layer4"),
        ({**weights, "layer1.2.conv1.weight": torch.ones(1)}, "also holds"),  # a deeper ResNet
        ({**weights, "conv1.weight": torch.ones(1)}, "another shape"),
        (torch.nn.Linear(1, 1), "plain weights"),
    ):
        torch.save(content, path)
        with pytest.raises(ValueError, match=message):
            load_backbone(encoder, str(path))
    with pytest.raises(FileNotFoundError, match="hf:OWNER/MODEL"):
        load_backbone(encoder, "timm/resnet18")
