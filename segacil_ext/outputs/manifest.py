"""The record of what the commands have written into a folder. It holds no path outside it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from segacil_ext.files.atomic import write_file
from segacil_ext.files.header import blaming

FILE = ".segacil.json"
_VERSION = 1


class Entry(NamedTuple):
    """One image's prediction."""

    stem: str
    files: list[str]
    keys: list[str]  # any of which identifies the image. With none, its name does
    model: str


@dataclass
class Manifest:
    hashes: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each file, as written
    tables: dict[str, str] = field(default_factory=dict)  # the file that each is in
    images: dict[str, Entry] = field(default_factory=dict)  # by their names in the tables

    @classmethod
    def read(cls, folder: Path) -> Self:
        with blaming(folder / FILE):
            saved = json.loads((folder / FILE).read_bytes())
            if saved["version"] > _VERSION:
                raise ValueError("a later release has written it; upgrade segacil_ext")
            images = {name: Entry(*entry) for name, entry in dict(saved["images"]).items()}
            manifest = cls(dict(saved["hashes"]), dict(saved["tables"]), images)
            if any(name.startswith("/") or ".." in name.split("/") for name in manifest.files):
                raise ValueError("it lists a file outside its folder")
        return manifest

    @property
    def files(self) -> set[str]:
        of_images = (name for entry in self.images.values() for name in entry.files)
        return {*self.hashes, *self.tables.values(), *of_images}

    def write(self, folder: Path) -> None:
        write_file(folder / FILE, json.dumps({"version": _VERSION, **vars(self)}).encode())
