"""Gathers runs into one row for each configuration."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from segacil_ext.errors import warn
from segacil_ext.experiment.results import Json, Result, read_result

MEASURES = ("old", "new", "all", "average", "forgetting", "seconds", "model_mb")

# Runs that differ only by these are repeats of one experiment.
_REPEATS = ("seed", "class_order", "domain_order")

# Scores mean something else where these differ.
_CONDITIONS = {
    "data_sha256": "data",
    "task": "task",
    "setting": "setting",
    "image_size": "image size",
    "score_background": "scoring of id 0",
    "future_classes": "scoring of future classes",
}


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float | None  # the sample's standard deviation; None for one run


@dataclass(frozen=True)
class Row:
    label: str
    runs: int
    measures: dict[str, Spread | None]
    curve: list[Spread | None]


def gather(sources: Sequence[Path]) -> list[Row]:
    """In the order of each configuration's first run."""
    groups: dict[str, dict[str, Result]] = defaultdict(dict)
    for result in map(read_result, sources):
        if not result.finished:
            warn(f"{result.path} is of a run that has not finished, and is left out")
            continue
        repeat = _key([result.config.get(name) for name in _REPEATS])
        first = groups[_key(_identity(result.config))].setdefault(repeat, result)
        if first is not result:
            warn(f"{result.path} is the same run as {first.path}, and is left out")
    if not groups:
        raise ValueError("none of these runs has finished")
    runs = [list(group.values()) for group in groups.values()]
    _warn_if_not_comparable(runs)
    labels = _labels([group[0].config for group in runs])
    return [
        Row(
            label,
            len(group),
            {name: _spread(one.measures.get(name) for one in group) for name in MEASURES},
            list(map(_spread, zip(*(one.curve for one in group), strict=True))),
        )
        for label, group in zip(labels, runs, strict=True)
    ]


def _identity(config: Json) -> Json:
    """Files may move: where there is a hash of the contents, it stands for the path."""
    moved = {name.removesuffix("_sha256") for name in config if name.endswith("_sha256")} | {"val"}
    return {k: v for k, v in config.items() if k not in {*_REPEATS, *moved} and v is not None}


def _key(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _spread(values: Iterable[float | None]) -> Spread | None:
    """Nothing if any run lacks it, since a mean of the others would pass for that of all."""
    every = list(values)
    known = [value for value in every if value is not None]
    if len(known) < len(every):
        return None
    return Spread(fmean(known), stdev(known) if known[1:] else None)


def _warn_if_not_comparable(runs: list[list[Result]]) -> None:
    configs = [group[0].config for group in runs]
    reasons = [said for name, said in _CONDITIONS.items() if _differ(c.get(name) for c in configs)]
    orders = (sorted({_key([r.config.get(n) for n in _REPEATS[1:]]) for r in g}) for g in runs)
    if _differ(orders) and "data" not in reasons:
        reasons.append("order of learning")
    if reasons:
        warn(f"the rows are not comparable: they differ in {', '.join(reasons)}")


def _differ(values: Iterable[object]) -> bool:
    return len(set(map(_key, values))) > 1


def _labels(configs: list[Json]) -> list[str]:
    """The head and the encoder, and then whatever tells the rows apart."""
    names = dict.fromkeys(name for config in configs for name in config)
    told = {"head", "encoder", "setting", "task", "val", "data", *_REPEATS}
    telling = [
        name
        for name in names
        if name not in told
        and not name.endswith("_sha256")
        and _differ(config[name] for config in configs if name in config)
    ]
    labels = []
    for config in configs:
        words = [config["head"], config["encoder"], f"{config['setting']} {config['task']}"]
        words += (
            [config["data"]]
            * _differ(c["data"] for c in configs)
            * _differ(c.get("data_sha256") for c in configs)
        )
        words += [_said(n, config[n]) for n in telling if config.get(n) not in (None, [1.0])]
        labels.append(", ".join(words))
    return [
        f"{label} ({labels[: place + 1].count(label)})" if labels.count(label) > 1 else label
        for place, label in enumerate(labels)
    ]


def _said(name: str, value: Any) -> str:
    words = name.replace("_", " ")
    if isinstance(value, bool):
        return words if value else f"no {words}"
    if isinstance(value, list):
        value = " ".join(map(str, value))
    return f"{words} {value:g}" if isinstance(value, float) else f"{words} {value}"
