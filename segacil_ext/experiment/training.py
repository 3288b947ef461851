"""The base step's gradient descent (section III-A)."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset
from torchvision.models.segmentation.deeplabv3 import ASPPPooling

from segacil_ext.encoders.deeplab import DeepLab
from segacil_ext.errors import about
from segacil_ext.experiment.protocol import ProtocolStep
from segacil_ext.experiment.transforms import augment
from segacil_ext.files.container import Contents, Format
from segacil_ext.labels.classes import VOID
from segacil_ext.labels.dataset import Sample
from segacil_ext.progress import Progress
from segacil_ext.settings import TrainingSettings
from segacil_ext.team import Team

CHECKPOINT = Format("checkpoint")

_POLY_POWER = 0.9
_BACKBONE_SHARE = 0.1  # of the learning rate, as in the authors' code


def bce_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Binary cross-entropy against one-hot masks: summed over classes, averaged over pixels."""
    counted = masks != VOID
    targets = torch.zeros_like(logits).scatter_(1, (masks * counted)[:, None], 1)
    losses = binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(1)
    return (losses * counted).sum() / counted.sum().clamp(min=1)


def batches_of(order: Sequence[int], size: int, workers: int = 1) -> list[list[int]]:
    """No image is dropped or repeated.

    A last batch that would leave a worker one image or none joins the one before, for BatchNorm.
    """
    batches = [list(order[start : start + size]) for start in range(0, len(order), size)]
    if len(batches) > 1 and len(batches[-1]) < min(size, 2 * workers):
        batches[-2:] = [batches[-2] + batches[-1]]
    return batches


