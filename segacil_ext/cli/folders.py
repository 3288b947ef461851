"""The commands that take a user's own images: learn, forget, predict and evaluate."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from segacil_ext.cli import options, output
from segacil_ext.cli.scores import show_scores
from segacil_ext.settings import HeadSettings, LearnSettings, MaskSettings, real

Data = Annotated[
    Path,
    typer.Option(
        help="images/, masks/ and classes.txt; or another layout, such as VOC, COCO or YOLO.",
        show_default=False,
    ),
]
Images = Annotated[list[Path], typer.Argument(help="Images, or folders of them.")]


def learn(
    model: options.Model,
    data: Data,
    encoder: options.Encoder = None,
    encoder_precision: options.EncoderPrecision = None,
    features: options.Features = None,
    scale: options.Scale = None,
    emphasis: options.Emphasis = None,
    max_pixels: Annotated[
        int | None, options.option("Options", "Larger images are scaled down.", "by encoder")
    ] = None,
    min_pixels: options.MinPixels = None,
    split: options.Split = LearnSettings.split,
    revisit: Annotated[
        bool | None,
        options.option(
            "Options",
            "Off, known images count once more. On, every class is marked sooner or later, so "
            "nothing is guessed.",
            "relabel known images, and guess the rest",
        ),
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Count known images twice.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Each mask stands for all of a known image's classes.")
    ] = False,
    ledger: Annotated[
        bool | None, options.option("Options", "Record images, to replace or forget them.", "on")
    ] = None,
    step_out: Annotated[
        Path | None, typer.Option(help="Keep this step in a file, for `segacil subtract`.")
    ] = None,
    unlabelled: options.Unlabelled = None,
    threshold: options.Threshold = None,
    voc_colours: options.VocColours = False,
    outside: options.Outside = None,
    objects: options.Objects = False,
    channels: options.Channels = None,
    levels: options.Range = None,
    band_ranges: options.BandRanges = None,
    clip: options.Clip = None,
    width: options.Width = None,
    gamma: options.Gamma = None,
    precision: options.Precision = None,
    balance: options.Balance = None,
    seed: options.Seed = None,
    backfill: options.Backfill = None,
    device: options.Device = None,
) -> None:
    """Teach MODEL the classes of a folder. The first step creates it."""
    flags = options.given(locals())
    head = options.among(flags, HeadSettings)
    settings = LearnSettings(**options.among(flags, LearnSettings), head=head)

    from segacil_ext.workflows import devices
    from segacil_ext.workflows.learn import learn

    place = devices.choose_device(device)
    with devices.joined(place) as team:
        output.speak_if(team.leads)
        learned, report = learn(model, data, settings, place, output.ConsoleProgress(), team)
    steps = output.count(len(learned.history.steps), "step")
    has = f"{model} has {output.count(len(learned.class_names), 'class')}, from {steps}"
    images = f"{report.new} new, {report.changed} changed, {report.unchanged} unchanged"
    step = learned.history.steps[-1]
    added = f"new: {', '.join(step.added)}" if step.added else "no new class"
    taught = output.count(report.new + report.changed, "image")
    done = f"Learned {taught} ({added})" if report.new + report.changed else "Nothing to learn"
    output.show(f"{done}. Images: {images}. {has}")
    if learned.ledger:
        output.show(f"For a held-out score: {_evaluation(model, data, settings)}")


def _evaluation(model: Path, data: Path, settings: LearnSettings) -> str:
    return shlex.join(
        ["segacil", "evaluate", str(model), "--data", str(data), "--split", settings.split]
    )


def forget(model: options.Model, images: Images, device: options.Device = None) -> None:
    """Take images out of MODEL, as if it had never learned them. No masks are needed."""
    from segacil_ext.workflows.devices import choose_device
    from segacil_ext.workflows.model_file import editing

    place, progress = choose_device(device), output.ConsoleProgress()
    with editing(model, progress) as segmenter, progress.busy("Forgetting"):
        count = segmenter.to(place).forget(images)
    output.show(f"{model} has forgotten {output.count(count, 'image')}")


def predict(
    model: options.Model,
    images: Images,
    out: Annotated[Path, typer.Option(help="The folder for the masks.", show_default=False)],
    overlays: Annotated[bool, typer.Option(help="Also write tinted images with a legend.")] = True,
    confidence: Annotated[
        bool, typer.Option("--confidence", help="Also write a grey map of how sure each pixel is.")
    ] = False,
    objects: Annotated[
        bool,
        typer.Option("--objects", help="Count and measure objects, though MODEL has learned none."),
    ] = False,
    min_area: Annotated[
        float | None,
        typer.Option(help="Of an object, in the unit of its area.", show_default="as learned"),
    ] = None,
    polygons: Annotated[
        bool, typer.Option("--polygons", help="Also write each region's outline, as GeoJSON.")
    ] = False,
    pixel_size: Annotated[
        str | None,
        typer.Option(help="As in 0.5, 0.5um or 0.25x0.5um.", show_default="each file's own"),
    ] = None,
    balance: options.OtherBalance = None,
    scale: options.OtherScale = None,
    levels: options.OtherRange = None,
    device: options.Device = None,
) -> None:
    """Write a mask for each image, map or stack, and a table of the classes' areas."""
    from segacil_ext.raster.grid import given_scale

    size = None if pixel_size is None else given_scale(pixel_size)
    min_area = min_area and real("the least area", min_area)

    from segacil_ext.outputs import jobs
    from segacil_ext.workflows.model_file import open_to_predict, reading_of
    from segacil_ext.workflows.predict import planned, predict

    objects = objects or min_area is not None or reading_of(model)[1]
    with planned(
        jobs.named_images(images),
        out,
        overlays=overlays,
        confidence=confidence,
        polygons=polygons,
        objects=objects,
    ) as made:
        segmenter = open_to_predict(model, device, balance, scale, levels)
        predict(segmenter, made, size, output.ConsoleProgress(), min_area)
    for job, entry in made.written.items():
        if entry.stem != job.stem or Path(job.stem).name != job.image.stem:
            mask = out / entry.files[0]
            output.note(f"Another image has the stem of {job.image}, so its mask is {mask}")
    for problem in made.problems:
        output.show_error(problem)
    if masks := sum(len(job.slices) for job in made.written):
        tables = " and ".join(sorted(made.folder.manifest.tables.values()))
        output.show(f"Wrote {output.count(masks, 'mask')} to {out}, and {tables}")
    raise typer.Exit(bool(made.problems))


def evaluate(
    model: options.Model,
    data: Data,
    split: options.Split = "val",
    json: options.Json = False,
    hold_out: Annotated[
        bool, typer.Option(help="Score each image that MODEL has learned as if it had not.")
    ] = True,
    balance: options.OtherBalance = None,
    scale: options.OtherScale = None,
    levels: options.OtherRange = None,
    unlabelled: options.Unlabelled = None,
    threshold: options.Threshold = None,
    voc_colours: options.VocColours = False,
    outside: options.Outside = None,
    objects: options.Objects = False,
    device: options.Device = None,
) -> None:
    """Score MODEL on a labelled folder: each class, its confusions, and the worst images."""
    from segacil_ext.labels.folder import Folder
    from segacil_ext.workflows.evaluate import evaluate

    folder = Folder(
        data,
        split,
        output.ConsoleProgress(),
        masks=MaskSettings(unlabelled, threshold, voc_colours, outside, objects),
    )
    scores = evaluate(model, folder, device, balance, scale, levels, hold_out=hold_out)
    (output.show_json if json else show_scores)(scores)
