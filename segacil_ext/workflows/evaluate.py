"""Scores a model file on a folder. The file is only read."""

from pathlib import Path
from typing import Any

from segacil_ext.labels.folder import Folder
from segacil_ext.segmenter import Segmenter
from segacil_ext.workflows.devices import choose_device
from segacil_ext.workflows.model_file import adjusted


def evaluate(
    path: Path,
    folder: Folder,
    device_name: str | None,
    balance: float | None,
    scale: float | None,
    range: tuple[float, float] | None,
    *,
    hold_out: bool,
) -> dict[str, Any]:
    """Only holding out needs the sums."""
    device, model = choose_device(device_name), Segmenter.open(path, to_predict=not hold_out)
    learned_with = model.recipe
    model = adjusted(model, balance, scale, range).to(device)
    return model.evaluate(folder, hold_out=hold_out, learned_with=learned_with)
