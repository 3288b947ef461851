"""Any history, with no flags, ends with the sums of one step on its final labels."""

import copy
import random

import numpy as np
import pytest
import torch
from PIL import Image

import segacil_ext as sx
from segacil_ext.segmenter import combining
from tests import folders
from tests.support import Patches, same, small_model, sums

BACKGROUND, VOID = "background", "(void)"
EDITS = "grow repeat mend add_class late_class replace forget rename join merge save_and_load"


def write(root, masks, names):
    """A folder of the scenes with these seeds, whose masks are arrays of class names."""
    for part in ("images", "masks"):
        (root / part).mkdir(parents=True)
    (root / "classes.txt").write_text("\n".join(names))
    ids = np.vectorize(lambda name: 255 if name == VOID else names.index(name), "B")
    for seed, mask in masks.items():
        Image.fromarray(folders.scene(seed)[0]).save(root / f"images/{seed}.png")
        Image.fromarray(ids(mask).repeat(8, 0).repeat(8, 1)).save(root / f"masks/{seed}.png")
    return root


class Story:
    """Edits a model at random, and keeps the masks that it should now stand for. An image that is
    new to it comes with every class, so that no pseudo-label arises."""

    def __init__(self, seed, folder, features):
        self.random, self.folder, self.model = random.Random(seed), folder, small_model(features)
        self.masks, self.classes, self.fresh = {}, [], iter(range(10**6))
        self.former = {}  # a name that a folder may still use for a class

    def new_class(self):
        self.classes.append(f"class {next(self.fresh)}")
        return self.classes[-1]

    def some(self, items):
        return self.random.sample(sorted(items), self.random.randint(1, min(3, len(items))))

    def unseen(self):
        return [next(self.fresh) for _ in range(self.random.randint(1, 2))]

    def lesson(self, seeds, classes, *, draws=True):
        """A folder that marks those classes. It may list others too, in an order of its own."""
        shown = {}
        for seed in seeds:
            is_known = seed in self.masks
            mask = self.masks.setdefault(seed, np.full((6, 8), BACKGROUND, object))
            if draws:
                mask[np.isin(mask, classes)] = BACKGROUND
                kinds = [*classes, *[VOID] * (not is_known or classes == self.classes)]
                free = np.flatnonzero(mask != VOID)
                places = self.random.sample(list(free), min(len(free), len(classes) + 6))
                mask.flat[places] = [*classes, *self.random.choices(kinds, k=6)][: len(places)]
            shown[seed] = np.where(np.isin(mask, [*classes, VOID]), mask, BACKGROUND)
        listed = self.random.choice([classes, self.classes])
        folder = self.folder / str(next(self.fresh))
        write(folder, shown, [BACKGROUND, *self.random.sample(listed, len(listed))])
        names = (folder / "classes.txt").read_text().split("\n")
        (folder / "classes.txt").write_text("\n".join(self.former.get(n, n) for n in names))
        return folder

    def grow(self):
        known = self.some(self.masks) if self.masks else []
        self.model.learn(self.lesson(known + self.unseen(), self.classes or [self.new_class()]))

    def repeat(self):
        seeds = self.some(self.masks)
        present = {name for seed in seeds for name in self.masks[seed].flat} & set(self.classes)
        if present:
            report = self.model.learn(self.lesson(seeds, self.some(present), draws=False))
            assert (report.new, report.changed, report.unchanged) == (0, 0, len(seeds))

    def mend(self):
        self.model.learn(self.lesson(self.some(self.masks), self.some(self.classes)))

    def add_class(self):
        self.model.learn(self.lesson(self.some(self.masks), [self.new_class()]))

    def late_class(self):
        self.new_class()
        self.grow()

    def replace(self):
        self.model.learn(self.lesson(self.some(self.masks), self.classes), replace=True)

    def forget(self):
        seeds = self.some(self.masks)
        assert self.model.forget([folders.scene(seed)[0] for seed in seeds]) == len(seeds)
        self.masks = {seed: mask for seed, mask in self.masks.items() if seed not in seeds}

    def rename(self, target=None):
        old = self.random.choice([name for name in self.classes if name != target])
        self.model.rename(old, name := target or f"class {next(self.fresh)}", join=bool(target))
        self.classes = [
            name if own == old else own for own in self.classes if own != old or not target
        ]
        self.former |= {} if target else {name: self.former.get(old, old)}
        for mask in self.masks.values():
            mask[mask == old] = name

    def join(self):
        if len(self.classes) > 1:
            self.rename(self.random.choice([BACKGROUND, *self.classes]))
            if self.model.features == "pixels":  # whose sample follows the classes
                self.model.learn(self.lesson(self.masks, self.classes, draws=False), replace=True)

    def merge(self):
        """The other model has new images and, if it is no branch, a new class in known ones."""
        base = copy.deepcopy(self.model) if self.random.random() < 0.5 else None
        other = copy.deepcopy(base) if base else small_model(self.model.features)
        former, self.former = self.former, {}
        folder = self.lesson(self.some(self.masks), [self.new_class()])
        other.learn(folder)
        other.learn(self.lesson(self.unseen(), self.classes))
        self.former = former
        self.model = combining.merge({"a": self.model, "b": other}, base, [folder / "images"])

    def save_and_load(self):
        self.model.save(self.folder / "model")
        self.model = sx.Segmenter.load(self.folder / "model", encoder=Patches())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("features", ["cells", "pixels"])
def test_any_story_ends_with_the_sums_of_one_clean_step(seed, features, tmp_path):
    story, edits = Story(seed, tmp_path, features), EDITS.split()
    for edit in story.random.sample(edits, len(edits)) + story.random.sample(edits, 4):
        getattr(story, edit if story.masks else "grow")()
    story.grow()
    model, clean = story.model, small_model(features)
    assert sorted(model.class_names[1:]) == sorted(story.classes)
    clean.learn(write(tmp_path / "clean", story.masks, model.class_names))
    assert same(sums(model.head), sums(clean.head))
    assert model.history.images_of(model.class_names) == clean.history.images_of(model.class_names)

    model.forget(tmp_path / "clean/images")
    assert model.head.tensors().keys() == clean.head.tensors().keys()  # no soft label is left
    assert not len(model.head.counts)


def test_a_story_with_no_late_class_predicts_as_one_step_does(tmp_path):
    story = Story(0, tmp_path, "cells")
    for edit in ("grow", "grow", "mend", "rename", "forget", "grow"):
        getattr(story, edit)()
    story.model.learn(story.lesson(story.masks, [story.new_class()]))
    (clean := small_model()).learn(write(tmp_path / "clean", story.masks, story.model.class_names))
    images = torch.rand(1, 3, 16, 16)
    assert torch.equal(story.model(images), clean(images))
