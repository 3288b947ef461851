import pickle

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from segacil_ext.sklearn import AnalyticClassifier
from tests.support import same, sums


@parametrize_with_checks([AnalyticClassifier(256), AnalyticClassifier(256, precision="float64")])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def shells(count, seed):
    random = np.random.RandomState(seed)
    directions, labels = random.randn(count, 3), random.randint(2, size=count)
    radii = 1 + labels + 0.1 * random.randn(count)
    return directions * (radii / np.linalg.norm(directions, axis=1))[:, None], labels


def test_concentric_shells_are_told_apart_by_the_constant():
    train, test = shells(2000, 0), shells(2000, 1)
    assert AnalyticClassifier().fit(*train).score(*test) > 0.98
    assert AnalyticClassifier(constant=0).fit(*train).score(*test) < 0.6


def test_three_hundred_classes_are_all_learned():
    centres, labels = np.random.RandomState(0).randn(300, 40), np.arange(1500) % 300
    rows = centres[labels] + 0.1 * np.random.RandomState(1).randn(1500, 40)
    assert AnalyticClassifier(1024).fit(rows, labels).predict(centres).tolist() == [*range(300)]


def test_digits_learned_one_class_at_a_time_equal_one_fit():
    rows, digits = load_digits(return_X_y=True)
    rows, names = rows / 16, np.array([f"digit {digit}" for digit in digits])
    joint, stepwise = AnalyticClassifier().fit(rows[::2], names[::2]), AnalyticClassifier()
    for digit in (7, 2, 9, 0, 5, 1, 8, 3, 6, 4):
        own = digits[::2] == digit
        stepwise.partial_fit(rows[::2][own], names[::2][own])
    assert same(sums(stepwise.head_), sums(joint.head_))
    assert np.array_equal(stepwise.decision_function(rows), joint.decision_function(rows))
    assert stepwise.score(rows[1::2], names[1::2]) > 0.97


def test_a_class_that_is_only_announced_is_never_predicted():
    rows, labels = shells(200, 0)
    model = AnalyticClassifier(64).partial_fit(rows, labels * 2, classes=[-1, 0, 1, 2, 3])
    assert model.predict_proba(rows).any(0).tolist() == [False, True, False, True, False]


def test_gamma_can_change_between_calls_and_the_width_cannot():
    model = AnalyticClassifier(64).fit(*(data := shells(200, 0))).set_params(gamma=50.0)
    expected = AnalyticClassifier(64, gamma=50.0).fit(*data).decision_function(data[0])
    assert np.array_equal(model.decision_function(data[0]), expected)
    counts = model.head_.counts
    with pytest.raises(ValueError, match="width has changed"):
        model.set_params(width=32).partial_fit(*data)
    assert torch.equal(model.head_.counts, counts)


def test_the_random_state_is_as_scikit_learn_has_it_and_an_earlier_pickles_seed_becomes_that():
    rows, labels = shells(60, 0)

    def scores(state):
        return AnalyticClassifier(16, random_state=state).fit(rows, labels).decision_function(rows)

    assert np.array_equal(scores(3), scores(np.int64(3)))
    assert np.array_equal(*(scores(np.random.RandomState(1)) for _ in range(2)))
    assert not np.array_equal(scores(3), scores(4))
    assert not np.array_equal(scores(None), scores(None))
    earlier = AnalyticClassifier(16, random_state=3).fit(rows, labels)
    earlier.seed = vars(earlier).pop("random_state")
    assert np.array_equal(pickle.loads(pickle.dumps(earlier)).decision_function(rows), scores(3))


def test_a_weight_equals_that_many_copies_of_its_row():
    (rows, labels), repeats = shells(80, 0), np.random.RandomState(0).choice([0, 1, 5, 37], 80)
    copied = AnalyticClassifier(64).fit(rows.repeat(repeats, 0), labels.repeat(repeats))
    weighed = AnalyticClassifier(64).fit(rows[:30], labels[:30], repeats[:30])
    weighed.partial_fit(rows[30:], labels[30:], sample_weight=repeats[30:].astype(float))
    assert same(sums(weighed.head_), sums(copied.head_))


def test_a_weight_of_billions_is_exact():
    once = AnalyticClassifier(64).fit(*(data := shells(20, 0)))
    often = AnalyticClassifier(64).fit(*data, [10**10 + 1] * 20)
    assert torch.equal(often.head_.gram, once.head_.gram * (10**10 + 1))


@pytest.mark.parametrize("weight", [0.5, -1, np.nan, np.inf, 1e12])
def test_a_weight_that_cannot_be_exact_is_refused_and_changes_nothing(weight):
    model = AnalyticClassifier(64).fit(*(data := shells(20, 0)))
    before = sums(model.head_)
    with pytest.raises(ValueError, match="weight"):
        model.partial_fit(*data, sample_weight=[1] * 19 + [weight])
    assert same(sums(model.head_), before)
