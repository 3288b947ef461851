"""Encoders that users bring as modules."""

import torch
from torch import Tensor, nn

from segacil_ext.encoders.spec import EncoderSpec


class BeforeLastLayer(nn.Module):
    """torchvision's DeepLabv3 or FCN, up to the channels that its classes are read from."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.normalises = network, first_bands(network) == 3
        for name in ("mean", "std"):  # ImageNet's, as all torchvision's weights have
            values = torch.tensor(getattr(EncoderSpec, name))[:, None, None]
            self.register_buffer(name, values.to(next(network.parameters())), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if self.normalises:
            images = (images - self.get_buffer("mean")) / self.get_buffer("std")
        features: Tensor = self.network.get_submodule("backbone")(images)["out"]
        for layer in list(self.network.get_submodule("classifier").children())[:-1]:
            features = layer(features)
        return features


def as_encoder(module: nn.Module) -> nn.Module:
    """By its class's name, since torchvision takes a second to import."""
    is_wrapped = isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel)
    inner = module.get_submodule("module") if is_wrapped else module
    kinds = {f"{kind.__module__}.{kind.__name__}" for kind in type(inner).__mro__}
    known = {f"torchvision.models.segmentation.{own}" for own in ("deeplabv3.DeepLabV3", "fcn.FCN")}
    if kinds & known and type(inner).forward.__module__.startswith("torchvision."):
        return BeforeLastLayer(inner)
    return module


def first_bands(module: nn.Module) -> int:
    """Those of its first convolution, or else 3."""
    return next((own.in_channels for own in module.modules() if isinstance(own, nn.Conv2d)), 0) or 3
