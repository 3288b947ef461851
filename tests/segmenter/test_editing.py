"""Replacing, forgetting, renaming and joining leave the model that never saw the mistake."""

import copy
import random
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import segacil_ext as sx
from segacil_ext.dyson import DysonHead
from segacil_ext.segmenter import combining
from tests import folders
from tests.support import Patches, row_size, same, sums, unchanged

VOID = "(void)"


def new_model(features="cells", **settings):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        head = sx.AnalyticHead(row_size(12, features), 48)
        return sx.Segmenter(Patches(), head, features=features, **settings)


def write(root, masks, names):
    """A folder of the scenes with these seeds, whose masks are arrays of class names."""
    for part in ("images", "masks"):
        (root / part).mkdir(parents=True)
    (root / "classes.txt").write_text("\n".join(names))
    ids = np.vectorize({**{name: n for n, name in enumerate(names)}, VOID: 255}.get, "B")
    for seed, mask in masks.items():
        Image.fromarray(folders.scene(seed)[0]).save(root / f"images/{seed}.png")
        Image.fromarray(ids(mask).repeat(8, 0).repeat(8, 1)).save(root / f"masks/{seed}.png")
    return root


class Story:
    """Edits a model at random, and keeps the masks that it should now stand for."""

    def __init__(self, seed, folder, features):
        self.random, self.folder, self.model = random.Random(seed), folder, new_model(features)
        self.masks, self.names, self.fresh = {}, ["background"], iter(range(10**6))

    def lesson(self, seeds, more=0):
        """New masks, in a folder that lists every class, in an order of its own."""
        self.names += [f"class {next(self.fresh)}" for _ in range(more or len(self.names) == 1)]
        for seed in seeds:
            drawn = self.random.choices([*self.names, VOID], k=47)
            self.masks[seed] = np.array([*drawn, self.names[-1]], object).reshape(6, 8)
        order = ["background", *self.random.sample(self.names[1:], len(self.names) - 1)]
        return write(self.folder / str(next(self.fresh)), {s: self.masks[s] for s in seeds}, order)

    def unseen(self):
        return [next(self.fresh) for _ in range(self.random.randint(1, 3))]

    def seen(self):
        return self.random.sample(sorted(self.masks), self.random.randint(1, len(self.masks)))[:3]

    def learn(self):
        self.model.learn(self.lesson(self.unseen(), self.random.randint(0, 2)))

    def replace(self):
        seeds = self.seen() + self.unseen()[1:]
        self.model.learn(self.lesson(seeds, self.random.randint(0, 1)), replace=True)

    def forget(self):
        seeds = self.seen()
        assert self.model.forget([folders.scene(seed)[0] for seed in seeds]) == len(seeds)
        self.masks = {seed: mask for seed, mask in self.masks.items() if seed not in seeds}

    def rename(self, new=None):
        old = self.random.choice([name for name in self.names[1:] if name != new])
        self.model.rename(old, name := new or f"class {next(self.fresh)}", join=bool(new))
        self.names = [name if own == old else own for own in self.names if own != old or not new]
        for mask in self.masks.values():
            mask[mask == old] = name

    def join(self):
        if len(self.names) > 2:
            self.rename(self.random.choice(self.names))

    def merge(self):
        base = copy.deepcopy(self.model) if self.random.random() < 0.5 else None
        other = copy.deepcopy(base) if base else new_model(self.model.features)
        other.learn(self.lesson(self.unseen() + (self.seen() if base else []), 1), replace=True)
        models = self.random.sample([self.model, other], 2)
        self.model = combining.merge(dict(zip("ab", models, strict=True)), base)

    def save_and_load(self):
        self.model.save(self.folder / "model")
        self.model = sx.Segmenter.load(self.folder / "model", encoder=Patches())


@pytest.mark.filterwarnings("ignore:no pixels of")
@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("features", ["cells", "pixels"])
def test_any_story_of_edits_ends_with_the_sums_of_one_clean_learn(seed, features, tmp_path):
    story = Story(seed, tmp_path, features)
    edits = ["learn", "replace", "forget", "rename", "join", "merge", "save_and_load"] * 2
    for edit in story.random.sample(edits, len(edits)):
        getattr(story, edit if story.masks else "learn")()
    story.learn()
    model, clean = story.model, new_model(features)
    assert sorted(model.class_names) == sorted(story.names)
    clean.learn(write(tmp_path / "clean", story.masks, model.class_names))
    assert same(sums(model.head), sums(clean.head))
    images = torch.rand(1, 3, 16, 16)
    assert torch.equal(model(images), clean(images))  # so each class counts its images alike


@pytest.fixture
def street(tmp_path):
    return folders.write(tmp_path / "street", ["car", "tree"])


@pytest.fixture
def model(street):
    model = new_model()
    model.learn(street)
    return model


