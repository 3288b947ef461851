"""Teach a segmentation model new classes in one pass, with no old images and no forgetting.

The names in `__all__`, here and in the modules `dyson`, `ops` and `sklearn`, are the public
interface; the modules behind them are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from segacil_ext.version import __version__ as __version__

if TYPE_CHECKING:
    from segacil_ext.fit import StepReport, fit_step
    from segacil_ext.head import AnalyticHead
    from segacil_ext.labels.folder import open_folder
    from segacil_ext.ops.devices import build_info
    from segacil_ext.segmenter import Draft, Segmenter, load_encoder

__all__ = [
    "AnalyticHead",
    "Draft",
    "Segmenter",
    "StepReport",
    "build_info",
    "fit_step",
    "load_encoder",
    "open_folder",
]

# Loaded on first use: the head must not need torchvision, nor `segacil --help` torch.
_HOMES = {
    "AnalyticHead": "head",
    "Draft": "segmenter",
    "Segmenter": "segmenter",
    "StepReport": "fit",
    "build_info": "ops.devices",
    "fit_step": "fit",
    "load_encoder": "segmenter",
    "open_folder": "labels.folder",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("dyson", "ops", "sklearn"):
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
