"""Encoders in files: on their own, and inside a model."""

import copy
from dataclasses import asdict, replace

from torch import nn

from segacil_ext.encoders import deeplab, sources
from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.identity import is_published, mark_published
from segacil_ext.encoders.own import BeforeLastLayer, as_encoder
from segacil_ext.encoders.spec import EncoderSpec
from segacil_ext.files.container import Contents, Format, Tensors

_CUSTOM = "custom"


def to_contents(encoder: nn.Module) -> Contents:
    """Published weights are only named, unless the encoder is to be self-contained."""
    if not isinstance(encoder, Encoder):
        own = encoder.network if isinstance(encoder, BeforeLastLayer) else encoder
        return Contents(_weights(encoder), {"name": _CUSTOM, "type": type(own).__qualname__})
    published = is_published(encoder)
    tensors = _weights(encoder) if encoder.self_contained or not published else {}
    return Contents(tensors, {**asdict(encoder.spec), "published": published})


def from_contents(contents: Contents, template: nn.Module | None = None) -> nn.Module:
    """A file holds no code, so a user's own encoder is a copy of `template` with its weights."""
    settings, tensors = dict(contents.settings), contents.tensors
    if settings["name"] == _CUSTOM:
        if template is None:
            raise ValueError(
                f"its encoder is a {settings['type']}, of which a file holds only the "
                "weights; pass one as Segmenter.load(path, encoder=...)"
            )
        return _load_weights(as_encoder(copy.deepcopy(template).cpu()), tensors)
    if template is not None:
        raise ValueError(f"it has its own encoder, {settings['name']}; load it without one")
    published = settings.pop("published", False)
    encoder = sources.from_spec(
        EncoderSpec.from_json(settings), published=published and not tensors
    )
    if tensors:
        _load_weights(encoder, tensors)
        if published:
            encoder.self_contained = True
            mark_published(encoder)
    return encoder


def to_version_2(contents: Contents) -> Contents:
    """Version 1 held a DeepLab's arguments, or a DINOv2's revision and hash. Both were float32."""
    arguments = dict(contents.settings)
    if (name := arguments.pop("name")) == _CUSTOM:
        return contents
    if name in deeplab.BACKBONES:
        return replace(contents, settings=asdict(deeplab.describe(name, **arguments)))
    pin = replace(sources.NAMED[name], **arguments)
    spec = sources.from_snapshot(name, sources.same_weights(pin)).spec
    return replace(contents, settings=asdict(spec) | {"revision": pin.revision, "published": True})


FORMAT = Format("encoder", [to_version_2])


def _weights(encoder: nn.Module) -> Tensors:
    return {name: tensor.clone() for name, tensor in encoder.state_dict().items()}  # unties


def _load_weights(encoder: nn.Module, tensors: Tensors) -> nn.Module:
    own = encoder.state_dict()
    dtypes = {t.dtype for key, t in tensors.items() if key in own and t.dtype != own[key].dtype}
    if len(dtypes) == 1 and (dtype := dtypes.pop()).is_floating_point:
        encoder.to(dtype)  # it was saved after .half() or the like
    try:
        encoder.load_state_dict(tensors)
    except RuntimeError as error:
        raise ValueError(f"the encoder does not fit the saved weights: {error}") from error
    return encoder.eval()
