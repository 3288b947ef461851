"""What a file says of itself before its tensors. This reads no more, and loads without torch."""

import json
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from segacil_ext.files.atomic import StrPath

PREFIX = "segacil_ext."

# The version in which each kind of file is written. Every earlier one is still read.
VERSIONS = {
    "model": 5,
    "head": 3,
    "encoder": 2,
    "dyson": 1,
    "step": 1,
    "checkpoint": 1,
    "features": 1,
}

# What an earlier version means, where it lacks a setting. A list holds one for all its items.
_UNSAID: dict[str, Any] = {
    "model": {
        "settings": {"features": "cells", "scale": None, "propagate": False}
        | {"zooms": [1.0], "emphasis": "even", "polish": False, "backfill": True},
        "intake": {"as_stored": True},
        "codes": [],
        "habits": [],
        "history": {"steps": [{"removed_images": 0}]},
    }
}


@dataclass(frozen=True)
class Header:
    """One CRC-32 runs over the settings, and then over the tensors in the order of their names.

    A file also lists its value after each of those parts, so that a part can be checked alone.
    Files of version 1 may hold only the last.
    """

    path: StrPath
    file: Any  # safetensors', while it is open
    metadata: dict[str, str]

    @property
    def kind(self) -> str:
        """It is "" for a safetensors file that is not ours."""
        kind = self.metadata.get("format", "")
        return kind.removeprefix(PREFIX) if kind.startswith(PREFIX) else ""

    @property
    def version(self) -> int:
        return int(self.metadata["format_version"])

    @property
    def names(self) -> list[str]:
        return sorted(self.file.keys())

    @property
    def checks_parts(self) -> bool:
        return "running_crc32" in self.metadata

    def require(self, kind: str) -> None:
        path, version = self.path, self.metadata.get("format_version", "")
        if not self.kind:
            raise ValueError(f"{path} is a foreign safetensors file, not a segacil_ext {kind}")
        if self.kind != kind:
            raise ValueError(
                f"{path} is a segacil_ext {self.kind} file, not a segacil_ext {kind} file"
            )
        if not version.isdecimal() or int(version) < 1:
            raise ValueError(f"{path} is damaged: its format version is {version!r}")
        if int(version) > VERSIONS[kind]:
            raise ValueError(
                f"{path} has format version {version}, newer than the {VERSIONS[kind]} that this "
                "release reads; upgrade segacil_ext"
            )

    def settings(self) -> dict[str, Any]:
        text = self.metadata.get("settings", "")
        if self.checks_parts:
            self.check(0, text.encode())
        try:
            settings = dict(json.loads(text))
        except (TypeError, ValueError) as error:
            raise self.damaged() from error
        is_earlier = self.version < VERSIONS[self.kind]
        return dict(_filled(settings, _UNSAID.get(self.kind, {}))) if is_earlier else settings

    def check(self, part: int, data: bytes | memoryview) -> None:
        """Part 0 is the settings, and part n + 1 is the tensor `names[n]`."""
        try:
            running = [0, *(int(value, 16) for value in self.metadata["running_crc32"].split())]
        except ValueError as error:
            raise self.damaged() from error
        whole = len(running) == len(self.names) + 2
        if not whole or zlib.crc32(data, running[part]) != running[part + 1]:
            raise self.damaged()

    def damaged(self) -> ValueError:
        return ValueError(f"{self.path} is damaged: its contents do not match their checksum")


def _filled(given: Any, unsaid: Any) -> Any:
    if isinstance(given, list) and isinstance(unsaid, list) and unsaid:
        return [_filled(item, unsaid[0]) for item in given]
    if isinstance(given, dict) and isinstance(unsaid, dict):
        return given | {key: _filled(given.get(key, own), own) for key, own in unsaid.items()}
    return given


@contextmanager
def open_header(path: StrPath, framework: str = "numpy") -> Iterator[Header]:
    with Path(path).open("rb") as file:  # a missing file or a folder gets the system's own message
        start = file.read(9)
        try:
            # safetensors takes only names in UTF-8, and Linux has others.
            name = f"/dev/fd/{file.fileno()}" if sys.platform == "linux" else os.fspath(path)
            opened = safe_open(name, framework=framework)
        except SafetensorError as error:
            if len(start) < 9 or start.endswith(b"\0\0\0\0{"):  # a header's length, then its JSON
                raise ValueError(f"{path} is truncated or damaged ({error})") from error
            raise ValueError(
                f"{path} is a foreign file: not safetensors, so not a segacil_ext file"
            ) from error
        with opened:
            yield Header(path, opened, opened.metadata() or {})


@contextmanager
def blaming(path: StrPath) -> Iterator[None]:
    """If the block finds a file's contents malformed, the error names the file."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}") from error
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot load {path}: {error}") from error