def _derived_seed(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


class _Crops(Dataset[tuple[Tensor, Tensor]]):
    """One epoch's crops. Each has its own seed, so neither workers nor a resume change them."""

    def __init__(self, samples: Sequence[Sample], step: ProtocolStep, size: int, seed: int) -> None:
        self._samples, self._step, self._size, self._seed = samples, step, size, seed
        self._columns = torch.full((VOID + 1,), VOID)  # the classifier has only the base classes
        self._columns[list(step.seen)] = torch.arange(len(step.seen))

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(_derived_seed(self._seed, index))
            image, mask = augment(*self._samples[index].read(), self._size)
        return image, self._columns[self._step.training_mask(mask)]


class Trainer:
    """Trains `encoder` in place, under a linear classifier that is then thrown away."""

    def __init__(
        self,
        encoder: DeepLab,
        samples: Sequence[Sample],
        step: ProtocolStep,
        settings: TrainingSettings,
        device: torch.device,
        seed: int,
        team: Team,
    ) -> None:
        if min(settings.batch_size, len(samples)) < team.size:
            message = (
                f"each of {team.size} workers needs an image of every batch, but the batch size is "
                f"{settings.batch_size} and the first step has {len(samples)} images"
            )
            raise about(ValueError(message), "batch_size")
        self._encoder, self._samples, self._step = encoder, samples, step
        self._settings, self._device, self._seed, self._team = settings, device, seed, team
        self._epoch = 0

        classifier = nn.Conv2d(encoder.out_features, len(step.seen), 1)
        # Each class starts at an even share; from 0.5, the first steps would only push scores down.
        classifier.bias = nn.Parameter(torch.full((len(step.seen),), -math.log(len(step.new))))
        self._network = nn.Sequential(encoder, classifier).to(device)
        if team.size > 1 and device.type == "cuda":  # torch has it for GPUs only
            nn.SyncBatchNorm.convert_sync_batchnorm(self._network, team.group)
        encoder.backbone.requires_grad_(not settings.freeze_backbone)
        self._optimiser = torch.optim.SGD(
            [
                {"params": encoder.backbone.parameters(), "share": _BACKBONE_SHARE},
                {"params": [*encoder.decoder.parameters(), *classifier.parameters()], "share": 1},
            ],
            momentum=settings.momentum,
            weight_decay=settings.weight_decay,
        )
        self._mixed = device.type == "cuda"
        old_gpu = self._mixed and torch.cuda.get_device_capability(device) < (8, 0)
        self._half = torch.float16 if old_gpu else torch.bfloat16
        self._scaler = torch.amp.GradScaler(device.type, enabled=old_gpu)

    def train(self, checkpoint: Path, workers: int, progress: Progress) -> None:
        """Goes on from `checkpoint` if there is one, and writes it after each epoch."""
        epochs = self._settings.epochs
        if self._team.share(checkpoint.exists())[0]:
            self._restore(checkpoint)
            progress.note(f"Resuming base training after epoch {self._epoch}")
        network: nn.Module = self._network
        if self._team.size > 1:
            self._team.share(None)  # every worker has got this far
            network = DistributedDataParallel(network, process_group=self._team.group)
        while self._epoch < epochs:
            label = f"Epoch {self._epoch + 1}/{epochs}"
            with self._team.in_lockstep():
                own_loss = self._train_epoch(network, workers, progress, label)
            loss = fmean(self._team.share(own_loss))
            if not math.isfinite(loss):
                message = f"training diverged in epoch {self._epoch + 1}; lower the learning rate"
                raise about(ValueError(message), "learning_rate")
            self._epoch += 1
            if self._team.leads:
                self._save(checkpoint)
            self._team.share(None)
            progress.note(f"{label}: loss {loss:.3f}")
        self._encoder.eval().requires_grad_(False).zero_grad()

    def _train_epoch(
        self, network: nn.Module, workers: int, progress: Progress, label: str
    ) -> float:
        settings, team = self._settings, self._team
        seed = _derived_seed(self._seed, self._epoch)
        torch.manual_seed(seed)  # the order, and dropout
        order = torch.randperm(len(self._samples)).tolist()
        batches = batches_of(order, settings.batch_size, team.size)
        if not team.leads:
            torch.manual_seed(seed + team.rank)
        crops = _Crops(self._samples, self._step, settings.crop_size, seed)
        own = [list(team.part(batch)) for batch in batches]
        loader = DataLoader(crops, batch_sampler=own, num_workers=workers, pin_memory=self._mixed)
        total = torch.zeros((), device=self._device)
        for index, (images, masks) in enumerate(progress.track(loader, label, len(batches))):
            done = (self._epoch + index / len(batches)) / settings.epochs
            for group in self._optimiser.param_groups:
                group["lr"] = group["share"] * settings.learning_rate * (1 - done) ** _POLY_POWER
            whole = len(batches[index])
            self._set_modes(least_images=whole // team.size)
            images, masks = images.to(self._device) / 255, masks.to(self._device)
            # The workers' gradients are averaged, so each is weighted by its share of the images.
            total += self._descend(network, images, masks, len(images) * team.size / whole)
        return float(total) / len(batches)

    def _set_modes(self, least_images: int) -> None:
        self._network.train()
        self._encoder.backbone.train(not self._settings.freeze_backbone)
        for module in self._encoder.modules():
            if isinstance(module, ASPPPooling):  # one pooled image has no batch statistics
                module.train(least_images > 1)

    def _descend(self, network: nn.Module, images: Tensor, masks: Tensor, share: float) -> Tensor:
        with torch.autocast(self._device.type, self._half, enabled=self._mixed):
            logits = network(images)
        loss = share * bce_loss(
            interpolate(logits.float(), masks.shape[1:], mode="bilinear"), masks
        )
        self._optimiser.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.step(self._optimiser)
        self._scaler.update()
        return loss.detach()

    def _save(self, path: Path) -> None:
        states = self._optimiser.state_dict()["state"]
        momenta = {str(i): m for i, s in states.items() if (m := s["momentum_buffer"]) is not None}
        parts = {
            "network": Contents(self._network.state_dict(), {}),
            "momenta": Contents(momenta, {}),
        }
        CHECKPOINT.save(
            path, Contents.join(parts, epoch=self._epoch, scaler=self._scaler.state_dict())
        )

    def _restore(self, path: Path) -> None:
        with CHECKPOINT.open(path) as contents:
            self._epoch = contents.settings["epoch"]
            self._network.load_state_dict(contents.part("network").tensors)
            momenta = contents.part("momenta").tensors
            states = {int(i): {"momentum_buffer": m} for i, m in momenta.items()}
            self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": states})
            if scaler := contents.settings["scaler"]:
                self._scaler.load_state_dict(scaler)
