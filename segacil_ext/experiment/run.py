"""A whole benchmark run: base training, realignment, the incremental steps, and their scores."""

import os
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from segacil_ext.encoders import cache, precision, storage
from segacil_ext.encoders.backbone import load_backbone
from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.deeplab import BACKBONES, FEATURES, DeepLab, describe
from segacil_ext.encoders.identity import fingerprint
from segacil_ext.errors import warn
from segacil_ext.experiment import figures
from segacil_ext.experiment.folder import RunFolder
from segacil_ext.experiment.protocol import ProtocolStep, plan_steps
from segacil_ext.experiment.results import Json
from segacil_ext.experiment.scoring import UNSCORED, score_step
from segacil_ext.experiment.splits import domain_of, open_splits
from segacil_ext.experiment.training import Trainer
from segacil_ext.experiment.transforms import centre_square
from segacil_ext.features import choosing, recipe_type
from segacil_ext.features.emphasis import emphasis_for
from segacil_ext.fit import fit_step
from segacil_ext.labels.dataset import Sample
from segacil_ext.labels.folder import own_part
from segacil_ext.progress import Progress
from segacil_ext.raster.intake import Intake
from segacil_ext.raster.raster import Raster
from segacil_ext.scoring.stages import require_propagation
from segacil_ext.scoring.upsampling import Piece
from segacil_ext.segmenter import Segmenter, load_encoder
from segacil_ext.segmenter.building import encoder_for, new_head, new_model
from segacil_ext.segmenter.record import HEADS
from segacil_ext.settings import OF_THE_HEAD, Resources, RunSettings, choice
from segacil_ext.team import Team
from segacil_ext.workflows.devices import choose_device

_EXAMPLES = 8
_MOST_WORKERS = 8


