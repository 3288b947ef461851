"""DINOv2's patch tokens. The network is written out here, since importing transformers takes
longer than predicting a folder. Its parameters have the names that transformers gives them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate, scaled_dot_product_attention

from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.dinov2_int8 import Int8Network
from segacil_ext.encoders.hub import Snapshot
from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.encoders.spec import EncoderSpec

# It was trained on 224² to 518² pixels, and attention's cost grows with their square.
PREPROCESSING = Preprocessing(max_pixels=700**2, min_pixels=224**2, multiple=14)

# DINOv2-B and larger are chosen for accuracy, and gain from seeing a photograph a third larger.
_LARGE_FEATURES, _LARGE_MIN_PIXELS = 768, 560**2

_SIZES = ("hidden_size", "num_hidden_layers", "num_attention_heads", "mlp_ratio", "image_size")
_ARCHITECTURE = (*_SIZES, "patch_size", "layer_norm_eps")
_ASSUMED = {"hidden_act": "gelu", "qkv_bias": True, "use_swiglu_ffn": False, "num_channels": 3}

# The published files have the first names, and so had the models of earlier transformers.
_RENAMED = {
    "attention.attention.query": "attention.q_proj",
    "attention.attention.key": "attention.k_proj",
    "attention.attention.value": "attention.v_proj",
    "attention.output.dense": "attention.o_proj",
}


def is_plain_dinov2(config: Mapping[str, Any]) -> bool:
    """Whether this is the network below. Any other is left to transformers."""
    return (
        config.get("architectures") == ["Dinov2Model"]
        and config.get("use_mask_token", True)
        and all(isinstance(config.get(name), int | float) for name in _ARCHITECTURE)
        and all(config.get(name, value) == value for name, value in _ASSUMED.items())
    )


class DinoV2(Encoder):
    has_int8 = sound_in_bfloat16 = groups_objects = True

    def __init__(self, spec: EncoderSpec, snapshot: Snapshot | None = None) -> None:
        super().__init__(spec)
        self.network = _Network(**spec.architecture)
        self._int8: tuple[object, Int8Network] | None = None
        if snapshot:
            state = {k: t for path in snapshot.weights for k, t in load_file(path).items()}
            try:
                self.load_state_dict({f"network.{key}": tensor for key, tensor in state.items()})
            except RuntimeError as error:
                raise ValueError(f"{snapshot.weights[0]} is no such DINOv2: {error}") from error

    @classmethod
    def from_snapshot(cls, name: str, snapshot: Snapshot) -> "DinoV2":
        config = snapshot.read()
        architecture = {key: config[key] for key in _ARCHITECTURE}
        sizes = replace(PREPROCESSING, multiple=config["patch_size"])
        if config["hidden_size"] >= _LARGE_FEATURES:
            sizes = replace(sizes, min_pixels=_LARGE_MIN_PIXELS)
        described = "dinov2", name, architecture, config["hidden_size"]
        return cls(EncoderSpec(*described, **snapshot.origin, preprocessing=sizes), snapshot)

    def features(self, images: Tensor) -> Tensor:
        network = self._packed() if self.precision == "int8" else self.network
        grid = [side // self.spec.architecture["patch_size"] for side in images.shape[2:]]
        features: Tensor = network(images)[:, 1:].mT.unflatten(2, grid)  # 0 is the whole image's
        return features

    def _packed(self) -> Int8Network:
        """Made on first use, and again when the weights have changed or moved."""
        writes = [(p.data_ptr(), p.is_inference() or p._version) for p in self.parameters()]
        held, key = self._int8, (self.stamp, writes)
        if held is None or held[0] != key:
            held = self._int8 = key, Int8Network(self.network)
        return held[1]

    def _load_from_state_dict(self, *arguments: Any, **keywords: Any) -> None:
        state, prefix = arguments[:2]
        self._int8 = None
        for old, new in _RENAMED.items():
            for key in [key for key in state if key.startswith(prefix) and old in key]:
                state[key.replace(old, new)] = state.pop(key)
        super()._load_from_state_dict(*arguments, **keywords)


class _Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """The weights are about to be loaded."""


def _holding(**members: nn.Module | nn.Parameter) -> Any:
    holder = nn.Module()
    for name, member in members.items():
        setattr(holder, name, member)
    return holder


def _parameter(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape))


class _Block(nn.Module):
    def __init__(self, size: int, heads: int, hidden: int, epsilon: float) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(size, epsilon), nn.LayerNorm(size, epsilon)
        self.attention = _holding(**{f"{part}_proj": _Linear(size, size) for part in "qkvo"})
        self.mlp = _holding(fc1=_Linear(size, hidden), fc2=_Linear(hidden, size))
        self.layer_scale1 = _holding(lambda1=_parameter(size))
        self.layer_scale2 = _holding(lambda1=_parameter(size))

    def forward(self, x: Tensor) -> Tensor:
        attention, normal = self.attention, self.norm1(x)
        q, k, v = (
            part(normal).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        mixed = scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = x + attention.o_proj(mixed) * self.layer_scale1.lambda1
        change = self.mlp.fc2(gelu(self.mlp.fc1(self.norm2(x))))
        return torch.add(x, change * self.layer_scale2.lambda1)


class _Network(nn.Module):
    def __init__(
        self,
        hidden_size: int,
        num_hidden_layers: int,
        num_attention_heads: int,
        mlp_ratio: float,
        image_size: int,
        patch_size: int,
        layer_norm_eps: float,
    ) -> None:
        super().__init__()
        size, self.side = hidden_size, image_size // patch_size
        self.embeddings = _holding(
            cls_token=_parameter(1, 1, size),
            mask_token=_parameter(1, size),  # of pretraining only
            position_embeddings=_parameter(1, 1 + self.side**2, size),
            patch_embeddings=_holding(projection=nn.Conv2d(3, size, patch_size, patch_size)),
        )
        block = size, num_attention_heads, int(size * mlp_ratio), layer_norm_eps
        self.encoder = _holding(
            layer=nn.ModuleList(_Block(*block) for _ in range(num_hidden_layers))
        )
        self.layernorm = nn.LayerNorm(size, layer_norm_eps)

    def forward(self, images: Tensor) -> Tensor:
        """(B, 1 + h w, d) tokens."""
        embeddings = self.embeddings
        patches = embeddings.patch_embeddings.projection(images)
        positions = embeddings.position_embeddings
        first, learned = positions[:, :1], positions[:, 1:]
        square = learned.unflatten(1, (self.side, self.side)).permute(0, 3, 1, 2)
        places = interpolate(square.float(), patches.shape[2:], mode="bicubic").to(square.dtype)
        whole = (embeddings.cls_token + first).expand(len(images), -1, -1)
        x = torch.cat([whole, (patches + places).flatten(2).mT], 1)
        for block in self.encoder.layer:
            x = block(x)
        tokens: Tensor = self.layernorm(x)
        return tokens
