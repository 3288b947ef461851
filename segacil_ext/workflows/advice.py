"""What `learn` would say of a folder's masks, with its default encoder and features."""

from segacil_ext.encoders.dinov2 import PREPROCESSING
from segacil_ext.features.advice import GridFit
from segacil_ext.labels.dataset import Sample
from segacil_ext.labels.marks import Marks
from segacil_ext.labels.survey import Survey
from segacil_ext.progress import Progress


def advise(survey: Survey, progress: Progress) -> list[UserWarning]:
    fit, stride = GridFit(), PREPROCESSING.multiple
    for _, labels in progress.read(Sample.stored, survey.readings, "Checking the masks' detail"):
        seen = PREPROCESSING.size(*labels.shape)
        fit.add(Marks.of_bytes(labels), (seen[0] // stride, seen[1] // stride), seen)
    return fit.advice(survey.dataset.classes.names)
