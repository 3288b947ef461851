"""What a recipe may ask of a graph that takes an image of any size. `export` supplies one."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from torch import Tensor

from segacil_ext.encoders.preprocessing import Preprocessing
from segacil_ext.raster.windows import Size

# What the stages may read beside the scores: the "picture" under them and, where the image is seen
# whole, its (h, w, d) "cells".
Guides = Mapping[str, Tensor]
Stages = Callable[[Tensor, Guides], Tensor]


class Graph(Protocol):
    """Its values go by name. A function is traced on examples, which follow from the first."""

    image: str

    def seen(self, bounds: Preprocessing) -> str:
        """The image as `bounds` gives it, in floats."""

    def canvas(self, scale: float, example: Size) -> str:
        """The image at that scale, as `Raster.resized` gives it."""

    def call(self, function: Callable[..., Any], *inputs: str, **how: Any) -> list[str]:
        """`weights` is any module that the function calls. With `follows_sizes=False`, the sizes
        that it reads become constants."""

    def map(self, function: Callable[..., Any], *inputs: str, **how: Any) -> str:
        """`call` on each slice along the first dimension in turn. The results are stacked."""
