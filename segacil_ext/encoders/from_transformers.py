"""transformers' vision backbones, and the vision tower of a model such as CLIP."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from segacil_ext.encoders.foreign import ForeignEncoder
from segacil_ext.encoders.hub import Snapshot
from segacil_ext.encoders.processors import colours_of
from segacil_ext.encoders.spec import EncoderSpec
from segacil_ext.extras import require

# A configuration can name code to fetch: a model's own, or a kernel for attention.
_CODE = "auto_map", "custom_pipelines", "quantization_config", "implementation"


class TransformersEncoder(ForeignEncoder):
    def __init__(self, spec: EncoderSpec, snapshot: Snapshot | None = None) -> None:
        super().__init__(spec)
        with _quietly():
            network = self._load(snapshot)
        self.network = getattr(network, "vision_model", network)
        accepted = inspect.signature(self.network.forward).parameters
        if "pixel_values" not in accepted:
            raise self._refusal("it does not take images")
        self._options = dict.fromkeys({"interpolate_pos_encoding"} & accepted.keys(), True)

    @classmethod
    def from_snapshot(cls, name: str, snapshot: Snapshot) -> "TransformersEncoder":
        config = snapshot.read()
        spec = EncoderSpec(
            "transformers", name, {"config": _without_code(config)}, **snapshot.origin
        )
        encoder, sizes = cls(spec, snapshot), config.get("vision_config", config)
        side, patch = sizes.get("image_size") or 224, sizes.get("patch_size")
        side = side if isinstance(side, int) else side[0]
        encoder.measured(side, patch if isinstance(patch, int) else None)
        try:
            with _quietly():
                order, mean, std = colours_of(snapshot)
        except ValueError as error:
            raise encoder._refusal(str(error)) from error
        known = encoder.spec.architecture | ({"order": order} if order != sorted(order) else {})
        encoder.adopt(replace(encoder.spec, architecture=known, mean=mean, std=std))
        return encoder

    def output(self, images: Tensor) -> Tensor:
        if order := self.spec.architecture.get("order"):
            images = images[:, order]
        output: Tensor = self.network(pixel_values=images, **self._options).last_hidden_state
        return output

    def embedded(self, images: Tensor) -> Tensor:
        made = self.network(pixel_values=images, output_hidden_states=True, **self._options)
        first, last = (made.hidden_states or [made.last_hidden_state])[0], made.last_hidden_state
        tokens: Tensor = first if first.shape[:2] == last.shape[:2] else last
        return tokens

    def _load(self, snapshot: Snapshot | None) -> Any:
        require("transformers", "transformers", f"the encoder {self.name}")
        from transformers import CONFIG_MAPPING, AutoModel

        values = _without_code(self.spec.architecture["config"])
        if values.get("model_type") not in CONFIG_MAPPING:
            raise self._refusal("transformers has no such model, and remote code is never run")
        if values.get("is_encoder_decoder"):
            raise self._refusal("it is a whole model with a decoder, and not a backbone")
        config = CONFIG_MAPPING[values["model_type"]].from_dict(values)
        options: dict[str, Any] = {"dtype": torch.float32, "trust_remote_code": False}
        if snapshot is None:
            return AutoModel.from_config(config, **options)
        loaded: Any = AutoModel.from_pretrained(
            snapshot.folder,
            config=config,
            use_safetensors=True,
            output_loading_info=True,
            **options,
        )
        network, report = loaded
        # They would be left at random. A pooler comes after the features.
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise self._refusal(f"its weights lack {missing[0]}")
        return network


def _without_code(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_code(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not key.startswith("_") and not key.endswith(_CODE)
    }


@contextmanager
def _quietly() -> Iterator[None]:
    """It would list the classifier's weights, which are left out on purpose, and draw a bar."""
    from transformers.utils import logging

    level, shown = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if shown:
            logging.enable_progress_bar()