class Run:
    """Making one checks the settings and every image; `execute` does the work."""

    def __init__(
        self,
        data: Path,
        out: Path,
        settings: RunSettings,
        resources: Resources,
        progress: Progress,
        team: Team,
        *,
        download: bool = False,
    ) -> None:
        self._folder, self._team = RunFolder(out), team
        self._settings, self._resources, self._progress = settings, resources, progress
        self._device = choose_device(resources.device)
        choice("the head", settings.head_kind, HEADS)
        self.head_type = HEADS[settings.head_kind]
        if settings.model.revisit and not self.head_type.has_sums:
            raise ValueError("revisit needs the analytic head, whose sums can be relabelled")
        self.given_encoder, self._precision = self._choose_encoder()
        require_propagation(self.given_encoder, settings.model)
        features = self.given_encoder.out_features if self.given_encoder else FEATURES
        head = settings.head, settings.head_kind
        new_head(features, settings.model, *head).to(self._device)  # fail now if it cannot fit

        self._splits = splits = open_splits(data, settings, progress, team, download=download)
        self._train, self._val, self._names = splits.train, splits.val, splits.names
        self._steps = plan_steps(settings, splits)
        if not self._samples(self._steps[0]):
            raise ValueError(
                f"no training image fits the first step of {settings.setting} {settings.task}"
            )
        self._settings = settings = settings.chosen(self._chosen())
        all_bands = recipe_type(settings.model).reads_all_bands
        self._intake = Intake().extended(self._train.levels(), settings.images, all_bands=all_bands)
        self._config = self._describe(data)

    def execute(self) -> Json:
        """Does what the folder still lacks, and returns the contents of results.json."""
        folder, team = self._folder, self._team
        with folder.claimed(self._config) if team.leads else nullcontext():
            resumed = team.share(folder.model.exists())[0]
            model = self._resumed_model() if resumed else self._new_model()
            model.to(self._device)
            if self._resources.cache:
                place = self._resources.cache_dir or cache.folder_or(folder.cache)
                limit = int(self._resources.cache_size * 1e9)
                model.cache = cache.FeatureCache(model.encoder, place, limit, team.size)
            left = range(len(model.history.steps), len(self._steps))
            for index in left:
                self._take_step(model, index)
            results = self._write_results(model)
            if team.leads and (left or not folder.plot.exists()):
                figures.plot_miou(results, folder.plot)
            if team.leads and (left or not folder.examples.exists()):
                figures.draw_examples(self._examples(model), self._names, folder.examples)
        return results

    def _choose_encoder(self) -> tuple[Encoder | None, str]:
        """The encoder, unless it has yet to be trained, and its precision."""
        name, wanted = self._settings.encoder, self._settings.encoder_precision
        if wanted == "auto":  # a run that is resumed goes on as it began
            wanted = str(self._folder.begun().get("encoder_precision", wanted))
        if name in BACKBONES:
            chosen = precision.fastest(DeepLab, self._device) if wanted == "auto" else wanted
            DeepLab.check_precision(name, chosen)
            return None, self._team.share(chosen)[0]
        encoder = encoder_for(name, wanted, self._device)
        return encoder, self._team.share(encoder.precision)[0]

    def _chosen(self) -> dict[str, Any]:
        """Those that were left to the first step. A run that is resumed goes on as it began."""
        settings, encoder, team = self._settings, self.given_encoder, self._team
        unset, model = settings.unset - OF_THE_HEAD, settings.model
        if begun := team.share(self._folder.begun())[0]:
            names = {*unset, *["zooms"] * ("scale" in unset)}
            return {name: begun[name] for name in names if name in begun}
        intake = Intake().extended(self._train.levels(), settings.images, all_bands=True)
        chosen = (
            {"emphasis": emphasis_for(intake, self._settings.model.emphasis)}
            if "emphasis" in unset
            else {}
        )
        if encoder is None or isinstance(encoder, DeepLab):  # the paper's, with the paper's rows
            return chosen
        if settings.image_size or not self.head_type.has_sums:  # those see cells as they come
            unset -= {"min_pixels"}
        encoder.to(self._device).precision = self._precision
        pairs = choosing.read(
            self._train, self._samples(self._steps[0]) if team.leads else [], intake
        )
        made, reason = team.share(
            choosing.choose(encoder, encoder.preprocessing, pairs, model, unset)
        )[0]
        if reason:
            self._progress.note(reason)
        return chosen | made

    def _describe(self, data: Path) -> Json:
        config = asdict(self._settings)
        head, model, training = (config.pop(group) for group in ("head", "model", "training"))
        del config["masks"], config["unset"]  # the hash of the data covers the first
        config |= config.pop("images")
        del config["clip"]  # a run has no such flag
        first = int(not self._splits.has_background)
        config["class_order"] = [label - first for label in self._steps[-1].seen[1:]]
        config["domain_order"] = [name for step in self._steps for name in step.domains] or None
        config["val"] = self._settings.val and str(self._settings.val)
        config["head"] = config.pop("head_kind")
        config["encoder_precision"] = self._precision
        del model["ledger"]  # it changes no result
        model["revisit"] = bool(model["revisit"])
        config |= {name: head[name] for name in self.head_type.run_settings} | model
        encoder = self.given_encoder
        config |= {"encoder_sha256": fingerprint(encoder)} if encoder else training
        return config | {"data": str(data), "data_sha256": self._splits.digest}

    def _samples(self, step: ProtocolStep) -> list[Sample]:
        readings = self._train.readings.items()
        return [s for s, reading in readings if step.takes(reading.classes, domain_of(s))]

    def _read(self, sample: Sample) -> tuple[Tensor, Tensor]:
        size, sample = self._settings.image_size, sample.through(self._intake)
        return centre_square(*sample.read(), size) if size else sample.read()

    def _new_model(self) -> Segmenter:
        self._write_results(None)
        settings, base = self._settings, self._steps[0]
        classes = [self._names[label] for label in base.new]
        encoder = self.given_encoder or self._trained_encoder(base, classes)
        if leaked := [name for name in encoder.trained_on if name not in classes]:
            warn(
                f"the encoder was trained on {', '.join(leaked)}, which this run's first step does "
                "not have, so its scores are not those of the protocol"
            )
        encoder.precision = self._precision
        # The run itself scales the images where it is given a size.
        least = settings.min_pixels
        whole = max(encoder.preprocessing.max_pixels, settings.image_size**2, least or 0)
        most, head = None if settings.model.scale else whole, (settings.head, settings.head_kind)
        model = new_model(encoder, settings.model, *head, self._names, most, least)
        model.adopt(self._intake)
        model.pseudo_labels &= base.hides_old_classes
        return model

    def _trained_encoder(self, base: ProtocolStep, classes: Sequence[str]) -> Encoder:
        """Trains the run's encoder, or picks it up where the folder shows that it got to."""
        if not self._team.share(self._folder.encoder.exists())[0]:
            encoder = self._train_encoder(base, classes)
            if self._team.leads:
                storage.FORMAT.save(self._folder.encoder, storage.to_contents(encoder))
        if self._team.leads:
            self._folder.checkpoint.unlink(missing_ok=True)
        self._team.share(None)  # the file is there
        return load_encoder(self._folder.encoder, "float32")

    def _train_encoder(self, base: ProtocolStep, classes: Sequence[str]) -> DeepLab:
        name, training = self._settings.encoder, self._settings.training
        device, seed, checkpoint = self._device, self._settings.head.seed, self._folder.checkpoint
        workers = self._resources.workers
        if workers is None:  # on the CPU they would only take cores from the training
            workers = 0 if device.type == "cpu" else min(_MOST_WORKERS, os.cpu_count() or 1)
        samples = [one.through(replace(self._intake, extras=())) for one in self._samples(base)]
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(seed % 2**64)
            spec = describe(name, training.output_stride, training.atrous_rates, classes)
            encoder = DeepLab(spec)
            if not checkpoint.exists():
                load_backbone(encoder, training.backbone_weights)
            self._progress.note(f"Training {name} on {len(samples)} images, on {device}")
            trainer = Trainer(encoder, samples, base, training, device, seed, self._team)
            trainer.train(checkpoint, workers, self._progress)
        return encoder

    def _resumed_model(self) -> Segmenter:
        model = Segmenter.load(self._folder.model)
        self._intake = model.intake
        if not model.history.steps or any(
            "result" not in step.notes for step in model.history.steps
        ):
            raise ValueError(f"{self._folder.model} has changed since this run wrote it")
        self._progress.note(f"Resuming after step {len(model.history.steps)} of {len(self._steps)}")
        return model

    def _take_step(self, model: Segmenter, index: int) -> None:
        """The first step is the realignment of section III-B; the rest are section III-C."""
        step, label = self._steps[index], f"Step {index + 1}/{len(self._steps)}"
        samples = self._samples(step)
        started = time.perf_counter()
        own = own_part(self._train, samples, self._team)
        pairs = self._progress.read(self._read, own, f"{label}: learning")
        batches = (([image], [step.training_mask(mask)]) for image, mask in pairs)
        fit_step(model, batches, group=self._team.group)
        if scored := self._settings.score_steps or step is self._steps[-1]:
            model.head.prepare()
        seconds = time.perf_counter() - started
        counts = dict(enumerate(model.head.counts.tolist()))
        if empty := [self._names[c] for c in step.new if not counts.get(c)]:
            warn(f"{label} had no training pixels of {', '.join(empty)}")

        scores = self._evaluate(model, step, label) if scored else UNSCORED
        # The model carries the results, so that one rename commits both.
        model.history.steps[-1].notes["result"] = {
            "classes": [self._names[c] for c in step.new],
            **({"domains": list(step.domains)} if step.domains else {}),
            "train_images": len(samples),
            **scores,
            "seconds": seconds,
        }
        if self._team.leads:
            model.save(self._folder.model)
        self._write_results(model)
        miou = f", mIoU {scores['miou']['all'] or 0:.2f}" * scored
        self._progress.note(f"{label}: {len(samples)} images in {seconds:.1f} s{miou}")

    def _evaluate(self, model: Segmenter, step: ProtocolStep, label: str) -> Json:
        own = self._team.part(self._val.dataset.samples)
        pairs = self._progress.read(self._read, own, f"{label}: evaluating")
        items = ((Raster(image), truth) for image, truth in pairs)
        masks = ((truth, made) for made, truth in model.scorer().whole(items, Piece.best_classes))
        return score_step(masks, step, self._steps[0], self._splits, self._settings, self._team)

    def _write_results(self, model: Segmenter | None) -> Json:
        steps = [step.notes["result"] for step in model.history.steps] if model else []
        results: Json = {"config": self._config, "steps": steps}
        results["finished"] = len(steps) == len(self._steps)
        if self._team.leads:
            results["model_bytes"] = self._folder.model.stat().st_size if steps else None
            self._folder.write_results(results)
        return results

    def _examples(self, model: Segmenter) -> Sequence[tuple[Tensor, Tensor, Tensor]]:
        """The first validation image of each class, from the last class learned backwards."""
        val, chosen = self._val.readings, []
        for label in reversed(self._steps[-1].seen):
            chosen += [s for s in val if label in val[s].classes and s not in chosen][:1]
        pairs = map(self._read, list(dict.fromkeys([*chosen, *val]))[:_EXAMPLES])
        return [(image[:3], mask, model.predict(image)) for image, mask in pairs]
