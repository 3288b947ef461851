"""A learned image is scored by a head that has not learned it."""

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from tests import folders
from tests.support import small_model, unchanged

pytestmark = pytest.mark.filterwarnings("ignore:no pixels of")


def learned(features, folder):
    model = small_model(features, 256)
    model.learn(folder)
    return model


def pixels(scores):
    return np.array(scores["confusion"]["pixels"])


def noisy(folder, unlabelled=False):
    """Its masks become squares of chance, which can be learned by heart and in no other way."""
    random = np.random.RandomState(0)

    def draw(_):
        mask = random.randint(2, size=(6, 8)).repeat(8, 0).repeat(8, 1).astype(np.uint8)
        gaps = (np.arange(48) % 8 > 3)[:, None] | (np.arange(64) % 8 > 3)
        return np.where(gaps & unlabelled, np.uint8(255), mask)

    folders.rewrite(folder / "masks", draw)
    return folder


@pytest.mark.parametrize("features", ["cells", "pixels"])
def test_each_image_gets_the_score_of_a_model_that_never_saw_it(tmp_path, features):
    def folder(*seeds):
        return folders.write(tmp_path / str(seeds), ["car", "tree"], seeds)

    model = learned(features, folder(0, 1, 2))
    with unchanged(model.head):
        scores = model.evaluate(folder(0, 1, 2, 9))
    expected = pixels(model.evaluate(folder(9)))
    for seed in range(3):
        others = learned(features, folder(*{0, 1, 2} - {seed}))
        expected += pixels(others.evaluate(folder(seed)))
    assert pixels(scores).tolist() == expected.tolist()
    assert scores["held_out"] == {"images": 3, "by": "images", "folds": 3}


@pytest.mark.parametrize(("is_sparse", "by"), [(False, "blocks"), (True, "regions")])
def test_a_lone_image_is_held_out_in_parts_and_chance_scores_as_chance(tmp_path, is_sparse, by):
    folder = noisy(folders.write(tmp_path, ["car"], [0]), is_sparse)
    model = learned("pixels", folder)
    by_heart, honest = model.evaluate(folder, hold_out=False), model.evaluate(folder)
    assert (by_heart["held_out"], honest["held_out"]["by"], honest["on_strokes"]) == (
        None,
        by,
        is_sparse,
    )
    assert by_heart["kappa"] > 0.5 > 0.2 > honest["kappa"]
    assert pixels(honest).sum(1).tolist() == pixels(by_heart).sum(1).tolist()


def test_accuracy_and_kappa_are_those_of_the_confusion_matrix(tmp_path):
    model = learned("cells", folders.write(tmp_path / "a", ["car", "tree"]))
    scores = model.evaluate(noisy(folders.write(tmp_path / "b", ["car", "tree"], [7])))
    true, predicted = np.divmod(np.repeat(np.arange(9), pixels(scores).ravel()), 3)
    assert scores["accuracy"] == pytest.approx(100 * (true == predicted).mean())
    assert scores["kappa"] == pytest.approx(cohen_kappa_score(true, predicted))


def test_a_model_that_cannot_hold_its_images_out_says_so(tmp_path):
    model, folder = small_model(ledger=False), folders.write(tmp_path, ["car"])
    model.learn(folder)
    with pytest.warns(UserWarning, match="so the score is too high"):
        model.evaluate(folder)
    model = learned("cells", folder)
    model.encoder.register_forward_hook(lambda _, __, features: features + 0.01)
    with pytest.raises(ValueError, match="cannot be held out"):
        model.evaluate(folder)
