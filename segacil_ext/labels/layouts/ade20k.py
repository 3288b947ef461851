"""ADE20K's scene-parsing layout. Its id 0, for all other objects, is taken as background."""

import re
from collections import Counter
from pathlib import Path

from segacil_ext.labels.class_lists import find_class_list
from segacil_ext.labels.classes import name_key
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.layouts.pairing import Pairs, pair
from segacil_ext.labels.layouts.plain import folders_of
from segacil_ext.labels.listing import Listing, numbered
from segacil_ext.labels.text import read_lines

_ROW = r"(\d+)\s+[\d.]+\s+\d+\s+\d+\s+([^\t]+)"


def recognises(path: Path) -> bool:
    return any((_root(path) / "annotations" / name).is_dir() for name in ("training", "validation"))


def read(path: Path, split: str, findings: Findings) -> Pairs:
    root = _root(path)
    classes = find_class_list(root, findings) or _object_info(root / "objectInfo150.txt")
    images, masks, own_split = folders_of(root, "annotations", split)
    return Pairs(classes, pair(images, [masks], findings), f"with masks in {masks}", own_split)


def _root(path: Path) -> Path:
    return inner if (inner := path / "ADEChallengeData2016").is_dir() else path


def _object_info(path: Path) -> Listing:
    """After a header, `id ratio train val synonyms`. A class takes its first synonym if it can."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing; add it, or a classes.txt")
    rows = [re.match(_ROW, line) for line in read_lines(path) if line[0].isdigit()]
    full = [row[2] for number, row in enumerate(rows, 1) if row and int(row[1]) == number]
    if not full or len(full) < len(rows):
        raise ValueError(f"{path} must have the columns Idx, Ratio, Train, Val and Name, from id 1")
    short = [synonyms.split(",")[0].strip() for synonyms in full]
    uses = Counter(map(name_key, short))
    names = [s if uses[name_key(s)] == 1 else f for s, f in zip(short, full, strict=True)]
    return numbered(["background", *names], str(path))
