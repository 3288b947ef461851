"""Outputs from before there was a manifest, when each file vouched for itself."""

import csv
import hashlib
import os
import re
from pathlib import Path

from PIL import Image

from segacil_ext.files.header import open_header
from segacil_ext.files.mark import MARK
from segacil_ext.outputs.manifest import Entry, Manifest

_SEAL = re.compile(rf"{MARK} [0-9a-f]{{32}}".encode())
# Its producer and that one's version, and then the graph: today's have a description between.
_ONNX_START = re.compile(rb"\x08.\x12\x0bsegacil_ext\x1a\x050\.1\.0\x3a", re.DOTALL)


def manifest_of(folder: Path) -> Manifest:
    """The images in its table. Where they came from was not recorded, so they have no keys."""
    manifest = Manifest()
    for seal in sorted(folder.glob(".areas*.csv.sha256")):
        table = folder / seal.stem[1:]
        if not table.is_file() or _hash(table.read_bytes()) != seal.read_text():
            continue
        manifest.hashes[table.name], manifest.tables["areas"] = seal.read_text(), table.name
        with table.open(encoding="utf-8", newline="") as file:
            cells = [re.sub(r"^'(?=[-=+@])|\[\d+]$", "", r["image"]) for r in csv.DictReader(file)]
        for name in dict.fromkeys(cells):
            if not name.startswith("/") and ".." not in name.split("/"):
                stem = os.path.splitext(name)[0]  # noqa: PTH122
                manifest.images[name] = Entry(stem, _files_of(folder, stem), [], "")
        break
    return manifest


def is_untouched(path: Path) -> bool:
    try:
        if path.suffix.lower() == ".safetensors":
            with open_header(path) as header:
                return (
                    header.kind == "model" and header.settings().get("head_kind") == "predict-only"
                )
        if path.suffix.lower() == ".onnx":
            with path.open("rb") as file:
                return bool(_ONNX_START.match(file.read(32)))
        with Image.open(path) as picture:
            if picture.format == "PNG":  # it has the hash of its pixels
                shape = f"{picture.mode} {picture.size} {picture.getpalette()}".encode()
                return picture.info.get("pixels") == _hash(shape + picture.tobytes())[:32]
        if not (seal := _SEAL.search(data := path.read_bytes())):
            return False
        blanked = data.replace(seal[0], seal[0][:-32] + b"0" * 32, 1)
        return seal[0][-32:].decode() == _hash(blanked)[:32]
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False


def _files_of(folder: Path, stem: str) -> list[str]:
    maps = [f"{at}{stem}{s}" for at in ("", "confidence/") for s in (".png", ".tif", ".mask.tif")]
    slices = (folder / "overlays" / stem).glob("[0-9][0-9][0-9][0-9]*.jpg")
    names = [*maps, f"overlays/{stem}.jpg", *(f"overlays/{stem}/{path.name}" for path in slices)]
    return [name for name in names if (folder / name).is_file()]


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
