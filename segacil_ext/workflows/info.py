"""What a model file holds, from its header and with no torch; and what this machine runs."""

from pathlib import Path
from typing import Any

from segacil_ext.files.header import blaming, open_header

_COUNTS = "head.counts"


def describe(path: Path) -> dict[str, Any]:
    with open_header(path) as header:
        header.require("model")
        saved = header.settings()
        if _COUNTS not in header.names:
            raise header.damaged()
        counts = header.file.get_tensor(_COUNTS)
        if header.checks_parts:
            header.check(header.names.index(_COUNTS) + 1, counts.tobytes())
    with blaming(path):
        names, encoder = saved["class_names"], saved["encoder"]
        settings = saved["settings"]
        settings |= {name: saved["preprocessing"][name] for name in ("max_pixels", "min_pixels")}
        rows = [*counts.tolist(), *[0] * (len(names) - len(counts))]
        codes = saved["codes"] or range(len(names))
        return {
            "encoder": {
                "name": encoder["name"],
                "precision": encoder.get("precision", "float32"),
                "fingerprint": saved["encoder_fingerprint"],
            },
            "head": {"kind": saved["head_kind"], **saved["head"]},
            "settings": settings,
            "images": saved["intake"],
            "classes": [
                {"name": name, "colour": colour, "code": code, "pixels": count}
                for name, colour, code, count in zip(
                    names, saved["colours"], codes, rows, strict=True
                )
            ],
            "steps": [
                {
                    "id": step["id"],
                    "time": step["notes"].get("time"),
                    "data": step["notes"].get("data"),
                    "images": step["images"],
                    "removed_images": step["removed_images"],
                    "pixels": step["rows"],
                    "classes": step["added"],
                }
                for step in saved["history"]["steps"]
            ],
        }


def machine() -> dict[str, Any]:
    import torch

    from segacil_ext.ops.cpu import OPENMP
    from segacil_ext.ops.devices import build_info, describe_devices

    build = {"torch": str(torch.__version__), "threads": torch.get_num_threads()}
    return {**build, "openmp": OPENMP, "cuda_build": build_info()["cuda"], **describe_devices()}
