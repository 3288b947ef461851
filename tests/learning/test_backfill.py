"""A late class gets soft labels in the rows that came before it."""

import copy

import numpy as np
import pytest
import torch

import segacil_ext as sx
from segacil_ext.head.analytic import without_sums
from segacil_ext.learning import backfill
from segacil_ext.segmenter import combining
from tests import folders
from tests.support import fitted, rows, same, small_model, sums, unchanged

pytestmark = pytest.mark.filterwarnings("ignore:the old marks have helped")

FIRST, LATER = range(8), range(10, 12)


def state(model):
    return model.head.tensors().values()


@pytest.fixture
def taught(write):
    def run(first=FIRST, later=LATER, **settings):
        model = small_model(width=64, **settings)
        model.learn(write(["car"], first))
        model.learn(write(["car", "sign"], later))
        return model

    return run


def test_a_class_that_was_taught_as_background_is_found(taught, write):
    test = write(["car", "sign"], range(30, 33))
    plain, filled = (taught(backfill=on, calibrate=False) for on in (False, True))
    assert plain.evaluate(test)["iou"]["sign"] < 20
    assert filled.evaluate(test)["iou"]["sign"] > 80
    assert same(sums(plain.head), sums(filled.head))


def test_it_does_no_harm_where_the_class_was_absent(new_model, write):
    scores, test = [], write(["car", "sign"], range(30, 33))
    for on in (False, True):
        model = new_model(backfill=on)
        model.learn(write(["car"], FIRST, ["background", "car", "tree", "scooter"]))
        model.learn(write(["sign"], LATER))
        scores.append(model.evaluate(test)["miou"]["all"])
    assert scores[1] > scores[0] - 0.5


@pytest.mark.parametrize("settings", [{"tau": 0.6}, {"pseudo_labels": False}, {"revisit": True}])
def test_the_papers_rule_and_full_labels_have_none(taught, settings):
    assert not taught(**settings).history.steps[-1].backfills


def test_new_rows_that_cannot_stand_for_varied_old_ones_give_no_teacher():
    old = rows(3000, 200, 2)
    for new, is_alike in ((rows(3000, 200, 3, seed=1), True), (rows(20, 200, 3, seed=1), False)):
        found = backfill.teachers(
            fitted(old, new, width=256), fitted(old, width=256).sums, [2], 200
        )
        assert (found is not None) == is_alike


def test_the_share_of_some_rows_is_that_of_their_sums(precision):
    head = fitted(batch := rows(5000), width=600, precision=precision)
    teacher = torch.randint(-2000, 2000, (600,)).tolist()
    expected = backfill.share_of_sums(teacher, head.sums.gram, head.sums.cross)
    exactness = 0 if precision == "int8" else 1e-9
    assert backfill.share_of_rows(teacher, batch[0], head) == pytest.approx(
        expected, rel=exactness, abs=0
    )


def soft_labels_are_those_of_the_rows(model, *seeds):
    """Whether its one backfill labels just those scenes, to the bit."""
    (step,) = (step for step in model.history.steps if step.backfills)
    head, (one,) = small_model(width=64), step.backfills
    images = [torch.from_numpy(folders.scene(seed)[0]).movedim(-1, 0) for seed in seeds]
    sx.fit_step(head, images, [torch.zeros(48, 64, dtype=torch.uint8)] * len(seeds))
    *share, _, _ = backfill.share_of_sums(one.teacher, head.head.sums.gram, head.head.sums.cross)
    expected = (torch.tensor(share).double() / 2**20).round().long()
    return model.head.tensors()["presumed_cross"][:, one.label].equal(expected)


def test_an_earlier_image_takes_its_share_along(taught, write):
    model = taught()
    assert soft_labels_are_those_of_the_rows(model, *FIRST)
    model.forget(folders.scene(0)[0])
    model.learn(write(["sign"], [1]))
    model.learn(write(["sign"], [2], ids=[0]))
    folders.rewrite((mended := write(["car"], [3, 4])) / "masks", np.flipud)
    model.learn(mended)
    model.forget(folders.scene(4)[0])
    assert soft_labels_are_those_of_the_rows(model, 3, 5, 6, 7)


def test_known_images_that_mark_the_class_teach_the_others(write):
    model = small_model(width=64)
    model.learn(write(["car"], FIRST))
    model.learn(write(["sign"], [0, 1]))
    assert soft_labels_are_those_of_the_rows(model, *FIRST[2:])


def test_a_step_is_undone_with_its_backfill_or_with_its_share_of_one(write, tmp_path):
    model, states = small_model(width=64), []
    for number, folder in enumerate(
        [write(["car"], [0, 1]), write(["car"], [2, 3]), write(["car", "sign"], LATER)]
    ):
        states.append(copy.deepcopy(model))
        before = model.head.learned()
        model.learn(folder)
        combining.save_step(model, before, tmp_path / str(number))
    combining.subtract(fewer := copy.deepcopy(model), tmp_path / "0")
    assert soft_labels_are_those_of_the_rows(fewer, 2, 3)
    combining.subtract(model, tmp_path / "2")
    assert same(state(model), state(states[2]))


def test_it_fades_as_its_teachers_images_go(taught, write):
    model, first = taught(), small_model(width=64)
    first.learn(write(["car"], FIRST))
    whole = model.head.tensors()["presumed_counts"][2]
    model.forget(folders.scene(LATER[0])[0])
    assert 0.3 < model.head.tensors()["presumed_counts"][2] / whole < 0.7
    model.forget(folders.scene(LATER[1])[0])
    assert same(state(model), state(first))
    assert not any(step.backfills for step in model.history.steps)


def test_two_branches_that_bring_one_class_backfill_their_base_once(write):
    (base := small_model(width=64)).learn(write(["car"], FIRST))
    a, b = copy.deepcopy(base), copy.deepcopy(base)
    a.learn(write(["car", "sign"], [10]))
    b.learn(write(["car", "sign"], [11]))
    assert soft_labels_are_those_of_the_rows(combining.merge({"a": a, "b": b}, base), *FIRST)


def test_every_copy_of_the_head_scores_alike(taught, tmp_path):
    model, features = taught(), torch.randn(20, 12)
    model.save(tmp_path / "model")
    model.head.save(tmp_path / "head")
    (restored := sx.AnalyticHead(12, 64)).load_state_dict(model.head.state_dict())
    loaded = sx.Segmenter.load(tmp_path / "model", encoder=model.encoder)
    for head in (
        loaded.head,
        sx.AnalyticHead.load(tmp_path / "head"),
        restored,
        without_sums(model.head),
    ):
        assert head(features).equal(model.head(features))
        assert head.own_scores().equal(model.head.own_scores())
    assert loaded.history.steps[1].backfills == model.history.steps[1].backfills


def test_a_draft_takes_a_known_images_share_out(taught):
    model = taught()
    draft = sx.Draft(model)
    draft.open(image := folders.scene(0)[0]).label(torch.full((48, 64), 255, dtype=torch.uint8))
    model.forget(image)
    assert same(draft.head.tensors().values(), state(model))


def test_a_step_whose_backfill_fails_changes_nothing(write, monkeypatch):
    (model := small_model()).learn(write(["car"]))
    monkeypatch.setattr(backfill, "teachers", lambda *_: 1 / 0)
    with unchanged(model.head), pytest.raises(ZeroDivisionError):
        model.learn(write(["sign"], LATER))
    assert (len(model.history.steps), len(model.class_names)) == (1, 2)
