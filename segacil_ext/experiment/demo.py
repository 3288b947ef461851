"""The whole pipeline on drawn shapes, and the comparison that Theorem 1 promises."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from segacil_ext.experiment.demo_data import draw_demo
from segacil_ext.experiment.folder import RunFolder
from segacil_ext.experiment.results import Json
from segacil_ext.experiment.run import Run
from segacil_ext.head.analytic import exact
from segacil_ext.progress import Progress
from segacil_ext.segmenter import Segmenter
from segacil_ext.settings import Resources, run_settings
from segacil_ext.team import Team

_SETTINGS = run_settings(
    task="3-1",
    setting="sequential",
    encoder="deeplabv3_resnet18",
    backbone_weights="none",
    output_stride=8,
    epochs=8,
    crop_size=64,
    learning_rate=0.03,
    width=2048,
)


@dataclass(frozen=True)
class Comparison:
    in_steps: Json
    joint: Json
    equal_sums: bool
    weight_difference: float  # the largest


def run_demo(out: Path, progress: Progress) -> Comparison:
    progress.note(f"Drew shapes in {(data := draw_demo(out))}")
    resources = Resources(cache_dir=out / "cache")
    folders = RunFolder(out / "steps"), RunFolder(out / "joint")

    progress.note("Learning three shapes, then two more, one at a time")
    in_steps = Run(data, folders[0].root, _SETTINGS, resources, progress, Team()).execute()
    progress.note("Learning all five at once, with the same encoder")
    settings = replace(_SETTINGS, task="joint", encoder=str(folders[0].encoder))
    joint = Run(data, folders[1].root, settings, resources, progress, Team()).execute()

    a, b = (exact(Segmenter.load(folder.model).head) for folder in folders)
    equal = torch.equal(a.gram, b.gram) and torch.equal(a.cross, b.cross)
    return Comparison(in_steps, joint, equal, float((a.solve() - b.solve()).abs().max()))
