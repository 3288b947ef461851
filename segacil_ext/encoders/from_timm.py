"""timm's convolutional networks and transformers, up to their pooling."""

from contextlib import suppress
from typing import Any

from torch import Tensor

from segacil_ext.encoders.foreign import ForeignEncoder
from segacil_ext.encoders.hub import Snapshot
from segacil_ext.encoders.spec import EncoderSpec
from segacil_ext.extras import require

# How vision transformers, and how Swin, are asked to take any size. The rest know neither.
_ANY_SIZE = {"dynamic_img_size": True}, {"strict_img_size": False}
_KEPT = "input_size", "fixed_input_size", "first_conv", "classifier", "num_classes"


def repository_of(name: str) -> str:
    """A name with no tag, such as resnet50, stands for timm's default weights."""
    if "/" in name or "." in name:
        return name if "/" in name else f"timm/{name}"
    _require_timm()
    import timm

    weights = timm.get_pretrained_cfg(name)
    if weights is None or not weights.hf_hub_id:
        raise ValueError(f"timm has no pretrained {name!r}; timm.list_pretrained() has the names")
    return weights.hf_hub_id


class TimmEncoder(ForeignEncoder):
    def __init__(self, spec: EncoderSpec, snapshot: Snapshot | None = None) -> None:
        super().__init__(spec)
        _require_timm()
        import timm

        known = spec.architecture
        if not timm.is_model(known["model"]):
            raise ValueError(f"timm {timm.__version__} has no {known['model']!r}; upgrade it")
        weights = {"file": str(snapshot.weights[0])} if snapshot else {}
        arguments = known["arguments"] | {
            "num_classes": 0,
            "pretrained": bool(snapshot),
            "pretrained_cfg": {key: value for key, value in known["input"].items() if key in _KEPT},
            "pretrained_cfg_overlay": weights,
        }
        try:
            self.network = _build(timm.models.model_entrypoint(known["model"]), arguments)
        except RuntimeError as error:
            raise ValueError(
                f"the weights of {spec.name} do not fit its network: {error}"
            ) from error

    @classmethod
    def from_snapshot(cls, name: str, snapshot: Snapshot) -> "TimmEncoder":
        config = snapshot.read()
        if "architecture" not in config:
            raise ValueError(
                f"{snapshot.repository} is no timm model; try hf:{snapshot.repository}"
            )
        trained = config.get("pretrained_cfg", config)
        architecture = {
            "model": config["architecture"],
            "arguments": config.get("model_args", {}),
            "input": {key: trained[key] for key in _KEPT if key in trained},
        }
        colours: dict[str, Any] = {key: tuple(trained[key]) for key in ("mean", "std")}
        spec = EncoderSpec("timm", name, architecture, **snapshot.origin, **colours)
        return cls(spec, snapshot).measured(trained["input_size"][-1])

    def output(self, images: Tensor) -> Tensor:
        output: Tensor = self.network.forward_features(images)
        return output

    def _prefix(self, side: int, stride: int, others: int) -> int:
        if getattr(self.network, "num_prefix_tokens", None) == others:
            return others
        return super()._prefix(side, stride, others)


def _build(entry: Any, arguments: dict[str, Any]) -> Any:
    for any_size in _ANY_SIZE:
        with suppress(TypeError):
            return entry(**arguments | any_size)
    return entry(**arguments)


def _require_timm() -> None:
    require("timm", "timm", "an encoder from timm")
