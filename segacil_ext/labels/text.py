"""Reads the text files that come with a data set, however an editor has saved them."""

import json
from pathlib import Path
from typing import Any


def read_text(path: Path) -> str:
    raw = path.read_bytes()
    try:
        return raw.decode(json.detect_encoding(raw)).replace("\x1a", "")  # DOS's end of file
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8"
        ) from error


def read_lines(path: Path) -> list[str]:
    return lines_of(read_text(path))


def lines_of(text: str) -> list[str]:
    """Those that are not blank, stripped."""
    lines = (line.replace("\ufeff", "").strip() for line in text.splitlines())
    return [line for line in lines if line]


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON ({error}); export it again") from error
