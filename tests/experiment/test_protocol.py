import pytest
import torch

from segacil_ext.experiment.protocol import ordered, plan, plan_domains
from tests.support import shared

OVERLAP = {
    "15-1": [9568, 487, 299, 491, 500, 548],
    "15-5": [9568, 2145],
    "19-1": [10410, 548],
    "10-1": [6139, 528, 1177, 444, 482, 3898, 487, 299, 491, 500, 548],
}
DISJOINT = {
    "15-1": [8437, 378, 299, 420, 500, 548],
    "15-5": [8437, 2145],
    "19-1": [10034, 548],
    "10-1": [3706, 188, 868, 227, 201, 3247, 378, 299, 420, 500, 548],
}


@pytest.mark.parametrize("task", OVERLAP)
@pytest.mark.parametrize("setting", ["overlap", "disjoint", "sequential"])
def test_the_steps_have_the_published_numbers_of_images(task, setting):
    lines = shared("voc-sample/train-aug-classes.txt").read_text().splitlines()
    images = [set(map(int, line.split()[1:])) for line in lines]
    counts = [sum(map(step.takes, images)) for step in plan(task, setting, range(1, 21))]
    assert counts == (OVERLAP if setting == "overlap" else DISJOINT)[task]


@pytest.mark.parametrize(
    ("setting", "labels", "takes_future"),
    [
        ("overlap", [0, 1, 0, 0, 0, 255], True),
        ("disjoint", [0, 1, 0, 0, 0, 255], False),
        ("sequential", [0, 1, 2, 0, 4, 255], False),
    ],
)
def test_old_and_future_follow_the_class_order(setting, labels, takes_future):
    step, mask = plan("2-1", setting, [4, 2, 1, 3])[1], torch.tensor([0, 1, 2, 3, 4, 255])
    assert step.training_mask(mask).tolist() == labels
    assert step.evaluation_mask(mask).tolist() == [0, 1, 2, 255, 4, 255]
    assert [step.takes(held) for held in ({1, 4}, {1, 3}, {2, 4})] == [True, takes_future, False]


def test_the_last_step_takes_the_classes_that_are_left():
    assert [step.new for step in plan("2-3", "overlap", range(1, 8))] == [(1, 2), (3, 4, 5), (6, 7)]
    assert [step.new for step in plan("joint", "overlap", range(1, 4))] == [(1, 2, 3)]


@pytest.mark.parametrize(
    ("future", "score_background", "labels"),
    [
        ("background", True, [0, 1, 2, 0, 255]),
        ("ignore", False, [255, 1, 2, 255, 255]),
        ("background", False, [255, 1, 2, 255, 255]),
    ],
)
def test_the_published_conventions_of_scoring(future, score_background, labels):
    step, mask = plan("2-1", "overlap", [1, 2, 3])[0], torch.tensor([0, 1, 2, 3, 255])
    assert step.evaluation_mask(mask, future, score_background=score_background).tolist() == labels


def test_domain_steps_keep_every_label_and_take_their_own_images():
    steps, mask = plan_domains("2-1", 2, ["ulm", "jena", "bonn"]), torch.tensor([0, 1, 2, 255])
    assert [[step.takes(set(), city) for city in ("jena", "bonn")] for step in steps] == [
        [True, False],
        [False, True],
    ]
    assert all(
        s.training_mask(mask).equal(mask) and s.evaluation_mask(mask).equal(mask) for s in steps
    )


def test_an_order_is_names_or_ids_or_a_seed():
    names = ["cat", "dining table", "dog", "cow"]
    assert ordered(names, ("Dog", "diningtable", "cow", "cat"), "class") == [2, 1, 3, 0]
    assert ordered(names, ("3", "2", "4", "1"), "class") == [2, 1, 3, 0]
    assert ordered(names, 0, "class") == [2, 3, 1, 0]  # a published seed keeps its order
    for order, message in (
        (("1", "1", "2", "3"), "once"),
        (("cat",), "once"),
        (("x",), "no class 'x'"),
    ):
        with pytest.raises(ValueError, match=message):
            ordered(names, order, "class")


@pytest.mark.parametrize(
    ("task", "message"), [("15", "M-N"), ("4-1", "fit"), ("0-1", "fit"), ("2-0", "fit")]
)
def test_a_task_that_makes_no_sense_is_refused(task, message):
    with pytest.raises(ValueError, match=message):
        plan(task, "overlap", range(1, 5))
