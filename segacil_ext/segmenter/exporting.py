"""The parts of `Segmenter.export`."""

from collections.abc import Iterable
from copy import copy, deepcopy
from pathlib import Path
from typing import TypeVar

from segacil_ext.errors import about
from segacil_ext.extras import require
from segacil_ext.head.analytic import without_sums
from segacil_ext.labels.classes import check_limit
from segacil_ext.labels.table import ClassTable
from segacil_ext.learning.examples import sources, unmarked
from segacil_ext.raster.given import AnyImage
from segacil_ext.scoring.scorer import Scorer
from segacil_ext.segmenter.parts import Parts

Model = TypeVar("Model", bound=Parts)
Images = AnyImage | Iterable[AnyImage] | None


def is_onnx(path: Path) -> bool:
    """It refuses a name that cannot be written."""
    if (suffix := path.suffix.lower()) not in (".onnx", ".safetensors"):
        raise about(ValueError(f"{path.name!r} must end in .onnx or .safetensors"), "out")
    for package in ("onnx", "onnxruntime", "onnxscript") if suffix == ".onnx" else ():
        require(package, "onnx", "exporting to ONNX")
    return suffix == ".onnx"


def for_predicting(model: Model) -> Model:
    """A copy on the CPU, with no sums and no ledger."""
    model.checked_settings()
    check_limit(model.class_names)
    model.lore()  # which needs the sums
    bare = copy(model)
    vars(bare)["_modules"] = {}
    bare.encoder, bare.head = deepcopy(model.encoder), deepcopy(without_sums(model.head))
    bare.history, bare.cache = model.history.copy(), None
    bare.history.anonymise()
    return bare.cpu()


def write_onnx(scorer: Scorer, classes: ClassTable, path: Path, images: Images) -> str:
    from segacil_ext.export import export_onnx

    if images is None:
        return export_onnx(scorer, classes, path, None)
    examples = unmarked(sources(images), scorer.recipe.intake)
    return export_onnx(scorer, classes, path, (one.raster for one in examples))
