"""A folder replaces the classes that it marks, and the image keeps the rest."""

import numpy as np
import pytest

import segacil_ext as sx
from segacil_ext.labels.marks import Marks
from segacil_ext.learning.rules import laid_over
from segacil_ext.segmenter import combining
from tests import folders
from tests.support import same, small_model, sums, unchanged

pytestmark = pytest.mark.filterwarnings("ignore:no pixels of")


def counted(report):
    return report.new, report.changed, report.unchanged


def test_only_new_and_changed_images_are_encoded(new_model, write):
    model, grown = new_model(), write(["car"], range(6))
    model.learn(write(["car"]))
    folders.rewrite((mended := write(["car"], [1])) / "masks", np.flipud)
    (mended / "masks/1.png").replace(grown / "masks/1.png")
    model.encoder.images = 0
    assert counted(model.learn(grown)) == (2, 1, 3)
    assert counted(model.learn(grown)) == (0, 0, 6)
    assert (model.encoder.images, len(model.history.steps)) == (3, 2)


def test_a_second_class_on_the_same_images_gives_the_joint_model(new_model, write):
    steps, joint = new_model(), new_model()
    for classes in (["car"], ["tree"], ["car"]):
        steps.learn(write(classes))
    joint.learn(write(["car", "tree"]))
    assert same((*sums(steps.head), steps.head.weight), (*sums(joint.head), joint.head.weight))


@pytest.mark.parametrize(
    ("old", "new", "both"),
    [
        ("1100..", "..20..", "1120.."),  # strokes beside strokes
        ("110000", "....2.", "110020"),  # strokes on a full mask
        ("10....", "000022", "10..22"),  # where the strokes have left it open, so does a full mask
        ("11000.", "0.02.0", "1102.."),  # each full mask's void stays, except on a class
    ],
)
def test_two_masks_of_one_image_lose_no_label_and_invent_none(old, new, both):
    def marks(line, covers):
        return Marks(np.array([[-1 if c == "." else int(c) for c in line]], np.int16), covers)

    made = laid_over(marks(old, [1]), marks(new, [2]))
    assert made.ids.whole().tolist() == marks(both, ()).ids.whole().tolist()
    assert laid_over(made, marks(new, [2])).equals(made)


@pytest.mark.parametrize("seeds", [range(4), range(10, 14)])
def test_a_copied_list_with_one_more_line_teaches_what_the_short_list_does(new_model, write, seeds):
    short, copied = new_model(), new_model()
    for model in (short, copied):
        model.learn(write(["car", "tree"]))
    short.learn(write(["sign"], seeds))
    (long := write(["sign"], seeds, ids=[3])).joinpath("classes.txt").write_text(
        "background\ncar\ntree\nsign"
    )
    copied.learn(long)
    assert same(sums(short.head), sums(copied.head))


def test_a_folder_that_marks_nothing_holds_counter_examples(write):
    model, blank = small_model(), write(["car"], range(10, 13), ids=[0])
    with pytest.raises(ValueError, match="no labelled object"):
        model.learn(blank)
    model.learn(write(["car", "tree"]))
    before = model.head.counts
    model.learn(sx.open_folder(blank))
    assert (model.head.counts > before).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("listed", "ids", "replace", "message"),
    [
        (["car"], [1], True, "do not mark 'tree', so replacing"),
        (["car", "tree", "sign"], [1, 0, 3], True, "do not mark 'tree', so replacing"),
        (["car", "tree"], [0, 0], False, "would wipe out 'car', 'tree'"),
    ],
)
def test_no_class_is_emptied_by_accident(new_model, write, listed, ids, replace, message):
    model = new_model()
    model.learn(write(["car", "tree"]))
    with unchanged(model.head), pytest.raises(ValueError, match=message):
        model.learn(write(listed, ids=ids), replace)
    assert (model.class_names[1:], len(model.history.steps)) == (["car", "tree"], 1)
    assert model.learn(write(["car", "tree"])).unchanged == 4


def test_a_class_that_is_emptied_on_purpose_is_named(write):
    model = small_model()
    model.learn(write(["car", "tree"]))
    with pytest.warns(UserWarning, match="no marks of 'tree' are left"):
        model.learn(write(["car", "tree"], ids=[1, 0]), replace=True)


def test_a_first_line_with_a_name_of_its_own_is_a_class_or_is_refused(write):
    model, shown = small_model(), ["scooter", "sign", "sign"]
    model.learn(write(["car"]))
    (roads := write(["sign"], [8, 9], shown)).joinpath("classes.txt").write_text("road\nsign")
    model.learn(roads)
    assert model.class_names == ["background", "car", "road", "sign"]
    assert model.learn(roads).unchanged == 2
    assert model.evaluate(roads)["iou"]["road"] > 80
    (mostly := write(["tree"], [7])).joinpath("classes.txt").write_text("Hintergrund\ntree")
    for use in (model.learn, model.evaluate):
        with pytest.raises(ValueError, match=r"'Hintergrund' first.* fills \d\d%"):
            use(mostly)


def test_a_new_model_takes_a_list_with_no_background_as_it_is(write):
    (folder := write(["car"])).joinpath("classes.txt").write_text("road\ncar")
    (model := small_model()).learn(folder)
    assert model.class_names == ["road", "car"]


@pytest.mark.parametrize("how", ["rename", "twice", "attribute", "join"])
def test_a_folder_with_a_former_name_means_the_class_that_has_it_now(write, how, tmp_path):
    model, street = small_model(), write(["car", "tree"])
    model.learn(street)
    if how == "attribute":
        model.class_names[1] = "van"
    else:
        model.rename("car", "tree" if how == "join" else "van", join=how == "join")
    if how == "twice":
        model.rename("van", "lorry")
    model.save(tmp_path / "model")
    model = sx.Segmenter.load(tmp_path / "model", encoder=model.encoder)
    names = list(model.class_names)
    assert model.learn(street).unchanged == 4
    assert model.evaluate(street)["ignored_classes"] == []
    (other := small_model()).learn(write(["car"], [9]))
    combining.merge({"a": model, "b": other})
    assert model.class_names == names
    assert model.forget(folders.scene(9)[0]) == 1


def test_a_list_with_both_names_of_a_renamed_class_means_two_classes(write):
    model = small_model()
    model.learn(write(["car"]))
    model.rename("car", "tree")
    model.learn(write(["tree", "car"], [9]))
    assert model.class_names == ["background", "tree", "car"]


@pytest.mark.parametrize("classes", [["car"], ["tree"]])
def test_merged_models_count_a_shared_image_once_or_are_refused(new_model, write, classes):
    first, second, joint = new_model(), new_model(), new_model()
    first.learn(write(["car"], range(3)))
    second.learn(
        shared := write(classes, range(3)) if classes == ["tree"] else write(classes, range(1, 5))
    )
    with unchanged(first.head), pytest.raises(ValueError, match=r"the same images, [23] in all"):
        combining.merge({"a": first, "b": second})
    combining.merge({"a": first, "b": second}, images=[shared])
    joint.learn(
        write(["car", "tree"], range(3)) if classes == ["tree"] else write(["car"], range(5))
    )
    assert same(sums(first.head), sums(joint.head))


def test_a_model_with_steps_outside_its_ledger_says_what_it_cannot_know(write):
    model = small_model(ledger=False)
    model.learn(street := write(["car"]))
    with pytest.raises(ValueError, match="already learned, in step 1"):
        model.learn(street)
    with pytest.warns(UserWarning, match="among the 5 new ones now count twice"):
        model.learn(write(["car"], range(5)))
