"""Makes one model file from others. An existing model is replaced only if it is one of those."""

from collections.abc import Sequence
from pathlib import Path

from segacil_ext.encoders.base import Encoder
from segacil_ext.errors import about
from segacil_ext.files.atomic import real_path
from segacil_ext.labels.classes import check_limit
from segacil_ext.learning.history import StepRecord
from segacil_ext.progress import Progress
from segacil_ext.scoring.stages import require_propagation
from segacil_ext.segmenter import Segmenter, combining, exporting
from segacil_ext.workflows import model_file


def adjust(
    path: Path,
    balance: float | None,
    gamma: float | None,
    propagate: bool | None,
    progress: Progress,
    *,
    self_contained: bool | None = None,
) -> None:
    with model_file.editing(path, progress) as model:
        if self_contained is not None and isinstance(model.encoder, Encoder):
            model.encoder.self_contained = self_contained
        if propagate is not None:
            model.propagate = propagate
            require_propagation(model.encoder, model.checked_settings())
        model.head.adjust(balance=balance, gamma=gamma)


def merge(
    paths: Sequence[Path], base: Path | None, images: Sequence[Path], out: Path, progress: Progress
) -> Segmenter:
    if len(set(map(real_path, paths))) < max(2, len(paths)):
        raise ValueError("merge takes two or more different model files")
    with model_file.holding(out, progress):
        _protect(out, [*paths, *filter(None, [base])])
        models = {str(path): Segmenter.load(path) for path in paths}
        merged = combining.merge(models, Segmenter.load(base) if base else None, images)
        check_limit(merged.class_names)
        model_file.save_solved(merged, out, progress)
    return merged


def subtract(path: Path, step: Path, out: Path, progress: Progress) -> StepRecord:
    with model_file.holding(out, progress):
        _protect(out, [path])
        model = Segmenter.load(path)
        removed = combining.subtract(model, step)
        model_file.save_solved(model, out, progress)
    return removed


def export(
    path: Path,
    out: Path,
    balance: float | None,
    images: Sequence[Path],
    progress: Progress,
    *,
    self_contained: bool,
) -> None:
    """An ONNX graph always holds the encoder's weights."""
    exporting.is_onnx(out)  # a wrong name is told before the model is loaded
    model = model_file.open_to_predict(path, "cpu", balance)
    if real_path(out) == real_path(path):
        raise about(FileExistsError(f"{out} is the model itself, and would be lost"), "out")
    with model_file.holding(out, progress), progress.busy("Exporting"):
        report = model.export(out, self_contained=self_contained, images=images or None)
    if report:
        progress.note(report)


def _protect(out: Path, inputs: Sequence[Path]) -> None:
    if real_path(out) not in map(real_path, inputs):
        model_file.refuse_to_overwrite(out, "out")
