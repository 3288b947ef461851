"""Which runs make up docs/results.md. A row's flags are those of `segacil run`."""

from dataclasses import dataclass, field
from typing import Any

TRAINED = "the encoder of the first DeepLab row"
BASE_TRAINING = {
    "encoder": "deeplabv3_resnet18",
    "backbone_weights": "hf:timm/resnet18.a1_in1k",
    "freeze_backbone": True,
}
FLOAT32 = {"encoder_precision": "float32"}  # `auto` depends on the machine
INT8 = {"encoder_precision": "int8"}
PAPERS_SCORES = {"balance": 0.0, "calibrate": False, "refine": False, "tau": 0.6}


@dataclass(frozen=True)
class Row:
    label: str
    flags: dict[str, Any] = field(default_factory=dict)
    fine_tuning: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    flags: dict[str, Any]
    rows: list[Row]
    held_out: bool = False  # scored on every third training image, and taught the rest


def _settings(*names: str) -> list[Row]:
    return [Row(name, dict(zip(("setting", "task"), name.split(), strict=True))) for name in names]


JOINT = Row("joint (the ceiling)", {"task": "joint"})
OTHER_HEADS = [
    Row("overlap 15-1, the paper's head in int8", PAPERS_SCORES),
    Row("overlap 15-1, `--head dyson`", {"head_kind": "dyson"}),
    Row("overlap 15-1, fine-tuning with pseudo-labels", {}, fine_tuning=True),
    Row("overlap 15-1, fine-tuning (the floor)", {"pseudo_labels": False}, fine_tuning=True),
]

TABLES = {
    "dinov2_small": Table(
        "DINOv2-S",
        {"encoder": "dinov2_small", **FLOAT32},
        [
            JOINT,
            *_settings("overlap 15-1", "overlap 10-1", "disjoint 15-1"),
            Row("overlap 15-1, `--revisit`", {"revisit": True}),
            Row("overlap 10-1, `--revisit`", {"revisit": True, "task": "10-1"}),
            *OTHER_HEADS,
        ],
    ),
    "int8": Table(
        "With the int8 encoder",
        {"encoder": "dinov2_small", **INT8},
        [
            JOINT,
            *_settings("overlap 15-1", "overlap 10-1", "disjoint 15-1"),
            Row("DINOv2-B, overlap 15-1", {"encoder": "dinov2_base"}),
        ],
    ),
    "deeplab": Table(
        "DeepLabv3, ResNet-18",
        {"encoder": TRAINED, **FLOAT32},
        [
            Row("sequential 15-1", {"setting": "sequential", **BASE_TRAINING}),
            *_settings("sequential 15-5", "disjoint 15-1", "overlap 15-1"),
            JOINT,
            Row("overlap 15-1, `--no-pseudo-labels`", {"pseudo_labels": False}),
            Row("overlap 15-1, the paper's head", {**PAPERS_SCORES, "precision": "float64"}),
            *OTHER_HEADS,
        ],
    ),
    "ablations": Table(
        "Ablations",
        {"encoder": "dinov2_small", "width": 2048, **FLOAT32},
        [
            Row("`--width 2048`, as in the rows below"),
            *(Row(f"`--width {width}`", {"width": width}) for width in (512, 4096, 8192)),
            *(Row(f"`--gamma {gamma:g}`", {"gamma": gamma}) for gamma in (0.01, 100.0, 10000.0)),
            *(Row(f"`--tau {tau}`", {"tau": tau}) for tau in (0.5, 0.6, 0.7)),
            Row("`--no-pseudo-labels`", {"pseudo_labels": False}),
            Row("`--balance 0`", {"balance": 0.0}),
            Row("`--no-calibrate`", {"calibrate": False}),
            Row("`--no-refine`", {"refine": False}),
            Row("`--task 10-1`", {"task": "10-1"}),
            Row("`--task 10-1 --no-pseudo-labels`", {"task": "10-1", "pseudo_labels": False}),
        ],
        held_out=True,
    ),
    "dinov2_base": Table(
        "DINOv2-B", {"encoder": "dinov2_base", **FLOAT32}, [JOINT, *_settings("overlap 15-1")]
    ),
}
