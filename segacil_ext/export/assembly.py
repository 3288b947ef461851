"""Joins parts into one ONNX graph. Torch traces all but the resizing, whose sizes it cannot."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import TensorProto, compose, helper, numpy_helper, parser
from torch import Tensor, nn

from segacil_ext.encoders.preprocessing import THINNEST, Preprocessing
from segacil_ext.extras import quietly
from segacil_ext.raster.windows import Size

_OPSET = 18  # the first whose Resize can antialias
_IR_VERSION = 10

_SIGNATURE = """
segment ({}[{}, height, width] image)
    => (int64[height, width] mask, float[classes, rows, columns] scores) {{}}
"""
_EXAMPLE = 230, 310  # no two sizes that may differ are the same


class _Example(NamedTuple):
    """What torch is shown of a value."""

    shape: Sequence[int]
    dtype: torch.dtype
    free: Sequence[bool] = (False, True, True)  # whether each side may have another length


class Assembly:
    """A `features.recipe.Graph`."""

    def __init__(self, order: Sequence[int], dtype: torch.dtype) -> None:
        """`image` is the input's bands in that order. Floats go to the encoder as they are."""
        self._bands, self._dtype, self._takes_bytes = len(order), dtype, dtype == torch.uint8
        bands = max(order) + 1
        signature = _SIGNATURE.format("uint8" if self._takes_bytes else "float", bands)
        self._graph, self._numbers = parser.parse_graph(signature), count()
        self.image = "image" if bands == len(order) else self._op("Gather", "image", order, axis=0)
        self._examples = {self.image: _Example((self._bands, *_EXAMPLE), dtype)}
        self._weights: dict[object, str] = {}

    def seen(self, bounds: Preprocessing) -> str:
        op, sides, multiple = self._op, self._sides(), float(bounds.multiple)
        pixels = op("ReduceProd", sides, keepdims=0)
        wanted = op("Clip", pixels, float(bounds.min_pixels), float(bounds.max_pixels))
        scaled = op("Mul", sides, op("Sqrt", op("Div", wanted, pixels)))
        cells = op("Div", op("Min", scaled, bounds.max_pixels / THINNEST), multiple)
        size = [float(bounds.side)] * 2 if bounds.side else op("Mul", self._whole(cells), multiple)
        white = np.float32(255 if self._takes_bytes else 1)
        floats = op("Div", op("Cast", self.image, to=TensorProto.FLOAT), white)
        seen = self._resized(floats, size)
        self._examples[seen] = _Example((self._bands, *bounds.size(*_EXAMPLE)), torch.float32)
        return seen

    def canvas(self, scale: float, example: Size) -> str:
        """Pillow scales bytes across and then down, and rounds each time."""
        op = self._op
        levels = self.image if self._takes_bytes else op("Mul", self.image, np.float32(255))
        if scale != 1:
            levels = op("Cast", levels, to=TensorProto.FLOAT)
            for scales in ([1.0, scale], [scale, scale]):
                levels = self._resized(levels, self._whole(op("Mul", self._sides(), scales)))
                if self._takes_bytes:
                    levels = op("Floor", op("Add", levels, np.float32(0.5001)))
        canvas = op("Cast", levels, to=TensorProto.UINT8) if self._takes_bytes else levels
        self._examples[canvas] = _Example((self._bands, *example), self._dtype)
        return canvas

    def call(self, function: Callable[..., Any], *inputs: str, **how: Any) -> list[str]:
        part, made = self._traced(function, [self._examples[name] for name in inputs], **how)
        self._connect(inputs, part.input)
        self._graph.node.extend(part.node)
        outputs = [value.name for value in part.output]
        self._examples.update(zip(outputs, made, strict=True))
        return outputs

    def map(self, function: Callable[..., Any], *inputs: str, **how: Any) -> str:
        stacks = [self._examples[name] for name in inputs]
        slices = [_Example(shape[1:], dtype, free[1:]) for shape, dtype, free in stacks]
        part, ((shape, dtype, free),) = self._traced(function, slices, **how)
        stacked = self._op("Scan", *inputs, body=part, num_scan_inputs=len(inputs))
        self._examples[stacked] = _Example((stacks[0].shape[0], *shape), dtype, (True, *free))
        return stacked

    def finish(self, scores: str) -> onnx.ModelProto:
        """With the mask that `Piece.best_classes` makes of those."""
        op = self._op
        shape = op("Concat", op("Shape", scores, end=1), op("Shape", self.image, start=1), axis=0)
        mask = op("ArgMax", op("Resize", scores, "", "", shape, mode="linear"), axis=0, keepdims=0)
        self._connect([mask, scores], self._graph.output)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(self._graph, ir_version=_IR_VERSION, opset_imports=opsets)

    def _traced(
        self,
        function: Callable[..., Any],
        examples: Sequence[_Example],
        weights: nn.Module | None = None,
        follows_sizes: bool = True,
    ) -> tuple[onnx.GraphProto, list[_Example]]:
        """With examples of its outputs. Tracing reads no value, so the inputs are left empty."""
        dims = ([d for d, may in enumerate(one.free) if may and follows_sizes] for one in examples)
        free = tuple(dict.fromkeys(own, torch.export.Dim.AUTO) for own in dims)
        with quietly():
            program = torch.onnx.export(
                _Call(function, weights).eval(),
                tuple(torch.empty(one.shape, dtype=one.dtype) for one in examples),
                dynamic_shapes=(free,),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        assert program.exported_program is not None
        graph: onnx.GraphProto = program.model_proto.graph
        for one in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
            del one.metadata_props[:]  # stack traces, with this machine's paths
        # Torch gives sizes the same names in every part, and a runtime would take them to be equal.
        del graph.value_info[:]
        for value in (*graph.input, *graph.output):
            value.type.tensor_type.ClearField("shape")
        made = []
        for node in program.exported_program.graph.output_node().args[0]:
            shape, dtype = node.meta["val"].shape, node.meta["val"].dtype
            varies = [isinstance(side, torch.SymInt) or not follows_sizes for side in shape]
            made.append(_Example(list(map(int, shape)), dtype, varies))
        graph = compose.add_prefix_graph(graph, f"{next(self._numbers)}/")
        self._take_weights(graph)
        return graph, made

    def _take_weights(self, part: onnx.GraphProto) -> None:
        """Into the outer graph, where each stands once: every scale has the same encoder."""
        names = {}
        for tensor in part.initializer:
            key = (
                tensor.data_type,
                *tensor.dims,
                sha256(numpy_helper.to_array(tensor).tobytes()).digest(),
            )
            names[tensor.name] = self._weights.setdefault(key, tensor.name)
            if names[tensor.name] == tensor.name:
                self._graph.initializer.append(tensor)
        del part.initializer[:]
        for node in part.node:
            node.input[:] = [names.get(name, name) for name in node.input]

    def _op(self, kind: str, *inputs: object, **attributes: Any) -> str:
        """Adds one of ONNX's operators. An input that is no name becomes a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        name = f"{next(self._numbers)}/{kind}"
        self._graph.node.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def _constant(self, value: object) -> str:
        return self._op("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def _sides(self) -> str:
        return self._op("Cast", self._op("Shape", self.image, start=1), to=TensorProto.DOUBLE)

    def _whole(self, sizes: str) -> str:
        return self._op("Max", self._op("Round", sizes), 1.0)

    def _resized(self, planes: str, size: object) -> str:
        op = self._op
        shape = op("Concat", [1, self._bands], op("Cast", size, to=TensorProto.INT64), axis=0)
        linear = {"mode": "linear", "antialias": 1, "exclude_outside": 1}
        resized = op("Resize", op("Unsqueeze", planes, [0]), "", "", shape, **linear)
        return op("Squeeze", resized, [0])

    def _connect(self, names: Sequence[str], values: Sequence[onnx.ValueInfoProto]) -> None:
        for name, value in zip(names, values, strict=True):
            self._graph.node.append(helper.make_node("Identity", [name], [value.name]))


class _Call(nn.Module):
    """Torch traces a module, and takes the weights from those that it holds."""

    def __init__(self, function: Callable[..., Any], weights: nn.Module | None) -> None:
        super().__init__()
        self.function, self.weights = function, weights

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)
