"""A model as one ONNX graph, from an image of any size to its mask."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import onnx
import onnxruntime
import torch
from torch.nn.functional import interpolate

from segacil_ext import __version__
from segacil_ext.encoders.base import Encoder
from segacil_ext.export.assembly import Assembly
from segacil_ext.files.atomic import write_file
from segacil_ext.scoring.upsampling import Piece
from segacil_ext.segmenter import Segmenter

# A score near a tie may fall the other way in another runtime's float32, but no more than that.
_LEAST_AGREEMENT = 0.99
_TEST_SIZES = ((97, 150), (301, 246), (60, 610))  # the last takes two tiles
_LONGEST_TEST = 2**11


def export_onnx(model: Segmenter, path: Path) -> str:
    """Writes the graph if it predicts as `model` does in float32, and says how closely it does."""
    intake = model.intake
    if intake.extras:
        raise ValueError("a model of more than three bands cannot be exported to ONNX")
    with _in_float32(model) as precision:
        graph = _graph(model).SerializeToString()
        agreement = _checked_agreement(model, graph)
    write_file(path, graph)
    report = f"Under onnxruntime, {agreement:.2%} of the test images' pixels agree"
    if intake.ranges or intake.channels != (0, 1, 2):
        bands = ", ".join(str(band + 1) for band in intake.channels)
        report += f". Give it the bands {bands} as bytes"
    if intake.ranges:
        report += f". {intake.describe()}"
    if precision != "float32":
        report += f". The graph's encoder is float32, where the model's is {precision}"
    return report


def _graph(model: Segmenter) -> onnx.ModelProto:
    """The recipe's way to scores, through the scorer's stages."""
    assembly, scorer = Assembly(), model.scorer()
    graph = assembly.finish(scorer.recipe.trace(assembly, scorer.head, scorer.traced_stages))
    graph.producer_name, graph.producer_version = "segacil_ext", __version__
    graph.doc_string = "From a uint8 RGB image, (3, H, W), to its mask of class ids, (H, W)."
    about = {
        "class_names": model.class_names,
        "colours": model.colours,
        "images": asdict(model.intake),
    }
    onnx.helper.set_model_props(graph, {name: json.dumps(value) for name, value in about.items()})
    return graph


@contextmanager
def _in_float32(model: Segmenter) -> Iterator[str]:
    """Another runtime has no copy of our int8 kernels, and float32 is what they approximate."""
    encoder = model.encoder
    assert isinstance(encoder, Encoder)
    own, encoder.precision = encoder.precision, "float32"
    try:
        yield own
    finally:
        encoder.precision = own


def _checked_agreement(model: Segmenter, graph: bytes) -> float:
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    generator = torch.Generator().manual_seed(0)
    equal = pixels = 0
    for sides in _TEST_SIZES:
        size = [min(round(side / (model.scale or 1)), _LONGEST_TEST) for side in sides]
        blotches = torch.randint(256, (1, 3, 4, 5), generator=generator, dtype=torch.uint8)
        image = interpolate(blotches, size, mode="nearest")[0]
        mask, scores = map(torch.from_numpy, session.run(None, {"image": image.numpy()}))
        (own,), scores = model(image[None]), Piece.whole(scores, *size).upsampled()
        equal += int((mask == own.argmax(0)).sum())
        pixels += mask.numel()
        # These images may be all background, so the scores have to agree as well.
        learned = model.head.counts > 0
        error = (scores - own)[learned].norm() / own[learned].norm()
        if not (error < 1 - _LEAST_AGREEMENT and equal >= _LEAST_AGREEMENT * pixels):
            raise ValueError(
                f"under onnxruntime the scores differ from ours by {error:.1%}, and "
                f"{equal / pixels:.1%} of the pixels agree, so nothing was written"
            )
    return equal / pixels
