"""`Segmenter.export`."""

from collections.abc import Iterable
from copy import copy, deepcopy
from pathlib import Path
from typing import TYPE_CHECKING

from segacil_ext.errors import about
from segacil_ext.extras import require
from segacil_ext.head.analytic import without_sums
from segacil_ext.labels.classes import check_limit
from segacil_ext.learning.examples import sources, unmarked
from segacil_ext.outputs.folder import output_file
from segacil_ext.raster.given import AnyImage

if TYPE_CHECKING:
    from segacil_ext.segmenter.model import Segmenter


def check_name(path: Path) -> None:
    if (suffix := path.suffix.lower()) not in (".onnx", ".safetensors"):
        raise about(ValueError(f"{path.name!r} must end in .onnx or .safetensors"), "out")
    for package in ("onnx", "onnxruntime", "onnxscript") if suffix == ".onnx" else ():
        require(package, "onnx", "exporting to ONNX")


def export(
    model: "Segmenter",
    path: Path,
    self_contained: bool,
    images: AnyImage | Iterable[AnyImage] | None,
) -> str:
    check_name(path)
    check_limit(model.checked_classes())
    bare = _for_predicting(model)
    with output_file(path, "out") as staged:
        if path.suffix.lower() != ".onnx":
            bare.save(staged, self_contained=self_contained)
            return ""
        from segacil_ext.export import export_onnx

        rasters = None
        if images is not None:
            rasters = (one.raster for one in unmarked(sources(images), model.intake))
        return export_onnx(bare.scorer(), model.checked_classes(), staged, rasters)


def _for_predicting(model: "Segmenter") -> "Segmenter":
    """A copy on the CPU, with no sums and no ledger."""
    model.checked_settings()
    model.lore()  # which needs the sums
    bare = copy(model)
    vars(bare)["_modules"] = {}
    bare.encoder, bare.head = deepcopy(model.encoder), deepcopy(without_sums(model.head))
    bare.history, bare.cache = model.history.copy(), None
    bare.history.anonymise()
    return bare.cpu()
