"""A history in a model file. Its long lists go into tensors: safetensors limits its header."""

import json
import zlib
from typing import Any

import torch
from torch import Tensor

from segacil_ext.files.container import Contents, raw_bytes
from segacil_ext.segmenter.history import Entry, History, Place, StepRecord


def to_contents(history: History) -> Contents:
    steps = [dict(vars(step)) for step in history.steps]
    marked = [step.pop("marked") for step in steps]
    ledger = [(step.pop("entries"), step.pop("removed")) for step in steps]
    return Contents({"marked": _packed(marked), "ledger": _packed(ledger)}, {"steps": steps})


def from_contents(contents: Contents) -> History:
    """A reader that only predicts leaves the ledger out."""
    steps, tensors = contents.settings["steps"], contents.tensors
    if contents.version == 1:
        return _from_version_1(steps, _unpacked(tensors["visits"]))
    ledger = _unpacked(tensors["ledger"]) if "ledger" in tensors else [([], [])] * len(steps)
    return History(
        StepRecord(
            **step,
            marked=[(tuple(labels), count) for labels, count in marked],
            entries=[entry and Entry(*entry) for entry in entries],
            removed=[(step_id, index) for step_id, index in removed],
        )
        for step, marked, (entries, removed) in zip(
            steps, _unpacked(tensors["marked"]), ledger, strict=True
        )
    )


def _from_version_1(steps: list[dict[str, Any]], visits: list[dict[str, str]]) -> History:
    """Only revisiting steps have entries there, and each stands in for its image's last."""
    history, last = History(), dict[str, Place]()
    for step, own in zip(steps, visits, strict=True):
        marked = [((label,), count) for label, count in enumerate(step["marked"]) if count]
        fields: dict[str, Any] = step | {"marked": marked}
        record = StepRecord(
            **fields,
            revisit=bool(own),
            keeping="version 1" if own else "none",
            entries=[Entry(*item) for item in own.items()],
            removed=[last[key] for key in own if key in last],
        )
        history.steps.append(record)
        last |= {key: (record.id, index) for index, key in enumerate(own)}
    return history


def _packed(value: object) -> Tensor:
    return torch.frombuffer(bytearray(zlib.compress(json.dumps(value).encode())), dtype=torch.uint8)


def _unpacked(tensor: Tensor) -> Any:
    return json.loads(zlib.decompress(raw_bytes(tensor)))
