import numpy as np
import torch

from segacil_ext.features.picks import Picks
from segacil_ext.labels.marks import Marks
from segacil_ext.learning.pseudo_labels import guesses, opened


def pseudo_labelled(labels, scores, tau, covers=()):
    """From a line of marks, and each class's scores along it."""
    marks, scores = Marks(np.array([labels], np.int16), covers), torch.tensor(scores).T
    picks = Picks.of(marks, marks.size, torch.arange(len(labels)))
    picks, openings = opened(picks, marks, scores.shape[1], None)
    return openings.filled(picks, guesses(scores, tau)).labels.tolist()


def test_eq_15_changes_only_confident_background():
    scores = [[0.1, 0.1, 0.9, 0.1, 0.1], [0.41, 0.40, 0.5, 0.9, 0.9]]
    assert pseudo_labelled([0, 0, 0, 2, -1], scores, 0.6) == [1, 0, 0, 2, -1]


def test_with_no_threshold_the_best_class_is_taken_unless_the_marks_cover_it():
    scores = [[0, 0, 0], [0.02, 0.01, 0], [0.01, 0.02, 0.09]]
    assert pseudo_labelled([0, 0, 1], scores, None) == [1, 2, 1]
    assert pseudo_labelled([0, 0, 1], scores, None, covers=[2]) == [1, 0, 1]
