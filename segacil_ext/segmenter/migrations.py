"""Brings a model file of an earlier format version up to the present one, a version at a time.

The settings that it lacks have been filled in by files/header.py. Sealed entries pass through as
they are, since only their images open them: see learning/older_entries.py.
"""

from base64 import b64decode
from dataclasses import replace
from typing import Any

from segacil_ext.encoders import storage
from segacil_ext.files.container import Contents, as_tensor, packed, unpacked
from segacil_ext.head import AnalyticHead


def _to_version_2(model: Contents) -> Contents:
    """Only revisiting steps had entries, and each stood in for its image's last."""
    steps, marked, ledger, last = [], [], [], dict[str, tuple[str, int]]()
    history = model.part("history")
    for old, own in zip(
        history.settings["steps"], unpacked(history.tensors["visits"]), strict=True
    ):
        step = old | {"revisit": bool(own), "keeping": "version 1" if own else "none"}
        marked.append([([label], count) for label, count in enumerate(step.pop("marked")) if count])
        steps.append(step)
        ledger.append((list(own.items()), [last[key] for key in own if key in last]))
        last |= {key: (step["id"], index) for index, key in enumerate(own)}
    history = Contents({"marked": packed(marked), "ledger": packed(ledger)}, {"steps": steps})
    return model.with_parts(history=history, encoder=storage.to_version_2(model.part("encoder")))


def _to_version_3(model: Contents) -> Contents:
    """The sealed parts lay within the ledger, in base 64, and a step told its entries' version."""
    history, sealed = model.part("history"), list[bytes]()
    steps, tensors = history.settings["steps"], dict(history.tensors)

    def listed(step: dict[str, Any], key: str, text: str) -> tuple[str, int, int]:
        sealed.append(b64decode(text))
        return key, len(sealed[-1]), 1 if step["keeping"] == "version 1" else 2

    if "ledger" in tensors:
        ledger = [
            ([entry and listed(step, *entry) for entry in entries], removed)
            for step, (entries, removed) in zip(steps, unpacked(tensors["ledger"]), strict=True)
        ]
        tensors |= {"ledger": packed(ledger), "sealed": as_tensor(b"".join(sealed))}
    steps = [step | {"keeping": step["keeping"].replace("version 1", "kept")} for step in steps]
    head = model.part("head")
    if model.settings["head_kind"] == AnalyticHead.kind:
        head = replace(head, settings={"constant": 0.0} | head.settings)
    return model.with_parts(history=Contents(tensors, {"steps": steps}), head=head)


def _to_version_4(model: Contents) -> Contents:
    """`revisit` was off unless it was asked for, and a range clipped all that lay outside it."""
    history, settings = model.part("history"), model.settings
    steps = [{k: v for k, v in s.items() if k != "revisit"} for s in history.settings["steps"]]
    tensors, has_range = dict(history.tensors), bool(settings["intake"].get("ranges"))
    if "ledger" in tensors:
        ledger = unpacked(tensors["ledger"])
        tensors["ledger"] = packed(
            [([e and [*e, has_range] for e in entries], removed) for entries, removed in ledger]
        )
    changed = {
        "settings": settings["settings"] | {"revisit": settings["settings"]["revisit"] or None},
        "unset": [],
        "intake": settings["intake"] | {"clips": has_range},
    }
    model = replace(model, settings=settings | changed)
    return model.with_parts(history=Contents(tensors, {"steps": steps, "former": {}}))


def _to_version_5(model: Contents) -> Contents:
    """It only has further settings."""
    return model


UPGRADES = _to_version_2, _to_version_3, _to_version_4, _to_version_5
