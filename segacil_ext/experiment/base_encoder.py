"""A run's own encoder, from base training."""

from collections.abc import Sequence

import torch

from segacil_ext.encoders import storage
from segacil_ext.encoders.backbone import load_backbone
from segacil_ext.encoders.base import Encoder
from segacil_ext.encoders.deeplab import DeepLab, describe
from segacil_ext.experiment.folder import RunFolder
from segacil_ext.experiment.protocol import ProtocolStep
from segacil_ext.experiment.training import Trainer
from segacil_ext.labels.dataset import Sample
from segacil_ext.progress import Progress
from segacil_ext.segmenter import load_encoder
from segacil_ext.settings import RunSettings
from segacil_ext.team import Team


def train_encoder(
    settings: RunSettings,
    samples: Sequence[Sample],
    step: ProtocolStep,
    base_classes: Sequence[str],
    folder: RunFolder,
    device: torch.device,
    workers: int,
    progress: Progress,
    team: Team,
) -> Encoder:
    """Trains the run's encoder, or picks it up where the folder shows that it got to."""
    if not team.share(folder.encoder.exists())[0]:
        training, seed = settings.training, settings.head.seed
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(seed % 2**64)
            encoder = DeepLab(
                describe(
                    settings.encoder, training.output_stride, training.atrous_rates, base_classes
                )
            )
            if not folder.checkpoint.exists():
                load_backbone(encoder, training.backbone_weights)
            progress.note(f"Training {settings.encoder} on {len(samples)} images, on {device}")
            trainer = Trainer(encoder, samples, step, training, device, seed, team)
            trainer.train(folder.checkpoint, workers, progress)
        if team.leads:
            storage.FORMAT.save(folder.encoder, storage.to_contents(encoder))
    if team.leads:
        folder.checkpoint.unlink(missing_ok=True)
    team.share(None)  # the file is there
    return load_encoder(folder.encoder)
