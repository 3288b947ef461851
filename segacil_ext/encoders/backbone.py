"""Pretrained weights for a DeepLab's ResNet."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torchvision.models import get_model_weights

from segacil_ext.encoders import hub
from segacil_ext.encoders.deeplab import DeepLab
from segacil_ext.errors import about

_CHOICES = "the backbone's weights can be 'torchvision', 'hf:OWNER/MODEL', a file, or 'none'"


def load_backbone(encoder: DeepLab, source: str) -> None:
    if source == "none":
        return
    found = {
        key.removeprefix("module."): t for key, t in _read(source, encoder.backbone_name).items()
    }
    own = encoder.backbone.state_dict()
    needed = [key for key in own if not key.endswith("num_batches_tracked")]
    faults = [f"it lacks {key}" for key in needed if key not in found]
    faults += [
        f"{k} has another shape" for k in needed if k in found and found[k].shape != own[k].shape
    ]
    faults += [f"it also holds {key}" for key in found if key not in own and key[:3] != "fc."]
    if faults:
        raise ValueError(
            f"{source} is not a {encoder.backbone_name} in torchvision's layout: {faults[0]} "
            f"({len(faults)} such faults)"
        )
    encoder.backbone.load_state_dict({key: found.get(key, own[key]) for key in own})


def _read(source: str, architecture: str) -> Mapping[str, Tensor]:
    if source == "torchvision":
        # V1 is what published class-incremental results start from.
        weights = get_model_weights(architecture)["IMAGENET1K_V1"]
        try:
            state: Mapping[str, Tensor] = weights.get_state_dict(progress=False, check_hash=True)
        except (OSError, RuntimeError) as error:
            message = f"cannot download {weights.url} ({error}); {_CHOICES}"
            raise about(OSError(message), "backbone_weights") from error
        return state
    if source.startswith("hf:"):
        return _read_file(hub.download(source[3:], hub.WEIGHTS, None))
    if not (path := Path(source).expanduser()).is_file():
        raise about(FileNotFoundError(f"there is no file {source}; {_CHOICES}"), "backbone_weights")
    return _read_file(path)


def _read_file(path: Path) -> Mapping[str, Tensor]:
    state: Any
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, LookupError) as error:
        raise ValueError(f"{path} is damaged, or is not a file of plain weights") from error
    if isinstance(state, Mapping):
        state = state.get("state_dict", state)
    if not isinstance(state, Mapping) or not all(isinstance(t, Tensor) for t in state.values()):
        raise ValueError(f"{path} does not hold a state dict")
    return state
