"""Which of the shapes' attributes holds their classes."""

from collections.abc import Mapping, Sequence
from typing import Any

from segacil_ext.labels.classes import BACKGROUND, IGNORE_NAME, VOID
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.listing import Listing
from segacil_ext.labels.outlines.files import Shape

# Those that can be nothing but a class, and those that may be.
_SURE = (
    "classification",
    "class",
    "classname",
    "class_name",
    "label",
    "category",
    "landcover",
    "c_name",
)
_CODES = "code", "class_id", "classid", "classvalue", "value", "dn", "gridcode", "c_id", "group"
_QUPATHS_VOID, _QUPATHS_REGION = "ignore*", "Region*"
_QUPATHS_OWN = "objecttype", "object_type", "islocked"
_LARGEST_CODE = 65534

Columns = Mapping[str, Sequence[str | int | None]]


def labels_of(shapes: Sequence[Shape], classes: Listing, findings: Findings) -> list[int]:
    """Of all a folder's shapes. A class that is not listed is added."""
    is_ground = _grounds(shapes)
    others = [one for one, own in zip(shapes, is_ground, strict=True) if not own]
    labels = iter(_labels(others, classes, findings) if others else ())
    return [BACKGROUND if own else next(labels) for own in is_ground]


def _grounds(shapes: Sequence[Shape]) -> list[bool]:
    """QuPath's users mark where they have labelled by a Region*, or by the plain annotation that
    their detections lie in."""
    kinds = [
        one.attributes.get("objecttype") or one.attributes.get("object_type") for one in shapes
    ]
    has_detections = "cell" in kinds or "detection" in kinds
    return [
        name == _QUPATHS_REGION or (has_detections and kind == "annotation" and name is None)
        for kind, name in zip(
            kinds, (one.attributes.get("classification") for one in shapes), strict=True
        )
    ]


def _labels(shapes: Sequence[Shape], classes: Listing, findings: Findings) -> list[int]:
    keys = dict.fromkeys(key for one in shapes for key in one.attributes)
    columns = {key: [_plain(one.attributes.get(key)) for one in shapes] for key in keys}
    used = {key: set(own) - {None} for key, own in columns.items() if set(own) != {None}}
    ranked = [key for key in (*_SURE, *_CODES) if key in used]
    is_single = len(classes.names) == 2

    def is_listed(key: str) -> bool:
        by_code = key in ranked or (key == "id" and not is_single)
        return all(_listed(value, classes, by_code=by_code) is not None for value in used[key])

    fitting = filter(is_listed, [*ranked, *used] if classes.lines else ())
    named = (key for key in ranked if key in _SURE or not classes.lines)
    if (key := next(fitting, None) or next(named, None) or _most_listed(columns, classes)) is None:
        if len(classes.names) > 2:
            raise ValueError(
                f"no attribute of the shapes holds the classes of {classes.source}; they have "
                f"{', '.join(used) or 'none'}. Give each shape its name, as the attribute 'class'"
            )
        if not is_single:
            _refuse_kinds(columns)
        return [1 if is_single else classes.add("object", findings)] * len(shapes)
    if unnamed := columns[key].count(None):
        findings.warnings.append(f"{unnamed} shapes have no {key!r}, so their pixels are void")
    labels = {value: _label(value, classes, findings) for value in sorted(used[key], key=_in_order)}
    if not classes.lines:
        _note_codes(
            classes,
            [labels.get(value, VOID) for value in columns[key]],
            [columns[k] for k in (key, *_CODES, "id") if k in used],
        )
    return [labels.get(value, VOID) for value in columns[key]]


def _most_listed(columns: Columns, classes: Listing) -> str | None:
    """The attribute that has the most of a list's names, though it has others too."""
    counts = {
        key: sum(bool(classes.table.find(value)) for value in own if isinstance(value, str))
        for key, own in columns.items()
    }
    return max(filter(counts.get, counts), key=counts.__getitem__, default=None)


def _refuse_kinds(columns: Columns) -> None:
    """The shapes are about to be one class. Words, or numbers that recur, may say otherwise."""
    for key, own in columns.items():
        words = {value.rstrip("0123456789-_ ") for value in own if isinstance(value, str)} - {""}
        numbers = {str(value) for value in own if isinstance(value, int)}
        are_words = len(words) > 1 and not any(map(str.isdigit, "".join(words)))
        if key not in _QUPATHS_OWN and (are_words or 1 < len(numbers) <= len(own) / 2):
            raise ValueError(
                f"the shapes' attribute {key!r} may hold classes, such as "
                f"{', '.join(sorted(words if are_words else numbers)[:3])}. Rename it 'class', or "
                "write a classes.txt with the classes, or with one name for all the shapes"
            )


def _plain(value: Any) -> str | int | None:
    """A table gives whole numbers as floats or as text."""
    text = "" if value is None or value != value else str(value).strip().removesuffix(".0")
    return (
        int(text) if text.isdecimal() and text.isascii() else str(value).strip() if text else None
    )


def _in_order(value: str | int | None) -> tuple[bool, Any]:
    return isinstance(value, str), value


def _listed(value: str | int | None, classes: Listing, *, by_code: bool) -> int | None:
    if str(value).casefold() in (_QUPATHS_VOID, IGNORE_NAME):
        return VOID
    if (label := classes.table.find(str(value))) is not None:
        return label
    return classes.ids.get(value) if by_code and isinstance(value, int) else None


def _label(value: str | int | None, classes: Listing, findings: Findings) -> int:
    if (label := _listed(value, classes, by_code=True)) is not None:
        return label
    if classes.lines and isinstance(value, int):
        raise ValueError(f"shapes have the class {value}, which has no name in {classes.source}")
    if classes.lines:
        findings.warnings.append(f"the shapes' class {value!r} is not in {classes.source}")
    return 0 if value == 0 else classes.add(value, findings)


def _note_codes(classes: Listing, labels: Sequence[int], columns: Sequence[Sequence[Any]]) -> None:
    """From the first column that has one number for each class."""
    for column in columns:
        pairs = {(code, label) for code, label in zip(column, labels, strict=True) if label != VOID}
        is_code = all(isinstance(code, int) and code <= _LARGEST_CODE for code, _ in pairs)
        if is_code and len(pairs) == len(dict(pairs)) == len(set(labels) - {VOID}):
            classes.ids |= dict(pairs)
            return
