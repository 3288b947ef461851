"""What `learn` would say of a folder's masks, with its default encoder and features."""

import torch

from segacil_ext.data.classes import VOID
from segacil_ext.data.dataset import Sample
from segacil_ext.data.survey import Survey
from segacil_ext.encoders.dinov2 import PREPROCESSING
from segacil_ext.features.advice import GridFit
from segacil_ext.head.inputs import IGNORED
from segacil_ext.progress import Progress


def advise(survey: Survey, progress: Progress) -> list[UserWarning]:
    fit, stride = GridFit(), PREPROCESSING.multiple
    for _, labels in progress.read(Sample.stored, survey.readings, "Checking the masks' detail"):
        mask = torch.from_numpy(labels)
        seen = PREPROCESSING.size(*mask.shape)
        fit.add(
            mask.short().masked_fill_(mask == VOID, IGNORED),
            (seen[0] // stride, seen[1] // stride),
            seen,
        )
    return fit.advice(survey.dataset.classes.names)
