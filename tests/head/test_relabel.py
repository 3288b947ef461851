import pytest
import torch

import segacil_ext as sx
from tests.support import fitted, relative_error, rows, same, sums, unchanged


def test_relabelling_equals_learning_the_new_labels(precision, method):
    features, labels = rows(4500, classes=6)
    labels[::7] = 255
    old = labels * ((labels < 3) | (labels == 255))
    head = fitted((features, old), precision=precision, method=method)
    gram, truth = head.gram, fitted((features, labels), precision=precision)
    head.relabel(features, old, labels)
    assert torch.equal(head.gram, gram)
    assert torch.equal(head.counts, truth.counts)
    assert relative_error(head.cross.double(), truth.cross.double()) <= 1e-13 * (
        precision != "int8"
    )
    assert relative_error(head.weight, truth.weight) < 1e-6
    assert sx.fit_step(head, *rows(3)).method == method  # Ψ is still held
    sx.fit_step(truth, *rows(3))
    assert relative_error(head.weight, truth.weight) < 1e-6


def test_maps_take_masks_of_any_size_and_a_move_can_be_undone():
    features, masks = torch.randn(2, 12, 5, 7), torch.randint(3, (2, 31, 45))
    head = fitted((features, masks.clamp(max=1)))
    before = sums(head)
    head.relabel(features, masks.clamp(max=1), masks)
    assert same(sums(head), sums(fitted((features, masks))))
    assert same(sums(head.relabel(features, masks, masks.clamp(max=1))), before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (x, y, y.masked_fill(y == 1, 255)), "void pixels have changed"),
        (lambda x, y: (x, y * 0 + 1, y * 0), "not learned with those old labels"),
        (lambda x, y: (x, y * 0 + 9, y), "not learned with those old labels"),
        (lambda x, y: (x.flip(0), y, y * 0), "not learned with those old labels"),
        (lambda x, y: (x * torch.nan, y, y * 0), "NaN"),
        (lambda x, y: (x, y, y[1:]), "need labels of shape"),
    ],
)
def test_what_cannot_be_true_is_refused(change, message, precision):
    head = fitted(rows(60), precision=precision)
    with unchanged(head), pytest.raises(ValueError, match=message):
        head.relabel(*change(*rows(60)))
