"""The commands of incremental protocols: `run`, `demo`, and `report`, which never loads torch."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from segacil_ext.cli import options, output
from segacil_ext.cli.options import HEAD, MACHINE, among, option
from segacil_ext.errors import warn
from segacil_ext.experiment.report import gather
from segacil_ext.experiment.tables import FORMATS
from segacil_ext.settings import (
    HeadSettings,
    ModelSettings,
    Order,
    Resources,
    RunSettings,
    TrainingSettings,
    choice,
    run_settings,
)

_PROTOCOL, _SCORING, _TRAINING = "Protocol", "Scoring", "Base training"


def run(
    data: Annotated[
        Path, typer.Option(help="A labelled folder with splits, such as train/ and test/.")
    ],
    out: Annotated[Path, typer.Option(help="The run's folder. A run found there is resumed.")],
    download: Annotated[bool, typer.Option("--download", help="Fetch VOC if absent.")] = False,
    recipe: Annotated[str, typer.Option(help="default or paper. Flags override it.")] = "default",
    encoder: Annotated[
        str | None,
        option(
            "Options",
            "dinov2_small or _base; timm:NAME; hf:OWNER/MODEL; deeplabv3_resnet101, "
            "_resnet50 or _resnet18; the path of a trained one; or none.",
            RunSettings.encoder,
        ),
    ] = None,
    encoder_precision: options.EncoderPrecision = None,
    features: options.Features = None,
    scale: options.Scale = None,
    emphasis: options.Emphasis = None,
    min_pixels: options.MinPixels = None,
    revisit: options.Revisit = None,
    task: Annotated[
        str | None, option(_PROTOCOL, "M-N (M classes, then N a step) or joint.", RunSettings.task)
    ] = None,
    setting: Annotated[
        str | None,
        option(_PROTOCOL, "sequential, disjoint, overlap or domain.", RunSettings.setting),
    ] = None,
    class_order: Annotated[
        str | None, option(_PROTOCOL, "Names or ids, separated by commas; or one number, a seed.")
    ] = None,
    domain_order: Annotated[
        str | None, option(_PROTOCOL, "Folders' names, separated by commas; or a seed.")
    ] = None,
    val: Annotated[Path | None, option(_SCORING, "Score on this folder.", "the val split")] = None,
    fold: Annotated[
        str | None, option(_SCORING, "K/N: hold out the Kth of every N training images, to score.")
    ] = None,
    score_background: Annotated[
        bool | None,
        option(_SCORING, "Off ignores the pixels of id 0, as MiB does on ADE20K.", "on"),
    ] = None,
    future_classes: Annotated[
        str | None,
        option(
            _SCORING, "ignore, or score as background as PLOP does.", RunSettings.future_classes
        ),
    ] = None,
    score_steps: Annotated[
        bool | None, option(_SCORING, "Off scores only the last step, which is quicker.", "on")
    ] = None,
    image_size: Annotated[
        int | None,
        option(
            _PROTOCOL,
            "Learn and score centre squares of this size; 0 for whole images.",
            RunSettings.image_size,
        ),
    ] = None,
    head_kind: Annotated[
        str | None, option(HEAD, "analytic, dyson or finetune.", RunSettings.head_kind, "--head")
    ] = None,
    width: options.Width = None,
    gamma: options.Gamma = None,
    precision: options.Precision = None,
    seed: options.Seed = None,
    balance: options.Balance = None,
    calibrate: Annotated[
        bool | None, option(HEAD, "Scale each class by its score on its own pixels.", "on")
    ] = None,
    refine: Annotated[
        bool | None, option(HEAD, "Move the scores' edges onto the image's.", "on")
    ] = None,
    propagate: options.Propagate = None,
    pseudo_labels: Annotated[
        bool | None, option(HEAD, "Let the model label old classes.", "on")
    ] = None,
    backfill: options.Backfill = None,
    tau: Annotated[
        float | None, option(HEAD, "Take pseudo-labels as the paper does, from this confidence on.")
    ] = None,
    backbone_weights: Annotated[
        str | None,
        option(
            _TRAINING,
            "torchvision, hf:OWNER/MODEL, a file, or none.",
            TrainingSettings.backbone_weights,
        ),
    ] = None,
    freeze_backbone: Annotated[
        bool | None, option(_TRAINING, "Train only the decoder.", "off")
    ] = None,
    output_stride: Annotated[int | None, option(_TRAINING, "8 or 16.", "by encoder")] = None,
    atrous_rates: Annotated[
        str | None, option(_TRAINING, "Separated by commas.", "by encoder")
    ] = None,
    epochs: Annotated[
        int | None, option(_TRAINING, "Passes over the images.", "by encoder")
    ] = None,
    batch_size: Annotated[int | None, option(_TRAINING, "Crops in a batch.", "by encoder")] = None,
    crop_size: Annotated[int | None, option(_TRAINING, "A crop's side.", "by encoder")] = None,
    learning_rate: Annotated[
        float | None,
        option(_TRAINING, "The backbone gets a tenth.", TrainingSettings.learning_rate),
    ] = None,
    momentum: Annotated[
        float | None, option(_TRAINING, "SGD's.", TrainingSettings.momentum)
    ] = None,
    weight_decay: Annotated[
        float | None, option(_TRAINING, "SGD's.", TrainingSettings.weight_decay)
    ] = None,
    unlabelled: options.Unlabelled = None,
    threshold: options.Threshold = None,
    voc_colours: options.VocColours = False,
    outside: options.Outside = None,
    channels: options.Channels = None,
    levels: options.Range = None,
    band_ranges: options.BandRanges = None,
    device: options.Device = None,
    workers: Annotated[int | None, option(MACHINE, "Processes that make training crops.")] = None,
    cache: Annotated[bool, option(MACHINE, "Keep features on disk.", "on")] = Resources.cache,
    cache_dir: Annotated[
        Path | None, option(MACHINE, "Where; runs may share one.", "OUT/cache")
    ] = None,
    cache_size: Annotated[
        float, option(MACHINE, "Its limit in GB.", Resources.cache_size)
    ] = Resources.cache_size,
) -> None:
    """Run a class-incremental protocol and report mIoU step by step."""
    given = options.given(locals())
    readers = {
        "class_order": _order,
        "domain_order": _order,
        "atrous_rates": _integers,
        "fold": _fold,
    }
    given |= {name: readers[name](name, given[name]) for name in given.keys() & readers}
    training = among(given, TrainingSettings)
    head = among(given, HeadSettings)
    flags = among(given, RunSettings) | among(given, ModelSettings) | head | training
    settings, resources = run_settings(recipe, **flags), Resources(**among(given, Resources))

    from segacil_ext.experiment.run import Run
    from segacil_ext.workflows import devices

    with devices.joined(devices.choose_device(device)) as team:
        output.speak_if(team.leads)
        job = Run(data, out, settings, resources, output.ConsoleProgress(), team, download=download)
        if job.given_encoder and training:
            _warn_unused(f"{encoder} is trained already", training)
        if unused := head.keys() - set(job.head_type.run_settings):
            _warn_unused(f"the head is {head_kind}", sorted(unused))
        results = job.execute()
    _show_steps(results)
    if error := results["steps"][-1].get("miou_error"):
        output.show(
            f"By chance of the validation images, the last mIoU is uncertain by ± {error:.1f}"
        )
    output.show(f"Results, model and figures are in {out}")


def demo(
    out: Annotated[Path, typer.Option(help="The folder to write.")] = Path("runs/demo"),
    learn: Annotated[bool, typer.Option(help="Off only draws the shapes, in OUT/shapes.")] = True,
) -> None:
    """Learn drawn shapes step by step, and show that this equals learning them at once."""
    if not learn:
        from segacil_ext.experiment.demo_data import draw_demo

        output.show(f"Drew labelled shapes in {draw_demo(out)}")
        return

    from segacil_ext.experiment.demo import run_demo

    comparison = run_demo(out, output.ConsoleProgress())
    for title, results in (("Step by step", comparison.in_steps), ("At once", comparison.joint)):
        output.show(title)
        _show_steps(results)
    if not comparison.equal_sums:
        raise ValueError("the steps and joint learning ended with different sums; this is a bug")
    output.show(
        "The steps equal joint learning: the sums are the same to the last bit, and the weights "
        f"differ by {comparison.weight_difference:g}.\nSee {out / 'steps' / 'examples.png'}"
    )


def report(
    runs: Annotated[list[Path], typer.Argument(help="Runs' folders, or their results.json.")],
    format_: Annotated[
        str, typer.Option("--format", help="text, markdown, csv or latex.")
    ] = "text",
    plot: Annotated[
        Path | None, typer.Option(help="Also draw mIoU by step, as a PNG, PDF or SVG.")
    ] = None,
) -> None:
    """Make one table of many runs, with mean and deviation over seeds and class orders."""
    choice("the format", format_, FORMATS)
    rows = gather(runs)
    if plot:
        from segacil_ext.experiment.figures import plot_curves
        from segacil_ext.outputs.folder import output_file

        with output_file(plot, "plot") as staged:
            plot_curves({row.label: row.curve for row in rows}, staged)
    output.show(FORMATS[format_](rows).removesuffix("\n"))


def _warn_unused(reason: str, names: Iterable[str]) -> None:
    warn(f"{reason}, so these do nothing: {', '.join(map(output.flag, names))}")


def _integers(name: str, text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.replace(",", " ").split()))
    except ValueError:
        raise ValueError(
            f"{output.flag(name)} takes integers separated by commas, not {text!r}"
        ) from None


def _order(name: str, text: str) -> Order | None:
    """Ids may also be a Python list, as papers' code has them."""
    if seed := re.fullmatch(r"\s*(?:seed[:= ]\s*)?([0-9]{1,9})\s*", text):
        return int(seed[1])
    if re.fullmatch(r"[][()0-9,\s]*", text):
        return tuple(re.findall("[0-9]+", text)) or None
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return tuple(word.strip() for row in rows for word in row if word.strip()) or None


def _fold(name: str, text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)):
        raise ValueError(f"{output.flag(name)} takes K/N, such as 1/3, not {text!r}")
    return int(found[1]), int(found[2])


def _show_steps(results: dict[str, Any]) -> None:
    rows = [
        (
            str(number),
            output.some_names(
                step.get("domains") or step["classes"],
                "domains" if "domains" in step else "classes",
            ),
            str(step["train_images"]),
            *(output.percentage(step["miou"][group]) for group in ("old", "new", "all")),
        )
        for number, step in enumerate(results["steps"], 1)
    ]
    output.show_table(("step", "adds", "images", "old", "new", "all"), rows, text=2)
