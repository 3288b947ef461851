"""The runs behind the manual's scores. A row's flags are those of `segacil run`."""

from dataclasses import dataclass, field
from typing import Any

TRAINED = "the encoder of the table's first row"
SMALL = {"encoder": "dinov2_small", "encoder_precision": "int8"}
AS_THEY_ARE = {"min_pixels": 224**2}
# Trials of one setting leave nothing to the first step, and do without the last smoothing.
FIXED = {"features": "cells", "polish": False}
TRIAL = SMALL | FIXED | AS_THEY_ARE | {"propagate": True}
BASE = TRIAL | {"encoder": "dinov2_base", "min_pixels": 560**2}
DEEPLAB = FIXED | {"encoder": TRAINED, "encoder_precision": "float32"}
PAPERS_HEAD = {"balance": 0.0, "calibrate": False, "refine": False, "propagate": False, "tau": 0.6}

FOLDS = [{"fold": (fold, 3)} for fold in (1, 2, 3)]
FOLDS_AND_ORDERS = [fold | {"class_order": order} for fold in FOLDS for order in (None, 1, 2)]


@dataclass(frozen=True)
class Row:
    label: str
    flags: dict[str, Any] = field(default_factory=dict)
    repeats: list[dict[str, Any]] = field(default_factory=lambda: [{}])


@dataclass(frozen=True)
class Table:
    flags: dict[str, Any]
    rows: list[Row]
    on_streets: bool = False
    paired: bool = False  # each later row is also given as its difference from the first


def _trained(depth: int) -> dict[str, Any]:
    """With a frozen ImageNet backbone, and sizes that two cores can manage."""
    sizes = {"output_stride": 16, "crop_size": 257, "batch_size": 8, "epochs": 20}
    weights = {"backbone_weights": f"hf:timm/resnet{depth}.a1_in1k", "freeze_backbone": True}
    return {"encoder": f"deeplabv3_resnet{depth}", **weights, **sizes}


WITH_AND_WITHOUT = [
    Row("with pseudo-labels", {"pseudo_labels": True}, FOLDS_AND_ORDERS),
    Row("without", {"pseudo_labels": False}, FOLDS_AND_ORDERS),
]

TABLES = {
    "dinov2_small": Table(
        SMALL,
        [
            Row("overlap 15-1"),
            Row("all classes at once", {"task": "joint"}),
            Row("overlap 15-1, the paper's head in int8", PAPERS_HEAD),
            Row("overlap 15-1, DYSON", {"head_kind": "dyson"}),
            Row("overlap 15-1, fine-tuning with pseudo-labels", {"head_kind": "finetune"}),
        ],
    ),
    "late_classes": Table(
        SMALL,
        [
            Row(f"{setting} {task}{words}", {"setting": setting, "task": task, "backfill": is_on})
            for setting in ("overlap", "disjoint")
            for task in ("15-1", "10-1")
            for is_on, words in ((True, ""), (False, ", no backfill"))
        ],
    ),
    "resolution": Table(
        TRIAL | {"width": 4096, "task": "joint"},
        [
            Row("as they are", {}, FOLDS),
            *(Row(f"{side}²", {"min_pixels": side**2}, FOLDS) for side in (560, 700)),
            Row("560², with DINOv2-B", BASE, FOLDS),
        ],
        paired=True,
    ),
    "resnet50": Table(
        DEEPLAB,
        [
            Row("overlap 15-1", _trained(50)),
            Row("overlap 15-1, the paper's head", PAPERS_HEAD | {"precision": "float64"}),
        ],
    ),
    "resnet18": Table(
        DEEPLAB,
        [
            Row("sequential 15-1", {"setting": "sequential", **_trained(18)}),
            Row("overlap 15-1"),
            Row("overlap 15-1, no pseudo-labels", {"pseudo_labels": False}),
            Row("overlap 15-1, the paper's head", PAPERS_HEAD | {"precision": "float64"}),
        ],
    ),
    "pseudo_labels": Table(TRIAL | {"width": 2048}, WITH_AND_WITHOUT, paired=True),
    "pseudo_labels_streets": Table(
        TRIAL | {"width": 2048, "task": "6-2"}, WITH_AND_WITHOUT, on_streets=True, paired=True
    ),
    "ablations": Table(
        TRIAL | {"encoder_precision": "float32", "width": 2048, "fold": (3, 3), "propagate": False},
        [
            Row("as above"),
            *(Row(f"`--width {width}`", {"width": width}) for width in (512, 4096, 8192)),
            Row("`--gamma 10000`", {"gamma": 10000.0}),
            Row("`--tau 0.6`", {"tau": 0.6}),
            Row("`--balance 0`", {"balance": 0.0}),
            Row("`--no-calibrate`", {"calibrate": False}),
            Row("`--no-refine`", {"refine": False}),
        ],
    ),
}
