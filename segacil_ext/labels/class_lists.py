"""The text files that name a folder's classes."""

import csv
import re
from pathlib import Path

from segacil_ext.labels.classes import IGNORE_NAME, name_key
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.listing import Line, Listing, from_lines
from segacil_ext.labels.text import lines_of, read_lines

_LISTS = ("classes.txt", "labelmap.txt", "class_names.txt", "labels.txt", "_classes.csv")

_COMMENT = re.compile(r"^(#(?!\d)|//).*|\s#\s.*")  # "C#" and "#8 screw" are names
_HEADER = re.compile(
    r"(#?(id|index|idx|value|pixelvalue|classid|labelid))?"
    r"(names?|class|classes|labels?|category|categories|(class|label|category)names?)"
)
_NUMBERED = re.compile(r'"?(\d{1,5})"?(?:\s*[,;:=]\s*|[.)]?\s+)(.+)')


def find_class_list(folder: Path, findings: Findings, *, of_shapes: bool = False) -> Listing | None:
    """A list `of_shapes` need not name the background, which lies between them."""
    paths = [folder / name for name in _LISTS if (folder / name).is_file()]
    if not paths:
        return None
    classes, *others = (_read(path, findings, of_shapes) for path in paths)
    for other in others:
        keys = [list(map(name_key, listed.names[1:])) for listed in (classes, other)]
        if keys[0] != keys[1] or classes.ids != other.ids:
            raise ValueError(f"{classes.source} and {other.source} disagree; correct one")
        classes = other if other.colours else classes
    return classes


def parse_class_list(text: str) -> Listing:
    """What a classes.txt with this text would say."""
    return _from_text(lines_of(text), Path(_LISTS[0]), Findings(), of_shapes=False)


def _read(path: Path, findings: Findings, of_shapes: bool) -> Listing:
    if path.suffix == ".csv":
        return from_lines(_table(path), str(path))
    return _from_text(read_lines(path), path, findings, of_shapes)


def _from_text(read: list[str], path: Path, findings: Findings, of_shapes: bool) -> Listing:
    texts = [text for text in map(_cleaned, read) if text]
    if texts and _HEADER.fullmatch(name_key(texts[0])):
        findings.notes.append(f"{path}: {texts.pop(0)!r} is taken to be a header")
    if path.name == "labelmap.txt":
        lines = [_label_map_line(value, text, path) for value, text in enumerate(texts)]
    else:
        lines = _with_own_ids(texts, path) or [Line(n, _unquoted(t)) for n, t in enumerate(texts)]
    if [line.name for line in lines[:2]] == [IGNORE_NAME, "_background_"]:  # labelme counts from -1
        lines = [line._replace(value=line.value - 1) for line in lines[1:]]
    if of_shapes and not any(name_key(line.name) in ("background", "bg") for line in lines):
        lines = [Line(0, "background"), *(one._replace(value=one.value + 1) for one in lines)]
    return from_lines(lines, str(path))


def _table(path: Path) -> list[Line]:
    """Roboflow's, by the names of its two columns. Rows above those names do not count."""
    for delimiter in ",;\t|":
        rows = csv.reader(read_lines(path), delimiter=delimiter, skipinitialspace=True)
        for header in ([name_key(cell) for cell in row] for row in rows):
            if "pixelvalue" in header and "class" in header:
                entries = [dict(zip(header, row, strict=False)) for row in rows if any(row)]
                lines = sorted(_table_line(entry, path) for entry in entries)
                return _with_distinct_ids(lines, path)
    raise ValueError(f"{path} must have the columns Pixel Value and Class")


def _table_line(entry: dict[str, str], path: Path) -> Line:
    value, name = (entry.get(column, "").strip() for column in ("pixelvalue", "class"))
    if not (found := re.fullmatch(r"(\d{1,5})([.,]0*)?", value)) or not name:
        raise ValueError(f"{path}: a row needs a whole number and a name, not {value!r}, {name!r}")
    return Line(int(found[1]), name)


def _cleaned(text: str) -> str:
    """A spreadsheet ends a line with its empty cells, and may quote all of it."""
    return _COMMENT.sub("", _unquoted(text.rstrip(",;\t "))).strip()


def _unquoted(text: str) -> str:
    whole = re.fullmatch(r'"([^"]|"")*"', text)
    return next(csv.reader([text]))[0].strip() if whole else text


def _with_own_ids(texts: list[str], path: Path) -> list[Line]:
    """If every line starts with its id."""
    found = [match for text in texts if (match := _NUMBERED.fullmatch(text))]
    lines = [Line(int(match[1]), _unquoted(match[2])) for match in found]
    values = {line.value for line in lines}
    if len(found) < len(texts) or not values & {0, 1}:
        if found and found[0][1] == "0":
            stray = next(text for text in texts if not _NUMBERED.fullmatch(text))
            raise ValueError(f"{path}: {stray!r} has no id, as other lines have; give it one")
        return []
    return _with_distinct_ids(lines, path)


def _with_distinct_ids(lines: list[Line], path: Path) -> list[Line]:
    """Ids that begin at 1 leave 0 to the background."""
    values = {line.value for line in lines}
    if len(values) < len(lines):
        raise ValueError(f"{path} gives one id to two lines; renumber them")
    if 0 not in values:
        named = any(name_key(line.name) == "background" for line in lines)
        lines.append(Line(0, IGNORE_NAME if named else "background"))
    return sorted(lines)


def _label_map_line(value: int, text: str, path: Path) -> Line:
    """`name:red,green,blue:parts:actions`, where all but the name may be empty."""
    if cells := re.fullmatch(r'"?(.+:\d+)"?[,;\t]"?(\d+)"?[,;\t]"?(\d+(?::.*?)?)"?', text):
        text = ",".join(cells.groups())  # a spreadsheet has cut the line at its commas
    if found := re.fullmatch(r"(.+?)\s*:\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:.*)?", text):
        red, green, blue = map(int, found.group(2, 3, 4))
        if max(red, green, blue) <= 255:
            return Line(value, found[1], (red, green, blue))
    elif found := re.fullmatch(r"([^:]+)(:|::.*)", text):
        return Line(value, found[1].strip())
    raise ValueError(f"{path}: cannot read {text!r}; write name:red,green,blue:: with 0 to 255")
