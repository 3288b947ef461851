"""The ONNX graph: torch exports its middle, and the two resizings around that are written out."""

import json

import onnx
import torch
from onnx import compose, helper, parser
from torch import Tensor, nn

from segacil_ext import __version__
from segacil_ext.encoders.preprocessing import THINNEST, Preprocessing
from segacil_ext.extras import quietly
from segacil_ext.segmenter import Segmenter, refinement

_OPSET = 18  # the first whose Resize can antialias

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
    """From the image as the encoder sees it to `Decoder.grid_scores`."""

    def __init__(self, model: Segmenter) -> None:
        super().__init__()
        decoder = model.decoder()
        self.encoder, self.refine = model.encoder, decoder.refine
        self.head = model.head.without_sums().traceable(decoder.factors)

    def forward(self, seen: Tensor) -> Tensor:
        features = self.encoder(seen)[0]
        scores: Tensor = self.head(features.flatten(1).T).T.reshape(-1, *features.shape[1:])
        return refinement.refine_whole(scores, seen[0]) if self.refine else scores


def build_graph(model: Segmenter) -> onnx.ModelProto:
    """Takes "image", uint8 (3, H, W). Gives "mask", (H, W), and "scores" on a coarser grid."""
    middle = _export(_Scores(model).eval(), model.preprocessing)

    def part(text: str) -> onnx.ModelProto:
        graph = parser.parse_graph(text)
        return helper.make_model(
            graph, ir_version=middle.ir_version, opset_imports=middle.opset_import
        )

    bounds = model.preprocessing
    sizing = (_SQUARE if bounds.side else _WITHIN_BOUNDS).format(
        **vars(bounds), longest=bounds.max_pixels / THINNEST
    )
    scaling = part(_SCALING.format(sizing=sizing))
    front = compose.merge_models(scaling, middle, [("seen", "middle/seen")])
    whole = compose.merge_models(
        front, part(_CHOOSING), [("scores", "grid"), ("size", "full")], outputs=["mask", "scores"]
    )
    whole.graph.output.sort(key=lambda output: output.name)
    whole.producer_name, whole.producer_version = "segacil_ext", __version__
    described = {"class_names": model.class_names, "colours": model.colours}
    helper.set_model_props(whole, {name: json.dumps(value) for name, value in described.items()})
    return whole


def _export(scores: nn.Module, preprocessing: Preprocessing) -> onnx.ModelProto:
    example = torch.zeros(1, 3, *preprocessing.size(230, 310))
    free = torch.export.Dim.AUTO
    with quietly():
        program = torch.onnx.export(
            scores,
            (example,),
            input_names=["seen"],
            output_names=["scores"],
            dynamic_shapes=None if preprocessing.side else ({2: free, 3: free},),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    middle: onnx.ModelProto = program.model_proto
    for node in middle.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    compose.add_prefix(middle, "middle/", rename_outputs=False, inplace=True)
    return middle
