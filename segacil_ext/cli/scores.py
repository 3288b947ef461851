"""What `evaluate` prints."""

from typing import Any

from segacil_ext.cli import output

_MEASURES = {"iou": "IoU", "dice": "Dice", "precision": "precision", "recall": "recall"}
_WIDEST_MATRIX = 12  # classes
_CONFUSIONS_SHOWN = 10


def show_scores(scores: dict[str, Any]) -> None:
    rows = [
        (name, *(output.percentage(scores[measure][name]) for measure in _MEASURES))
        for name in scores["iou"]
    ]
    output.show_table(("class", *_MEASURES.values()), rows, text=1)
    _show_confusion(scores["confusion"]["classes"], scores["confusion"]["pixels"])
    output.show("The worst images")
    worst = [(one["image"], output.percentage(one["miou"])) for one in scores["worst_images"]]
    output.show_table(("image", "mIoU"), worst, text=1)
    output.show(f"mIoU {output.percentage(scores['miou']['all'])}")


def _show_confusion(names: list[str], pixels: list[list[int]]) -> None:
    """Columns go by id, since names would not fit."""
    shares = {
        true: [100 * n / sum(row) for n in row] for true, row in enumerate(pixels) if any(row)
    }
    if len(names) <= _WIDEST_MATRIX:
        output.show("What each class was predicted as, in percent of its pixels")
        rows = [(f"{n} {names[n]}", *(f"{s:.0f}" for s in row)) for n, row in shares.items()]
        output.show_table(("class", *map(str, range(len(names)))), rows, text=1)
        return
    errors = [(s, a, b) for a, row in shares.items() for b, s in enumerate(row) if s and a != b]
    largest = sorted(errors, reverse=True)[:_CONFUSIONS_SHOWN]
    output.show("The largest confusions, in percent of a class's pixels; --json has them all")
    listed = [(names[true], names[other], f"{share:.1f}") for share, true, other in largest]
    output.show_table(("class", "predicted as", "share"), listed, text=2)
