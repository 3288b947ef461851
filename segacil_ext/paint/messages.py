"""What the page may send. page/types.d.ts has the same shapes."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from segacil_ext.labels.classes import VOID
from segacil_ext.settings import MAX_PIXELS

Coordinate = Annotated[float, Field(ge=-MAX_PIXELS, le=MAX_PIXELS)]
Point = tuple[Coordinate, Coordinate]  # across and down, in the image's pixels
Label = Annotated[int, Field(ge=0, le=VOID)]  # a class's id, or VOID to erase
Name = Annotated[str, Field(max_length=100)]

_MOST_POINTS, _WIDEST_BRUSH = 2000, 2000


class _Message(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class _Edit(_Message):
    key: Annotated[str, Field(min_length=1, max_length=64)]  # so that one sent twice counts once


class Stroke(_Edit):
    kind: Literal["stroke"]
    image: int
    label: Label
    size: Annotated[int, Field(ge=1, le=_WIDEST_BRUSH)]
    points: Annotated[list[Point], Field(min_length=1, max_length=_MOST_POINTS)]


class Polygon(_Edit):
    kind: Literal["polygon"]
    image: int
    label: Label
    points: Annotated[list[Point], Field(min_length=3, max_length=_MOST_POINTS)]


class Accept(_Edit):
    """The predicted region around a point, if it is still of the class that the user saw."""

    kind: Literal["accept"]
    image: int
    label: Label
    point: Point


class AddClass(_Edit):
    kind: Literal["add"]
    name: Name


class ChangeClass(_Edit):
    kind: Literal["change"]
    label: Label
    name: Name | None = None
    colour: Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")] | None = None


class JoinClass(_Edit):
    kind: Literal["join"]
    label: Label
    target: Label


class Travel(_Edit):
    kind: Literal["undo", "redo"]


Edit = Stroke | Polygon | Accept | AddClass | ChangeClass | JoinClass | Travel
EDIT: TypeAdapter[Edit] = TypeAdapter(Annotated[Edit, Field(discriminator="kind")])


class Look(_Message):
    """What is in view, as two corners."""

    image: int
    box: tuple[Point, Point]


class Export(_Message):
    masks: bool
    pixel_size: Annotated[float, Field(gt=0, le=1e100)] | None = None
