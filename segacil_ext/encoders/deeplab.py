"""torchvision's DeepLabv3, up to the 256 channels before its classifier."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.hub import Snapshot
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.encoders.spec import EncoderSpec

# Each encoder's backbone, its channels, and its atrous rates at output stride 16. DeepLabv3's
# own rates span a crop of 513; the small model's are for its crop of 257.
BACKBONES = {
    "deeplabv3_resnet18": ("resnet18", 512, (2, 4, 6)),
    "deeplabv3_resnet50": ("resnet50", 2048, (6, 12, 18)),
    "deeplabv3_resnet101": ("resnet101", 2048, (6, 12, 18)),
}
FEATURES = 256


def describe(
    name: str,
    output_stride: int,
    atrous_rates: Sequence[int] | None = None,
    trained_on: Sequence[str] = (),
) -> EncoderSpec:
    rates = atrous_rates or (rate * 16 // output_stride for rate in BACKBONES[name][2])
    architecture = {
        "output_stride": output_stride,
        "atrous_rates": list(rates),
        "trained_on": list(trained_on),
    }
    sizes = Preprocessing(max_pixels=1024**2)
    return EncoderSpec("deeplab", name, architecture, FEATURES, preprocessing=sizes)


class DeepLab(Encoder):
    sound_in_bfloat16 = True

    def __init__(self, spec: EncoderSpec, snapshot: Snapshot | None = None) -> None:
        super().__init__(spec)
        from torchvision.models import get_model  # it takes as long to import as torch
        from torchvision.models.segmentation.deeplabv3 import DeepLabHead

        self.backbone_name, channels, _ = BACKBONES[spec.name]
        self.output_stride: int = spec.architecture["output_stride"]
        resnet = get_model(self.backbone_name, weights=None)
        stages = [resnet.layer3, resnet.layer4] if self.output_stride == 8 else [resnet.layer4]
        _trade_stride_for_dilation(stages)
        self.backbone = nn.Sequential(OrderedDict(list(resnet.named_children())[:-2]))
        head = DeepLabHead(channels, 1, spec.architecture["atrous_rates"])
        self.decoder = nn.Sequential(*list(head)[:-1])
        self.to(memory_format=torch.channels_last)

    def arguments(self) -> dict[str, Any]:
        return {"name": self.name, **self.spec.architecture}

    def features(self, images: Tensor) -> Tensor:
        images = images.contiguous(memory_format=torch.channels_last)
        features: Tensor = self.decoder(self.backbone(images))
        return features


def _trade_stride_for_dilation(stages: Sequence[nn.Module]) -> None:
    """torchvision's `replace_stride_with_dilation`, which it does not offer for ResNet-18."""
    dilation = 1
    for stage in stages:
        for conv in (module for module in stage.modules() if isinstance(module, nn.Conv2d)):
            strided, conv.stride = conv.stride != (1, 1), (1, 1)
            if conv.kernel_size == (3, 3):
                conv.dilation = conv.padding = (dilation, dilation)
                dilation *= 2 if strided else 1
