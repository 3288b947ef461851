"""A model as one ONNX graph, from an image of any size to its mask."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import onnx
import onnxruntime
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.preprocessing import as_floats
from segacil_ext.export.assembly import Assembly
from segacil_ext.features import Recipe
from segacil_ext.files.atomic import write_file
from segacil_ext.head.base import NEVER
from segacil_ext.labels.table import ClassTable
from segacil_ext.raster.raster import Raster
from segacil_ext.scoring.scorer import Scorer
from segacil_ext.scoring.upsampling import Piece
from segacil_ext.version import __version__

# A score near a tie may fall the other way in another runtime's float32, but no more than that.
_LEAST_AGREEMENT = 0.99
_TEST_SIZES = ((97, 150), (301, 246), (60, 610))  # the last takes two tiles
_LONGEST_TEST = 2**11

_SAMPLES, _SAMPLE_SIDE = ("astronaut", "chelsea", "immunohistochemistry"), 256  # scikit-image's
_MOST_IMAGES, _LONGEST_SIDE = 8, 768  # of the user's. A larger one's middle is compared

Run = Callable[[Tensor], list[Tensor]]  # from an image to its mask and its scores


def export_onnx(
    scorer: Scorer, classes: ClassTable, path: Path, images: Iterable[Raster] | None
) -> str:
    """Writes the graph if it predicts as the model does in float32, and says how far it agrees with
    the model as it is. The scorer's encoder becomes float32: no other runtime has our kernels."""
    encoder, intake = scorer.recipe.encoder, scorer.recipe.intake
    order, dtype = _order(scorer.recipe), torch.float32 if intake.floats == "raw" else torch.uint8
    bands = max(order) + 1
    given = _samples(bands) if images is None else map(_middle, islice(images, _MOST_IMAGES))
    compared = [_as(dtype, image[order]) for image in given]
    predicted = [_predicted(scorer, image, Piece.best_classes) for image in compared]
    precision = "float32"
    encoder.float()
    if isinstance(encoder, Encoder):
        precision, encoder.precision = encoder.precision, precision
    graph = _graph(scorer, classes, order, dtype).SerializeToString()
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])

    def run(image: Tensor) -> list[Tensor]:
        return list(map(torch.from_numpy, session.run(None, {"image": image[:bands].numpy()})))

    _check(scorer, run, order, dtype)
    write_file(path, graph)
    pairs = zip(compared, predicted, strict=True)
    agreement = (
        torch.cat([(run(image)[0] == own).flatten() for image, own in pairs]).double().mean()
    )
    which = f"{len(compared)} {'sample photographs' if images is None else 'of your images'}"
    lines = [f"Under onnxruntime, {agreement:.2%} of the pixels agree with predict, on {which}"]
    if len(torch.cat([own.unique() for own in predicted]).unique()) == 1:
        lines.append("The model finds only one class in those, so that says little")
    if dtype.is_floating_point:
        lines.append("Give it float32, prepared as the images that it has learned")
    elif intake.ranges or intake.extras or intake.channels != (0, 1, 2):
        numbers = ", ".join(str(band + 1) for band in (*intake.channels, *intake.extras)[:bands])
        lines.append(f"Give it the bands {numbers} as bytes")
    if intake.ranges:
        lines.append(intake.describe())
    if precision != "float32":
        lines.append(f"The graph's encoder is float32, where the model's is {precision}")
    return ". ".join(lines)


def _order(recipe: Recipe) -> list[int]:
    """The input's band for each of a raster's. A network of one or two is given only those."""
    count, own = 3 + len(recipe.intake.extras), recipe.encoder_bands()
    is_few = count == 3 and (own == 1 or (own == 2 and recipe.intake.bands == 2))
    return [band % own if is_few else band for band in range(count)]


def _graph(
    scorer: Scorer, classes: ClassTable, order: Sequence[int], dtype: torch.dtype
) -> onnx.ModelProto:
    """The recipe's way to scores, through the scorer's stages."""
    assembly = Assembly(order, dtype)
    try:
        graph = assembly.finish(scorer.recipe.trace(assembly, scorer.head, scorer.traced_stages))
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise ValueError(f"torch cannot export this encoder to ONNX: {cause}") from error
    graph.producer_name, graph.producer_version = "segacil_ext", __version__
    graph.doc_string = f"From an image, ({max(order) + 1}, H, W), to its mask of class ids, (H, W)."
    about = {
        "class_names": classes.names,
        "colours": classes.colours,
        "images": asdict(scorer.recipe.intake),
    }
    onnx.helper.set_model_props(graph, {name: json.dumps(value) for name, value in about.items()})
    return graph


def _check(scorer: Scorer, run: Run, order: list[int], dtype: torch.dtype) -> None:
    generator = torch.Generator().manual_seed(0)
    equal = pixels = 0
    for sides in _TEST_SIZES:
        size = [min(round(side / (scorer.recipe.scale or 1)), _LONGEST_TEST) for side in sides]
        blotches = torch.randint(256, (1, len(order), 4, 5), generator=generator, dtype=torch.uint8)
        mask, scores = run(
            image := _as(dtype, interpolate(blotches, size, mode="nearest")[0, order])
        )
        own = _predicted(scorer, image, Piece.upsampled)
        equal += int((mask == own.argmax(0)).sum())
        pixels += mask.numel()
        # These images may be all background, so the scores have to agree as well.
        learned = own.flatten(1).amin(1) > NEVER / 2
        error = (Piece.whole(scores, *size).upsampled() - own)[learned].norm() / own[learned].norm()
        if not (error < 1 - _LEAST_AGREEMENT and equal >= _LEAST_AGREEMENT * pixels):
            raise ValueError(
                f"under onnxruntime the scores differ from ours by {error:.1%}, and "
                f"{equal / pixels:.1%} of the pixels agree, so nothing was written"
            )


def _predicted(scorer: Scorer, image: Tensor, decide: Callable[[Piece], Tensor]) -> Tensor:
    return next(scorer.whole([(Raster(image), None)], decide))[0]


def _samples(bands: int) -> Iterator[Tensor]:
    from skimage import data

    for name in _SAMPLES:
        colours = Raster(torch.from_numpy(getattr(data, name)()).movedim(-1, 0))
        square = colours.resized(size := (_SAMPLE_SIDE, _SAMPLE_SIDE)).at_most(size)
        yield square[torch.arange(bands) % 3]


def _middle(raster: Raster) -> Tensor:
    down, across = (
        slice(max(0, side - _LONGEST_SIDE) // 2, min(side, (side + _LONGEST_SIDE) // 2))
        for side in raster.size
    )
    return raster.read((down, across)).cpu().contiguous()


def _as(dtype: torch.dtype, image: Tensor) -> Tensor:
    if dtype.is_floating_point:
        return as_floats(image).to(dtype)
    return (image * 255).round().clamp(0, 255).byte() if image.is_floating_point() else image
