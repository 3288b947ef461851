"""Teaches a model file one folder, as one step."""

from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.identity import fingerprint
from segacil_ext.errors import about
from segacil_ext.files.atomic import real_path, writable
from segacil_ext.files.header import open_header
from segacil_ext.fit import FolderReport
from segacil_ext.head.analytic import AnalyticHead, exact
from segacil_ext.labels.folder import Folder
from segacil_ext.progress import Progress
from segacil_ext.segmenter import Segmenter, combining, load_encoder
from segacil_ext.segmenter.building import encoder_for, new_model
from segacil_ext.settings import (
    CHOSEN,
    ENCODER_DEFAULTS,
    HEAD_DEFAULTS,
    LEARN_ENCODER,
    HeadSettings,
    LearnSettings,
    ModelSettings,
    describe_scales,
)
from segacil_ext.team import Team
from segacil_ext.workflows import model_file
from segacil_ext.workflows.info import describe


def learn(
    path: Path,
    data: Path,
    settings: LearnSettings,
    device: torch.device,
    progress: Progress,
    team: Team,
) -> tuple[Segmenter, FolderReport]:
    """Creates the model at `path`, or adds a step to it. It is replaced whole or not at all."""
    step_out = settings.step_out
    _check_outputs(path, step_out)
    habits, objects = model_file.reading_of(path)
    folder = Folder(data, settings.split, progress, team, settings.masks).for_a_model(
        habits, objects=objects
    )
    folder.survey()
    with ExitStack() as locks:
        # In one order, so that two commands cannot wait for each other.
        for held in sorted(filter(None, [path, step_out]), key=real_path) if team.leads else ():
            locks.enter_context(model_file.holding(held, progress))
        if step_out and team.leads:
            _settle_step(path, step_out)  # what a kill has left
            locks.callback(_settle_step, path, step_out)
        _check_outputs(path, step_out)
        exists = team.share(path.exists())[0]
        with progress.busy("Loading the model"):
            model = Segmenter.load(path) if exists else first_model(settings, device, team)
        saved = _summary(model) if exists else None
        if exists:
            _apply(settings, model, path)
        model.to(device)
        model.suit(folder, settings.images)
        before, had = exact(model.head).learned() if step_out else None, model.object_sums
        report = model.learn(folder, settings.replace, again=settings.again)
        model.revisit = model.revisit or None  # only a promise is kept for later steps
        if team.leads and _summary(model) != saved:
            if step_out and before and report.new + report.changed:
                combining.save_step(model, before, _waiting(step_out), had)
            model_file.save_solved(model, path, progress)
    return model, report


def _summary(model: Segmenter) -> object:
    """Of all that `learn` can change."""
    steps = len(model.history.steps)
    return (
        model.checked_settings(),
        model.head.arguments(),
        model.class_names,
        model.intake,
        model.habits,
        steps,
    )


def _waiting(step_out: Path) -> Path:
    target = real_path(step_out)
    return target.with_name(f".{target.name}.waiting")


def _settle_step(path: Path, step_out: Path) -> None:
    """A step's file is written before its model, and gets its name only if the model holds it."""
    if not (waiting := _waiting(step_out)).exists():
        return
    with open_header(waiting) as header:
        step = header.settings()["id"]
    if not (path.exists() and any(own["id"] == step for own in describe(path)["steps"])):
        waiting.unlink()
    elif not step_out.exists():
        waiting.rename(real_path(step_out))


def _check_outputs(path: Path, step_out: Path | None) -> None:
    if real_path(path).is_file():
        writable(path)
    if step_out is not None:
        model_file.refuse_to_overwrite(step_out, "step_out")
        if real_path(step_out) == real_path(path):
            raise about(ValueError("the step's file must not be the model itself"), "step_out")


def first_model(settings: LearnSettings, device: torch.device, team: Team) -> Segmenter:
    encoder = encoder_for(settings.encoder or LEARN_ENCODER, settings.encoder_precision, device)
    encoder.precision = team.share(encoder.precision)[0]
    given = {k: v for k, v in ENCODER_DEFAULTS.get(encoder.name, {}).items() if k in CHOSEN}
    given |= settings.of_rows()
    own = ModelSettings(
        revisit=settings.revisit,
        ledger=settings.ledger is not False,
        backfill=settings.backfill is not False,
        **given,
    )
    of_head = HeadSettings(**{**HEAD_DEFAULTS[own.kind_of_row], **settings.head})
    bounds = settings.max_pixels, settings.min_pixels
    model = new_model(encoder, own, of_head, AnalyticHead.kind, [], *bounds)
    model.leave_to_first_step(
        CHOSEN - {*settings.of_rows(), *settings.head, *["min_pixels"] * any(bounds)}
    )
    return model


def _apply(settings: LearnSettings, model: Segmenter, path: Path) -> None:
    """To a model that has learned, which refuses those that its first step has fixed."""
    model.head.require_learning()
    if settings.masks.objects and not model.objects:
        message = f"{path} has not learned objects from its first step on; start a new model"
        raise about(ValueError(message), "objects")
    encoder = model.encoder
    assert isinstance(encoder, Encoder)  # a command can load no other
    precision = None if settings.encoder_precision == "auto" else settings.encoder_precision
    shape = ("features", "scale", "emphasis", "max_pixels", "min_pixels")
    fixed = {name: getattr(settings, name) for name in shape}
    if settings.scale is not None:
        scales: Any = settings.scale
        asked = ModelSettings(features=model.features, scale=scales)
        fixed["scale"] = describe_scales(asked.scale, asked.zooms)
    fixed |= {**settings.head, "encoder_precision": precision}
    model.head.adjust(balance=fixed.pop("balance", None), gamma=fixed.pop("gamma", None))
    own = {
        **model.head.arguments(),
        **asdict(model.preprocessing),
        **asdict(model.checked_settings()),
        "encoder_precision": encoder.precision,
        "scale": describe_scales(model.scale, model.zooms),
    }
    for name, value in fixed.items():
        if value not in (None, own.get(name)):
            message = (
                f"{path} has {name} {own.get(name)}, which cannot become {value}; leave it out, "
                "or start a new model"
            )
            raise about(ValueError(message), name)
    named = settings.encoder in (None, encoder.name)
    if not named and fingerprint(load_encoder(str(settings.encoder), "float32")) != fingerprint(
        encoder
    ):
        message = (
            f"{path} has learned with its own {encoder.name}, and {settings.encoder} is another "
            "encoder; leave the encoder out, or start a new model"
        )
        raise about(ValueError(message), "encoder")
    model.revisit = (model.revisit or None) if settings.revisit is None else settings.revisit
    model.ledger = model.ledger if settings.ledger is None else settings.ledger
    model.backfill = model.backfill if settings.backfill is None else settings.backfill
    model.pseudo_labels = True  # a folder says for itself which classes it labels
