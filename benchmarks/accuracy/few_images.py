"""Whether a class that is taught from one or two images vanishes, or floods the picture."""

import copy
from pathlib import Path

import segacil_ext as sx
from segacil_ext.cli.output import ConsoleProgress
from segacil_ext.encoders.cache import FeatureCache
from segacil_ext.experiment.protocol import ProtocolStep, plan
from segacil_ext.experiment.splits import open_splits
from segacil_ext.labels.classes import VOID
from segacil_ext.labels.dataset import Sample
from segacil_ext.scoring.metrics import Confusion
from segacil_ext.settings import Resources, RunSettings
from segacil_ext.team import Team


def teach(model: sx.Segmenter, step: ProtocolStep, samples: list[Sample]) -> None:
    pairs = map(Sample.read, samples)
    sx.fit_step(model, (([image], [step.training_mask(mask)]) for image, mask in pairs))


def print_table(data: Path, cache: Path) -> None:
    splits = open_splits(data, RunSettings(fold=(3, 3)), ConsoleProgress(), Team())
    train, val = splits.train, splits.val
    names, encoder = train.dataset.classes.names, sx.load_encoder("dinov2_small", "int8")
    base = sx.Segmenter(
        encoder, sx.AnalyticHead(encoder.out_features, 2048), names, propagate=True, polish=False
    )
    base.cache = FeatureCache(encoder, cache, int(Resources.cache_size * 1e9))
    first, *later = plan("15-1", "overlap", range(1, len(names)))
    teach(base, first, [s for s, found in train.readings.items() if first.takes(found.classes)])

    print("\n| Class | 1 image: found | right | flooded | 2 images: found | right | flooded |")
    print("| --- |" + " ---: |" * 6)
    for step in later:
        (label,), cells = step.new, []
        samples = [s for s, found in train.readings.items() if step.takes(found.classes)]
        for count in (1, 2):
            model, confusion = copy.deepcopy(base), Confusion(len(names), VOID)
            teach(model, step, samples[:count])
            for image, mask in map(Sample.read, val.readings):
                confusion.add(mask, model.predict(image))
            matrix = confusion.matrix
            hits, true, predicted = (
                matrix[label, label],
                matrix[label].sum(),
                matrix[:, label].sum(),
            )
            flooded = (predicted - hits) / (matrix.sum() - true)
            cells += [f"{hits / true:.0%}", f"{hits / predicted:.0%}", f"{flooded:.1%}"]
        print(f"| {names[label]} | {' | '.join(cells)} |", flush=True)
