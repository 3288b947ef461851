"""`head.step()`, the change that it makes, and what a head needs to be a general classifier."""

import pytest
import torch

import segacil_ext as sx
from segacil_ext.head.change import Change
from tests.support import fitted, relative_error, rows, same, sums, unchanged


def test_a_step_takes_effect_on_leaving_and_not_before():
    head = fitted(rows(50))
    with head.step() as step:
        with unchanged(head):
            step.add(*rows(5000, seed=1))
        step.add(*rows(9, classes=6))
    assert (step.report.rows, step.report.classes) == (5009, 5)
    assert same(sums(head), sums(fitted(rows(50), rows(5000, seed=1), rows(9, classes=6))))
    with pytest.raises(RuntimeError, match="has ended"):
        step.add(*rows(1))


def test_any_exception_rolls_a_step_back(precision, method):
    head = fitted(rows(50), precision=precision)

    def interrupted():
        with head.step(method) as step:
            step.add(*rows(5000))
            raise GeneratorExit

    with unchanged(head), pytest.raises(GeneratorExit):
        interrupted()


def test_what_was_taken_from_a_head_stays_as_it_was_while_the_head_goes_on():
    """Later steps write into memory that earlier sums have left."""
    head = fitted(rows(50))
    state, learned, before = head.state_dict(), head.learned(), sums(head)
    for seed in range(4):
        sx.fit_step(head, *rows(30, seed=seed))
    assert torch.equal(state["gram"], before[0].tril())
    restored = sx.AnalyticHead(12, 70)
    restored.apply_change(learned, "")
    assert same(sums(restored), before)


def test_a_change_can_be_saved_applied_and_reverted():
    head, later = fitted(rows(50)), fitted(rows(50), rows(40, classes=6, seed=1))
    before = sums(head)
    change = Change.from_tensors((later.learned() + -head.learned()).to_tensors())
    head.apply_change(change, "")
    assert same(sums(head), sums(later))
    head.apply_change(-change, "")
    assert same(sums(head), before)


def test_the_same_sums_are_not_subtracted_twice(precision):
    """No sum goes below zero here, but no rows could have what would be left."""
    part = fitted(rows(10, seed=1), precision=precision)
    head = fitted(rows(60), rows(10, seed=1), width=70, precision=precision).subtract(part)
    with unchanged(head), pytest.raises(ValueError, match="cannot subtract"):
        head.subtract(part)


def test_a_constant_is_one_more_feature(precision, tmp_path):
    features, labels = rows(80)
    head = fitted((features, labels), precision=precision, constant=0.5)
    longer = torch.cat([features, torch.full((80, 1), 0.5)], 1)
    plain = fitted((longer, labels), precision=precision)
    assert same(sums(head), sums(plain))
    head.save(tmp_path / "head")
    loaded = sx.AnalyticHead.load(tmp_path / "head")
    assert loaded.in_features == 12
    assert relative_error(loaded(features), plain(longer)) < 1e-12
    with pytest.raises(ValueError, match="differ in constant"):
        head.merge(fitted((features, labels), precision=precision, constant=2))


@pytest.mark.filterwarnings("error")
def test_class_255_is_learned_or_else_missed_aloud():
    features, labels = rows(300)[0], torch.arange(300)
    assert fitted((features, labels), ignore_index=None).counts.tolist() == [1] * 300
    head = fitted((features[:256], labels[:256]))  # 255 is void here, as in any mask
    with pytest.warns(UserWarning, match="ignore_index=None"):
        sx.fit_step(head, features[256:], labels[256:])
