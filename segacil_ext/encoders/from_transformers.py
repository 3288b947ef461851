"""transformers' vision backbones, and the vision tower of a model such as CLIP."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from segacil_ext.encoders.foreign import ForeignEncoder
from segacil_ext.encoders.hub import Snapshot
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
            "transformers",
            name,
            {"config": _without_code(config)},
            **snapshot.origin,
            **_normalisation(snapshot.read("preprocessor_config.json")),
        )
        side = config.get("vision_config", config).get("image_size") or 224
        return cls(spec, snapshot).measured(side if isinstance(side, int) else side[0])

    def output(self, images: Tensor) -> Tensor:
        output: Tensor = self.network(pixel_values=images, **self._options).last_hidden_state
        return output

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


def _normalisation(processor: dict[str, Any]) -> dict[str, Any]:
    """For images in [0, 1], whatever the processor scales its bytes by."""
    white = 255 * (
        processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", 1) else 1
    )
    mean, std = processor.get("image_mean"), processor.get("image_std")
    if not processor.get("do_normalize", True):
        mean, std = 0, 1
    if mean is None or std is None:
        raise ValueError("the model's preprocessor_config.json gives no image_mean and image_std")
    return {
        name: tuple(part / white for part in (values if isinstance(values, list) else [values] * 3))
        for name, values in (("mean", mean), ("std", std))
    }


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
