"""Joins parts into one ONNX graph. Torch exports some, and others are written in ONNX's text."""

from collections.abc import Sequence

import onnx
import torch
from onnx import compose, helper, parser
from torch import Tensor, nn

from segacil_ext.extras import quietly

_OPSET = 18  # the first whose Resize can antialias
_IR_VERSION = 10


def exported(
    module: nn.Module, *examples: Tensor, free: Sequence[Sequence[int]]
) -> onnx.GraphProto:
    """`free` are the dimensions of each input that may have any size."""
    with quietly():
        program = torch.onnx.export(
            module.eval(),
            examples,
            dynamic_shapes=tuple(dict.fromkeys(dims, torch.export.Dim.AUTO) for dims in free),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    graph: onnx.GraphProto = program.model_proto.graph
    for node in graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    # Torch gives sizes the same names in every part, and a runtime would take them to be equal.
    del graph.value_info[:]
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.ClearField("shape")
    return graph


class Assembly:
    """A part is given the names of its inputs, and returns those of its outputs."""

    def __init__(self, signature: str) -> None:
        self._graph = parser.parse_graph(f"{signature} {{}}")
        self._parts = 0

    def call(self, part: onnx.GraphProto | str, *inputs: str) -> list[str]:
        own = self._named(parser.parse_graph(part) if isinstance(part, str) else part)
        self._connect(inputs, own.input)
        self._graph.node.extend(own.node)
        self._graph.initializer.extend(own.initializer)
        return [value.name for value in own.output]

    def map(self, part: onnx.GraphProto, *inputs: str) -> str:
        """Calls it on each slice along the first dimension in turn, and stacks the results."""
        body = self._named(part)
        stacked = f"{body.output[0].name}/stacked"
        scan = helper.make_node("Scan", inputs, [stacked], body=body, num_scan_inputs=len(inputs))
        self._graph.node.append(scan)
        return stacked

    def finish(self, *outputs: str) -> onnx.ModelProto:
        self._connect(outputs, self._graph.output)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(self._graph, ir_version=_IR_VERSION, opset_imports=opsets)

    def _named(self, part: onnx.GraphProto) -> onnx.GraphProto:
        self._parts += 1
        return compose.add_prefix_graph(part, f"{self._parts}/")

    def _connect(self, names: Sequence[str], values: Sequence[onnx.ValueInfoProto]) -> None:
        for name, value in zip(names, values, strict=True):
            self._graph.node.append(helper.make_node("Identity", [name], [value.name]))
