"""Reads a run's results.json, of any release, and takes the measures that papers report."""

import math
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from segacil_ext.labels.text import read_json

Json = dict[str, Any]

FILE = "results.json"

# What a run had, if its results.json does not say.
BEFORE_THEY_WERE_SETTINGS = {
    "encoder_precision": "float32",
    "features": "cells",
    "score_background": True,
    "future_classes": "ignore",
    "score_steps": True,
    "propagate": False,
    "backfill": False,
    "polish": False,
    "emphasis": "even",
    "zooms": [1.0],
    **dict.fromkeys(("scale", "min_pixels", "fold")),
}


@dataclass(frozen=True)
class Result:
    path: Path
    config: Json
    measures: dict[str, float | None]  # None where one is undefined
    curve: list[float | None]  # the mIoU of all classes, after each step
    finished: bool


def read_result(source: Path) -> Result:
    """From a run's folder, or from the file in it."""
    path = source / FILE if source.is_dir() else source
    results = read_json(path)
    try:
        config, steps = BEFORE_THEY_WERE_SETTINGS | results["config"], results["steps"]
        curve = [_number(step["miou"]["all"]) for step in steps]
        learned = sum(len(step["classes"]) for step in steps)
        finished = bool(results.get("finished", learned == len(config["class_order"])))
        model = path.with_name("model.safetensors")
        size = _number(results.get("model_bytes", model.stat().st_size if model.exists() else None))
        measures = _measures(steps, curve) if steps else {}
        for name in ("task", "setting", "head", "encoder", "data"):
            config[name] = str(config[name])
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not the results of a run: {fault}") from error
    return Result(path, config, measures | {"model_mb": size and size / 1e6}, curve, finished)


def _measures(steps: list[Json], curve: list[float | None]) -> dict[str, float | None]:
    *earlier, last = steps
    drops = [
        max(before) - now
        for name, score in last["iou"].items()
        if (now := _number(score)) is not None
        and (before := _defined([step["iou"].get(name) for step in earlier]))
    ]
    return {
        **{group: _number(last["miou"][group]) for group in ("old", "new", "all")},
        "average": None if None in curve else fmean(_defined(curve)),
        "forgetting": fmean(drops) if drops else None,
        "seconds": sum(_defined([step["seconds"] for step in steps])),
    }


def _defined(values: list[Any]) -> list[float]:
    return [number for number in map(_number, values) if number is not None]


def _number(value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{value!r} is no number")
    return float(value)
