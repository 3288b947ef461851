"""The graph of a model whose encoder sees the image whole."""

import torch
from torch import Tensor, nn

from segacil_ext.encoders.preprocessing import THINNEST
from segacil_ext.export.assembly import Assembly, exported
from segacil_ext.segmenter import Segmenter, propagation, refinement

# `Preprocessing`, in ONNX's own text form.
_SCALING = """
scaling (uint8[3, height, width] image) => (float[1, 3, h, w] seen, int64[2] size) {{
    size = Shape <start = 1> (image)
    sides = Cast <to = 11> (size)
    {sizing}
    front = Constant <value_ints = [1, 3]> ()
    shape = Concat <axis = 0> (front, new_size)
    first = Constant <value_ints = [0]> ()
    white = Constant <value_float = 255.0> ()
    batch = Unsqueeze (image, first)
    levels = Cast <to = 1> (batch)
    floats = Div (levels, white)
    seen = Resize <mode = "linear", antialias = 1, exclude_outside = 1> (floats, , , shape)
}}
"""

_WITHIN_BOUNDS = """
    pixels = ReduceProd <keepdims = 0> (sides)
    least = Constant <value = double {{{min_pixels}}}> ()
    most = Constant <value = double {{{max_pixels}}}> ()
    longest = Constant <value = double {{{longest}}}> ()
    multiple = Constant <value = double {{{multiple}}}> ()
    one = Constant <value = double {{1}}> ()
    wanted = Clip (pixels, least, most)
    ratio = Div (wanted, pixels)
    scale = Sqrt (ratio)
    scaled = Mul (sides, scale)
    bounded = Min (scaled, longest)
    cells = Div (bounded, multiple)
    rounded = Round (cells)
    some = Max (rounded, one)
    new_sides = Mul (some, multiple)
    new_size = Cast <to = 7> (new_sides)
"""
_SQUARE = "new_size = Constant <value_ints = [{side}, {side}]> ()"

_CHOOSING = """
choosing (float[classes, rows, columns] grid, int64[2] full) => (int64[height, width] mask) {
    classes = Shape <end = 1> (grid)
    full_shape = Concat <axis = 0> (classes, full)
    upsampled = Resize <mode = "linear"> (grid, , , full_shape)
    mask = ArgMax <axis = 0, keepdims = 0> (upsampled)
}
"""


class _Scores(nn.Module):
    """From the image as the encoder sees it to the scores of its one `Piece`."""

    def __init__(self, model: Segmenter) -> None:
        super().__init__()
        decoder = model.decoder()
        self.encoder, self.refine, self.propagate = model.encoder, decoder.refine, decoder.propagate
        self.head = model.head.without_sums().traceable(decoder.factors)

    def forward(self, seen: Tensor) -> Tensor:
        features = self.encoder(seen)[0]
        scores: Tensor = self.head(rows := features.flatten(1).T)
        if self.propagate:
            few = torch.full((), rows.shape[0]) <= propagation.MOST_CELLS
            scores = propagation.propagate(scores, rows).where(few, scores)
        scores = scores.T.reshape(-1, *features.shape[1:])
        return refinement.refine_whole(scores, seen[0]) if self.refine else scores


def add_parts(assembly: Assembly, model: Segmenter, image: str) -> list[str]:
    """Returns the names of the mask and the scores."""
    bounds = model.preprocessing
    sizing = (_SQUARE if bounds.side else _WITHIN_BOUNDS).format(
        **vars(bounds), longest=bounds.max_pixels / THINNEST
    )
    seen, size = assembly.call(_SCALING.format(sizing=sizing), image)
    example = torch.zeros(1, 3, *bounds.size(230, 310))
    middle = exported(_Scores(model), example, free=[() if bounds.side else (2, 3)])
    (scores,) = assembly.call(middle, seen)
    return [*assembly.call(_CHOOSING, scores, size), scores]
