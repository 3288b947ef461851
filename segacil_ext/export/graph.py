"""The ONNX graph of a model."""

import json
from dataclasses import asdict

import onnx
from onnx import helper

from segacil_ext import __version__
from segacil_ext.export import tiled, whole
from segacil_ext.export.assembly import Assembly
from segacil_ext.segmenter import Segmenter

_SIGNATURE = """
segment (uint8[3, height, width] image)
    => (int64[height, width] mask, float[classes, rows, columns] scores)
"""


def build_graph(model: Segmenter) -> onnx.ModelProto:
    """Takes "image", uint8 (3, H, W). Gives "mask", (H, W), and "scores" on a grid over it."""
    assembly = Assembly(_SIGNATURE)
    add_parts = whole.add_parts if model.scale is None else tiled.add_parts
    graph = assembly.finish(*add_parts(assembly, model, "image"))
    graph.producer_name, graph.producer_version = "segacil_ext", __version__
    described = {
        "class_names": model.class_names,
        "colours": model.colours,
        "images": asdict(model.intake),
    }
    helper.set_model_props(graph, {name: json.dumps(value) for name, value in described.items()})
    return graph
