import pickle
from copy import deepcopy

import torch

import segacil_ext as sx
from segacil_ext.head.inverse import Inverse
from segacil_ext.ops import reference
from segacil_ext.ops.blocks import CPU_PANEL_ROWS
from tests.support import fitted, relative_error, rows, same, sums


def test_auto_takes_woodbury_only_for_a_small_step_on_a_used_head_with_the_inverse():
    head, (features, labels) = fitted(rows(200), width=180), rows(100, seed=1)

    def auto(count, *, use):
        if use:
            head(features)
        return sx.fit_step(head, features[:count], labels[:count]).method

    assert auto(5, use=True) == "gram"
    sx.fit_step(head, features, labels, method="woodbury")
    assert auto(19, use=True) == "woodbury"
    assert auto(19, use=True) == "woodbury"
    assert auto(20, use=True) == "gram"
    sx.fit_step(head, features, labels, method="woodbury")
    assert auto(5, use=False) == "gram"


def test_a_woodbury_step_needs_no_factorisation(monkeypatch, precision):
    head = fitted(rows(200), precision=precision, method="woodbury")
    with monkeypatch.context() as patch:
        patch.delattr("segacil_ext.head.ridge.factorise")
        sx.fit_step(head, *rows(9, classes=7), method="woodbury")
        weight = head.weight
    assert relative_error(weight, head.solve()) < 1e-9


def test_a_thousand_updates_do_not_drift(precision):
    head = fitted(rows(100), precision=precision)
    for seed in range(1000):
        assert sx.fit_step(head, *rows(4, seed=seed), method="woodbury").method == "woodbury"
    assert relative_error(head.weight, head.solve()) < 1e-6


def test_an_update_that_would_lose_its_digits_falls_back_on_the_sums():
    features, labels = rows(500)
    head = sx.AnalyticHead(12, 70, precision="float64")
    assert sx.fit_step(head, features * 1e5, labels, method="woodbury").method == "gram"
    assert torch.equal(head.weight, fitted((features * 1e5, labels), precision="float64").weight)


def test_steps_inside_and_outside_inference_mode_mix():
    with torch.inference_mode():
        head = fitted(rows(100), method="woodbury")
    sx.fit_step(head, *rows(10, seed=1), method="woodbury")
    assert not head.weight.is_inference()
    assert relative_error(head.weight, fitted(rows(100), rows(10, seed=1)).weight) < 1e-9


def test_small_steps_pass_over_the_sums_only_when_those_are_read(monkeypatch):
    batches, passes = [rows(9, classes=3 + n % 4, seed=n) for n in range(12)], []
    head, accumulate = fitted(rows(100), method="woodbury"), sx.ops.accumulate
    before = head.learned()
    monkeypatch.setattr(sx.ops, "accumulate", lambda *given: passes.append(accumulate(*given)))
    for batch in batches:
        sx.fit_step(head, *batch, method="woodbury")
        head(batch[0])
    assert not passes
    held = sums(head), sums(head)
    assert len(passes) == 1
    assert same(held[1], sums(fitted(rows(100), *batches)))
    assert torch.equal(before.grams[0][0], fitted(rows(100)).sums.gram)


def test_no_more_than_a_panel_of_rows_waits_and_none_reaches_a_pickle():
    head, batch = fitted(rows(100), width=16, method="woodbury"), rows(250, seed=1)
    for _ in range(20):
        sx.fit_step(head, *batch, method="woodbury")
        assert sum(map(len, head.sums.held._parts[1])) <= CPU_PANEL_ROWS
    pickled = pickle.dumps(head)
    assert sx.ops.quantise(batch[0]).numpy().tobytes()[:24] not in pickled
    assert same(sums(pickle.loads(pickled)), sums(fitted(rows(100), *[batch] * 20, width=16)))


def test_the_cpus_inverse_reads_one_triangle_and_is_right_whatever_it_owes():
    wanted = torch.eye(150).double() + 0.1, torch.randn(150, 3).double()
    inverse, weight = Inverse(wanted[0] + torch.rand(150, 150).triu(1)), wanted[1].clone()
    for _ in range(5):
        h, labels = torch.rand(70, 150).double(), torch.randint(3, (70,))
        assert reference.woodbury(h, labels, *wanted)
        assert inverse.update(h, labels, weight)
        for one in (inverse, deepcopy(inverse).to(h.device)):
            assert torch.allclose(one.times(torch.eye(150).double()), wanted[0], 0, 1e-10)
        assert torch.allclose(weight, wanted[1], 0, 1e-10)
