"""Class names: when two are the same, and the lists that they come in."""

import re
import unicodedata
from collections.abc import Iterable, Sized
from dataclasses import dataclass, field
from pathlib import Path

from segacil_ext.data.findings import Findings
from segacil_ext.data.text import read_lines

BACKGROUND = 0
VOID = 255
MAX_CLASSES = 255  # with background: a palette PNG has one more entry, for void

Colour = tuple[int, int, int]

IGNORE_NAME = "__ignore__"  # labelme's name for void
_LIKE_BACKGROUND = {"background", "bg", "unlabeled", "unlabelled", "other", "none", "void"}
_LISTS = ("classes.txt", "labelmap.txt", "class_names.txt", "labels.txt")


def name_key(name: str) -> str:
    """Equal for names that differ only by case, spacing or punctuation."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    kept = (c for c in folded if not unicodedata.category(c).startswith(("P", "Z", "C")))
    return "".join(kept) or folded


def ids_by_key(names: Iterable[str]) -> dict[str, int]:
    return {name_key(name): label for label, name in enumerate(names)}


def check_limit(names: Sized) -> None:
    if len(names) > MAX_CLASSES:
        raise ValueError(
            f"{len(names)} classes are past the limit of {MAX_CLASSES}, which a mask can hold"
        )


@dataclass
class Classes:
    """A folder's classes, each once and background first, and how its files refer to them."""

    source: str  # where they were listed, for messages
    names: list[str] = field(default_factory=lambda: ["background"])
    ids: dict[int, int] = field(default_factory=dict)  # from a mask's value
    colours: dict[Colour, int] = field(default_factory=dict)  # from a label map's colour

    def __post_init__(self) -> None:
        self._by_key = ids_by_key(self.names)

    def add(self, name: object, findings: Findings) -> int:
        """The id of `name`, which becomes a class if it is not one yet."""
        name = "" if name is None else str(name).strip()  # JSON may hold a number, or null
        key = name_key(name)
        if not name:
            raise ValueError(f"{self.source} has a class with no name; name it")
        if name == IGNORE_NAME:
            return VOID
        if key == "background":
            return BACKGROUND
        if key not in self._by_key:
            if len(self.names) == MAX_CLASSES:
                raise ValueError(
                    f"{self.source} has more than the limit of {MAX_CLASSES} classes; merge some"
                )
            self._by_key[key] = len(self.names)
            self.names.append(name)
        elif (known := self.names[self._by_key[key]]) != name:
            findings.warnings.append(f"{self.source}: {name!r} is taken to be {known!r}")
        return self._by_key[key]


def numbered(names: Iterable[str], source: str, findings: Findings) -> Classes:
    """Name n is mask value n. The first is background, unless a later one is called that."""
    names = list(names)
    if names[:1] == [IGNORE_NAME]:  # labelme numbers it -1
        names = names[1:]
    if len(names) < 2:
        raise ValueError(f"{source} must name background on its first line, and then each class")
    classes = Classes(source)
    if "background" not in map(name_key, names):
        classes = Classes(source, names[:1])
        if name_key(names[0]) not in _LIKE_BACKGROUND:
            findings.warnings.append(
                f"{source}: the first line, {names[0]!r}, is taken as background; if it is a "
                "class, put a line 'background' before it"
            )
    elif name_key(names[0]) != "background":
        findings.notes.append(f"{source} has background on a later line, so id 0 is {names[0]!r}")
    classes.ids = {value: classes.add(name, findings) for value, name in enumerate(names)}
    return classes


def find_class_list(folder: Path, findings: Findings) -> Classes | None:
    """From classes.txt, CVAT's labelmap.txt, or labelme's class_names.txt or labels.txt."""
    paths = [folder / name for name in _LISTS if (folder / name).is_file()]
    if not paths:
        return None
    classes, *others = (_read_list(path, findings) for path in paths)
    for other in others:
        keys = [list(map(name_key, listed.names[1:])) for listed in (classes, other)]
        if keys[0] != keys[1] or classes.ids != other.ids:
            raise ValueError(f"{classes.source} and {other.source} disagree; remove one")
        classes.colours |= other.colours
    return classes


def _read_list(path: Path, findings: Findings) -> Classes:
    lines = read_lines(path)
    if path.name != "labelmap.txt":
        return numbered(lines, str(path), findings)
    entries = [_label_map_entry(line, path) for line in lines if not line.startswith("#")]
    classes = numbered((name for name, _ in entries), str(path), findings)
    for label, (name, colour) in zip(
        classes.ids.values(), entries[-len(classes.ids) :], strict=True
    ):
        if colour is not None and classes.colours.setdefault(colour, label) != label:
            raise ValueError(f"{path}: {name!r} has another class's colour, {colour}; change one")
    return classes


def _label_map_entry(line: str, path: Path) -> tuple[str, Colour | None]:
    """`name:red,green,blue:parts:actions`, where all but the name may be empty."""
    if found := re.fullmatch(r"(.+?)\s*:\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:.*)?", line):
        red, green, blue = map(int, found.group(2, 3, 4))
        if max(red, green, blue) <= 255:
            return found[1], (red, green, blue)
    elif found := re.fullmatch(r"([^:]+)(:|::.*)", line):
        return found[1], None
    raise ValueError(f"{path}: cannot read {line!r}; write name:red,green,blue:: with 0 to 255")
