"""What leaves with an image, and what must not."""

import shutil

import numpy as np
import pytest
import tifffile

from segacil_ext.segmenter import combining
from tests import folders
from tests.support import same, small_model, sums

BLACK = -1


def stacks(root, **slices):
    """A folder of stacks of the scenes with these seeds."""
    for part in ("images", "masks"):
        (root / part).mkdir(parents=True)
    (root / "classes.txt").write_text("background\ncar")
    for name, seeds in slices.items():
        images, masks = map(np.stack, zip(*(folders.scene(abs(n)) for n in seeds), strict=True))
        shown = np.array(seeds)[:, None, None] != BLACK
        for part, values in (("images", images[..., 0]), ("masks", masks == 1)):
            path = root / part / f"{name}.tif"
            tifffile.imwrite(path, (values * shown).astype(np.uint8), photometric="minisblack")
    return root


def learned(*steps):
    model = small_model()
    for folder in steps:
        model.learn(folder)
    return model


@pytest.mark.parametrize("how", ["one step", "two steps", "merged"])
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_stacks_with_an_equal_slice_are_learned_and_forgotten_apart(tmp_path, how, order):
    slices = {"a": [BLACK, 2, 3, BLACK], "b": [4, BLACK, 5]}
    both, own = (
        stacks(tmp_path / "ab", **slices),
        {n: stacks(tmp_path / n, x=s) for n, s in slices.items()},
    )
    model = learned(both) if how == "one step" else learned(*own.values())
    if how == "merged":
        model = combining.merge({name: learned(folder) for name, folder in own.items()})
    assert same(sums(model.head), sums(learned(both).head))
    assert model.learn(both).unchanged == 7
    assert model.forget(both / f"images/{order[0]}.tif") == len(slices[order[0]])
    assert same(sums(model.head), sums(learned(own[order[1]]).head))
    with pytest.raises(ValueError, match="has forgotten it already"):
        model.forget(both / f"images/{order[0]}.tif")
    model.forget(both / f"images/{order[1]}.tif")
    assert not len(model.head.counts)
    assert not any(entry for step in model.history.steps for entry in step.entries)


def test_a_stack_that_has_grown_is_still_itself(tmp_path):
    model = learned(stacks(tmp_path / "short", a=[BLACK, 2, 3]))
    grown = stacks(tmp_path / "long", other_name=[BLACK, 2, 3, 4])
    assert model.learn(grown).new == 1
    assert model.learn(grown).unchanged == 4
    assert model.forget(grown / "images") == 4


def test_of_two_equal_files_only_the_named_one_is_forgotten(write):
    street, alone = write(["car"], [0]), write(["car"], [0])
    shutil.copy(street / "images/0.png", street / "images/twin.png")
    folders.rewrite(street / "masks", np.flipud)
    (street / "masks/0.png").rename(street / "masks/twin.png")
    shutil.copy(alone / "masks/0.png", street / "masks")
    model = learned(street)
    with pytest.warns(UserWarning, match="still holds an equal image"):
        assert model.forget(street / "images/twin.png") == 1
    assert same(sums(model.head), sums(learned(alone).head))


@pytest.mark.filterwarnings("ignore:the ledger has nothing of")
@pytest.mark.parametrize("below", ["", "images"])
def test_a_folder_is_forgotten_as_far_as_its_images_are_there(write, below):
    model = learned(street := write(["car"]))
    model.forget(street / "images/1.png")
    (street / "images/2.png").unlink()
    (street / "images/broken.png").write_bytes(b"\x89PNG")
    with pytest.warns(UserWarning, match="passed over|still holds 1 of the images") as caught:
        assert model.forget(street / below) == 2
    assert any("still holds 1" in str(one.message) for one in caught)
    assert same(sums(model.head), sums(learned(write(["car"], [2])).head))
    with pytest.raises(ValueError, match="has not learned"), pytest.warns(match="passed over"):
        model.forget(street / below)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("how", ["forget", "replace", "subtract"])
def test_pseudo_labels_go_with_the_last_mark_of_their_class(write, tmp_path, how):
    model, cars, trees = small_model(), write(["car"]), write(["tree"], range(10, 13))
    nothing = model.head.learned()
    model.learn(cars)
    combining.save_step(model, nothing, tmp_path / "step")
    model.learn(trees)
    assert model.head.counts[1] > learned(cars).head.counts[1]
    if how == "forget":
        model.forget(cars / "images")
    elif how == "replace":
        model.learn(write(["car"], ids=[0]), replace=True)
        model.forget(cars / "images")
    else:
        combining.subtract(model, tmp_path / "step")
    (clean := small_model(class_names=["background", "car"])).learn(trees)
    assert same((*sums(model.head), model.head.weight), (*sums(clean.head), clean.head.weight))

    model.learn(cars)  # the class comes back, and the ledger still fits the sums
    model.forget([trees / "images", cars / "images"])
    assert not len(model.head.counts)


@pytest.mark.parametrize("how", ["mend", "forget"])
def test_later_images_that_a_wrong_mask_has_helped_to_label_are_named(write, how):
    model, cars = small_model(), write(["car"])
    model.learn(write(["sign"], [20], ["background", "sign"]))
    model.learn(cars)
    model.learn(later := write(["tree"], [10], ["background", "car", "tree"]))
    model.learn(write(["tree"], [11], ["background", "tree"]))
    folders.rewrite(cars / "masks", np.flipud)
    with pytest.warns(UserWarning, match="pseudo-labels of") as caught:
        model.learn(cars) if how == "mend" else model.forget(cars / "images/0.png")
    (message,) = (str(one.message) for one in caught)
    assert (str(later / "images/10.png") in message, message.count(".png")) == (True, 1)
    model.forget(later / "images")
    assert not any(str(later) in e.name for step in model.history.steps for e in step.entries if e)