def spoil(folder, seed, value=2):
    mask = np.array(Image.open(path := folder / f"masks/{seed}.png"))
    mask[:20] = value
    Image.fromarray(mask).save(path)


@pytest.mark.parametrize("whole_folder", [True, False])
def test_replacing_one_mask_of_two_hundred_encodes_one_image(tmp_path, whole_folder):
    data, model, clean = (
        folders.write(tmp_path / "all", ["car", "tree"], range(200)),
        new_model(),
        new_model(),
    )
    clean.learn(data)
    spoil(wrong := shutil.copytree(data, tmp_path / "wrong"), 77)
    model.learn(wrong)
    model.encoder.images = 0
    model.learn(
        data if whole_folder else folders.write(tmp_path / "one", ["car", "tree"], [77]),
        replace=True,
    )
    assert model.encoder.images == 1
    assert same(sums(model.head), sums(clean.head))


def test_an_image_that_was_learned_twice_is_replaced_and_forgotten_whole(model, street):
    once = sums(model.head)
    model.learn(street, again=True)
    twice = copy.deepcopy(model)
    model.learn(street, replace=True)
    assert same(sums(model.head), once)
    assert twice.forget(street / "images") == 4
    assert not len(twice.head.counts)
    twice.learn(street)  # it is no repeat now
    assert same(sums(twice.head), once)


def test_pseudo_labels_stay_under_a_new_mask_and_leave_with_their_image(model, tmp_path):
    before = sums(model.head)
    model.learn(signs := folders.write(tmp_path / "signs", ["sign"], range(10, 13)))
    guessed = model.head.counts
    assert (guessed[1:3] > before[2][1:]).all()
    spoil(signs, 11, 1)
    model.learn(signs, replace=True)
    assert model.head.counts[3] > guessed[3]
    assert (model.head.counts[1:3] > before[2][1:]).all()
    model.forget(sx.open_folder(signs))
    assert same(sums(model.head), before)


def test_forgetting_leaves_no_trace_of_the_image_in_the_ledger(model, street):
    model.forget(street / "images/2.png")
    assert [entry is None for entry in model.history.steps[0].entries] == [
        False,
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("cause", "message"),
    [
        ("unknown", "has not learned this image"),
        ("forgotten", "has forgotten it already"),
        ("other features", "features are not those that it was learned with"),
        ("no ledger", "before there was a ledger or without one"),
        ("head changed", "changed outside the model's steps"),
    ],
)
@pytest.mark.filterwarnings("ignore:some of the model's steps kept no ledger")
def test_a_guess_is_never_subtracted(street, cause, message):
    model = new_model(ledger=cause != "no ledger")
    model.learn(street)
    image = folders.scene(9 if cause == "unknown" else 1)[0]
    if cause == "forgotten":
        model.forget(image)
    elif cause == "other features":
        model.encoder.register_forward_hook(lambda _, __, features: features + 0.01)
    elif cause == "head changed":
        sx.fit_step(model.head, torch.ones(1, 12), torch.tensor([0]))
    steps = len(model.history.steps)
    with unchanged(model.head), pytest.raises(ValueError, match=message):
        model.forget([image, street / "images/0.png"])
    assert len(model.history.steps) == steps
    if cause not in ("unknown", "forgotten"):
        spoil(street, 1)
        with unchanged(model.head), pytest.raises(ValueError, match=message):
            model.learn(street, replace=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("bus", "van"), "no class 'bus'; it has"),
        (("car", "Tree"), "has a class 'tree' already"),
        (("car", " "), "cannot be called"),
        (("car", "bus", True), "no class 'bus'"),
        (("car", "CAR", True), "cannot become part of"),
        (("background", "car", True), "cannot become part of"),
    ],
)
def test_a_rename_that_makes_no_sense_changes_nothing(model, arguments, message):
    with unchanged(model.head), pytest.raises(ValueError, match=message):
        model.rename(*arguments)
    assert model.class_names == ["background", "car", "tree"]


def test_a_head_without_sums_says_that_it_cannot_be_edited(street):
    model = sx.Segmenter(Patches(), DysonHead(12))
    model.learn(street)
    model.rename("car", "van")
    for edit in (
        lambda: model.forget(street / "images"),
        lambda: model.learn(street, replace=True),
        lambda: model.rename("van", "tree", join=True),
    ):
        with pytest.raises(ValueError, match="only the analytic head"):
            edit()


def test_a_failed_step_adds_no_class(model, tmp_path):
    model.encoder.register_forward_hook(lambda _, __, features: features * torch.nan)
    with unchanged(model.head), pytest.raises(ValueError, match="NaN"):
        model.learn(folders.write(tmp_path / "signs", ["sign"]))
    assert (model.class_names, len(model.colours)) == (["background", "car", "tree"], 3)
