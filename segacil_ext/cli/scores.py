"""What `evaluate` prints."""

from collections.abc import Iterator
from typing import Any

from segacil_ext.cli import output

_MEASURES = {"iou": "IoU", "dice": "Dice", "precision": "precision", "recall": "recall"}
_HELD = {"images": "whole images", "blocks": "strips", "regions": "whole strokes or polygons"}
_WIDEST_MATRIX = 12  # classes
_CONFUSIONS_SHOWN = 10


def show_scores(scores: dict[str, Any]) -> None:
    rows = [
        (name, *(output.percentage(scores[measure][name]) for measure in _MEASURES))
        for name in scores["iou"]
    ]
    output.show_table(("class", *_MEASURES.values()), rows, text=1)
    _show_confusion(scores["confusion"]["classes"], scores["confusion"]["pixels"])
    if scores["objects"]:
        _show_objects(scores["objects"]["classes"])
    output.show("The worst images")
    worst = [(one["image"], output.percentage(one["miou"])) for one in scores["worst_images"]]
    measure = "IoU on the strokes" if scores["on_strokes"] else "mIoU"
    output.show_table(("image", measure), worst, text=1)
    if held := scores["held_out"]:
        output.show(
            f"The model has learned {held['images']} of these images, so each was scored by a head "
            f"that has not: {_HELD[held['by']]} were held out, in {held['folds']} folds"
        )
    if scores["on_strokes"]:
        output.show("Only strokes or polygons are labelled. Whole images may score far otherwise")
    kappa = "-" if scores["kappa"] is None else f"{scores['kappa']:.3f}"
    output.show(f"Overall accuracy {output.percentage(scores['accuracy'])}, kappa {kappa}")
    output.show(f"{measure} {output.percentage(scores['miou']['all'])}")


def _show_objects(classes: dict[str, Any]) -> None:
    def cells(own: dict[str, Any]) -> Iterator[str]:
        yield from (f"{own[key]:,}" for key in ("true", "found"))
        for keys, form in (
            (("precision", "recall", "f1"), ".2f"),
            (("count_error", "median_size_error"), "+.0%"),
        ):
            yield from ("-" if own[key] is None else format(own[key], form) for key in keys)

    output.show("Objects, which match at an IoU of 0.5")
    headers = "class", "true", "found", "precision", "recall", "F1", "count", "median size"
    output.show_table(headers, [(name, *cells(own)) for name, own in classes.items()], text=1)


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
