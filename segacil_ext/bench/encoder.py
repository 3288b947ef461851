"""DINOv2-S in each precision, beside transformers' and onnxruntime's."""

import copy
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, interpolate

from segacil_ext.bench.timing import Case, Section, measure
from segacil_ext.encoders import hub, sources
from segacil_ext.encoders.from_transformers import TransformersEncoder
from segacil_ext.encoders.running import batch_size, encode
from segacil_ext.extras import quietly
from segacil_ext.ops.devices import has_bfloat16

_NAME, _SIZE = "dinov2_small", (378, 504)
_TITLE = f"DINOv2-S on images of {_SIZE[0]} × {_SIZE[1]}"


def encoding(device: torch.device, budget: float = 4) -> Section:
    try:
        own = sources.from_name(_NAME).to(device)
    except (OSError, ImportError) as error:
        return Section("encode", _TITLE, "images", [], [f"Left out: {error}"])
    variants = {}
    for precision in ("float32", *["bfloat16"] * has_bfloat16(device), "int8"):
        variants[precision] = copy.deepcopy(own)
        variants[precision].precision = precision
    images = _images(batch_size(variants.get("bfloat16", own), (3, *_SIZE))).to(device)
    truth = _encoded(own, images)

    def case(name: str, work: Callable[[], Tensor], *, ours: bool = False) -> Case:
        cosine = cosine_similarity(work().double(), truth.double()).mean()
        return Case(name, work, len(images), ours, max(0, 1 - float(cosine)))

    notes = ["The error is 1 less the mean cosine to the float32 features, on a generated image"]
    if find_spec("transformers"):
        snapshot = hub.fetch(str(own.spec.repository), own.spec.revision)
        known = {"config": snapshot.read(), "layout": "tokens", "prefix": 1}
        known["stride"] = own.preprocessing.multiple
        theirs = TransformersEncoder(replace(own.spec, architecture=known), snapshot).to(device)
        cases = [case("transformers float32", partial(_batched, theirs, images))]
        if "bfloat16" in variants:
            halved = partial(_batched, copy.deepcopy(theirs).bfloat16(), images.bfloat16())
            cases.append(case("transformers bfloat16", halved))
    else:
        cases = [case("torch float32", partial(_batched, own, images))]
        notes.append("transformers is left out: the `transformers` extra is not installed")
    if device.type == "cpu" and all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        cases.append(case("onnxruntime, dynamic int8", _dynamic_int8(own, images)))
    elif device.type == "cpu":
        notes.append("onnxruntime is left out: the `onnx` extra is not installed")
    for precision, variant in variants.items():
        cases.append(case(f"ours, {precision}", partial(_encoded, variant, images), ours=True))
    return Section("encode", _TITLE, "images", measure(cases, device, budget), notes)


def _images(count: int) -> Tensor:
    """Blotches at several scales, since a photograph's contrast is spread over all of them."""
    generator = torch.Generator().manual_seed(0)
    layers = (torch.rand(count, 3, side, side, generator=generator) for side in (4, 12, 40, 120))
    return torch.stack([interpolate(layer, _SIZE, mode="bilinear") for layer in layers]).mean(0)


def _encoded(encoder: nn.Module, images: Tensor) -> Tensor:
    return torch.cat(encode(encoder, list(images)))


@torch.inference_mode()
def _batched(encoder: nn.Module, images: Tensor) -> Tensor:
    features: Tensor = encoder(images)
    return features


def _dynamic_int8(encoder: nn.Module, images: Tensor) -> Callable[[], Tensor]:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Between its calls, its idle threads would take the cores from the next case.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    with tempfile.TemporaryDirectory() as folder, quietly():
        plain, quantised = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        program: Any = torch.onnx.export(encoder, (images,), input_names=["images"], verbose=False)
        graph = program.model_proto
        del graph.graph.value_info[:]  # the quantiser infers the shapes again, and trips over these
        plain.write_bytes(graph.SerializeToString())
        quantize_dynamic(plain, quantised, op_types_to_quantize=["MatMul"], per_channel=True)
        session = onnxruntime.InferenceSession(quantised, options, ["CPUExecutionProvider"])
    return lambda: torch.from_numpy(session.run(None, {"images": images.numpy()})[0])
