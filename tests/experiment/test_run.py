import json
import shutil

import numpy as np
import pytest
import torch
from filelock import FileLock
from PIL import Image

import segacil_ext as sx
from segacil_ext.encoders.deeplab import DeepLab
from segacil_ext.experiment.run import Run
from segacil_ext.progress import Progress
from segacil_ext.settings import Resources, run_settings
from segacil_ext.team import Team
from tests import folders, support
from tests.support import same, sums

SMALL = {
    "task": "3-1",
    "encoder": "deeplabv3_resnet18",
    "backbone_weights": "none",
    "epochs": 1,
    "crop_size": 32,
    "width": 96,
}


def run(data, out, progress=None, resources=None, recipe="default", **flags):
    settings = run_settings(recipe, **{**SMALL, **flags})
    resources = resources or Resources(device="cpu", cache_dir=out.parent / "cache")
    return Run(data, out, settings, resources, progress or Progress(), Team()).execute()


def scores(results):
    return [{**step, "seconds": None} for step in results["steps"]]


def head_of(folder):
    return support.head_of(folder / "model.safetensors")


@pytest.fixture(scope="module")
def base(shapes, tmp_path_factory):
    """A finished overlap run."""
    out = tmp_path_factory.mktemp("base") / "run"
    run(shapes, out)
    return out


def results_of(folder):
    return json.loads((folder / "results.json").read_text())


def test_a_run_writes_its_results_model_and_figures(base, shapes):
    steps = results_of(base)["steps"]
    assert [len(step["iou"]) for step in steps] == [4, 5, 6]
    assert steps[0]["miou"]["new"] is None
    iou = list(steps[-1]["iou"].values())
    expected = {"old": sum(iou[:4]) / 4, "new": sum(iou[4:]) / 2, "all": sum(iou) / 6}
    assert steps[-1]["miou"] == pytest.approx(expected)
    for name in ("miou.png", "examples.png"):
        Image.open(base / name).verify()

    model = sx.Segmenter.load(base / "model.safetensors")
    pairs = [
        (model.predict(i)[m != 255] == 0, m[m != 255] == 0)
        for i, m in (s.read() for s in folders.inspected(shapes, "val")[0].readings)
    ]
    hits, union = sum((a & b).sum() for a, b in pairs), sum((a | b).sum() for a, b in pairs)
    assert iou[0] == pytest.approx(100 * float(hits / union))


@pytest.mark.filterwarnings("ignore:the encoder was trained on")
def test_sequential_steps_equal_joint_learning_in_any_order(base, shapes, tmp_path):
    reuse = {"encoder": str(base), "setting": "sequential"}
    run(shapes, tmp_path / "joint", task="joint", **reuse)
    run(shapes, tmp_path / "steps", task="2-2", class_order=tuple("52413"), **reuse)
    joint, steps = head_of(tmp_path / "joint"), head_of(tmp_path / "steps")
    assert same((*sums(joint), joint.weight), (*sums(steps), steps.weight))


def test_an_encoder_that_knows_future_classes_is_flagged(base, shapes, tmp_path):
    with pytest.warns(UserWarning, match="trained on triangle"):
        run(shapes, tmp_path / "run", task="2-3", encoder=str(base / "model.safetensors"))


def test_the_cache_spares_the_encoder_and_changes_nothing(base, shapes, tmp_path, monkeypatch):
    calls, forward = [], DeepLab.forward
    monkeypatch.setattr(DeepLab, "forward", lambda self, x: calls.append(1) or forward(self, x))
    for name, cache, counts in (
        ("cold", True, [25]),
        ("warm", True, [0]),
        ("off", False, range(40, 99)),
    ):
        calls.clear()
        resources = Resources(device="cpu", cache=cache, cache_dir=tmp_path / "cache")
        results = run(shapes, tmp_path / name, resources=resources, encoder=str(base))
        assert len(calls) in counts
        assert scores(results) == scores(results_of(base))
        assert same(sums(head_of(tmp_path / name)), sums(head_of(base)))


def test_an_interrupted_run_resumes_where_it_stopped(base, shapes, tmp_path):
    class Stopping(Progress):
        def __init__(self, stop):
            self.stop, self.labels = stop, []

        def track(self, items, label, total):
            if label == self.stop:
                raise KeyboardInterrupt
            self.labels.append(label)
            return items

    with pytest.raises(KeyboardInterrupt):
        run(shapes, tmp_path / "run", Stopping("Step 3/3: evaluating"))
    assert len(results_of(tmp_path / "run")["steps"]) == 2
    progress = Stopping(None)
    moved = shutil.copytree(shapes, tmp_path / "moved")
    assert scores(run(moved, tmp_path / "run", progress)) == scores(results_of(base))
    assert progress.labels == [*["Checking data"] * 2, "Step 3/3: learning", "Step 3/3: evaluating"]
    assert same(sums(head_of(tmp_path / "run")), sums(head_of(base)))


def test_other_settings_or_data_are_refused_by_name(base, shapes, tmp_path):
    before = (base / "results.json").read_bytes()
    with pytest.raises(ValueError, match="width was 96 and is now 97; epochs was 1 and is now 2"):
        run(shapes, base, width=97, epochs=2)
    changed = shutil.copytree(shapes, tmp_path / "changed")
    Image.new("L", (64, 64), 1).save(changed / "SegmentationClass/val_0000.png")
    with pytest.raises(ValueError, match="contents of data"):
        run(changed, base)
    with FileLock(base / ".lock"), pytest.raises(OSError, match="another run"):
        run(shapes, base)
    assert (base / "results.json").read_bytes() == before


@pytest.mark.parametrize("name", ["model.safetensors", "results.json"])
def test_someone_elses_files_are_not_overwritten(shapes, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(ValueError, match="another folder"):
        run(shapes, tmp_path)
    assert (tmp_path / name).read_text() == "{}"


def test_a_run_that_never_started_does_not_hold_its_folder(shapes, tmp_path):
    with pytest.raises(FileNotFoundError):
        run(shapes, tmp_path / "run", backbone_weights="absent.pth")
    assert len(run(shapes, tmp_path / "run", task="joint", epochs=0)["steps"]) == 1


def test_the_papers_recipe_runs_at_a_small_size(shapes, tmp_path):
    results = run(shapes, tmp_path / "run", recipe="paper", encoder=None, task="4-1", image_size=33)
    model = sx.Segmenter.load(tmp_path / "run/model.safetensors")
    assert (model.encoder.name, model.encoder.output_stride) == ("deeplabv3_resnet101", 8)
    assert (model.head.gram.dtype, model.head.balance) == (torch.float64, 0)
    assert model.head.counts.sum() <= 25 * sum(step["train_images"] for step in results["steps"])


@pytest.mark.parametrize("task", ["3-1", "1-1"])
def test_revisiting_in_overlap_ends_with_the_sums_of_joint_learning(shapes, tmp_path, hub, task):
    run(shapes, tmp_path / "joint", encoder="dinov2_small", task="joint")
    results = run(shapes, tmp_path / "steps", encoder="dinov2_small", task=task, revisit=True)
    assert sum(step["train_images"] for step in results["steps"]) > 20  # some do come back
    assert same(sums(head_of(tmp_path / "joint")), sums(head_of(tmp_path / "steps")))


def test_enlarged_images_give_more_rows_and_are_another_run(shapes, tmp_path, hub):
    flags = {"encoder": "dinov2_small", "task": "joint"}
    run(shapes, tmp_path / "usual", **flags)
    results = run(shapes, tmp_path / "large", **flags, min_pixels=448**2)
    assert results["config"]["min_pixels"] == 448**2
    usual, large = (head_of(tmp_path / name).counts.sum() for name in ("usual", "large"))
    assert large / usual == pytest.approx(4, rel=0.1)
    with pytest.raises(ValueError, match="min_pixels was None"):
        run(shapes, tmp_path / "usual", **flags, min_pixels=448**2)


def test_dyson_runs_a_protocol(shapes, tmp_path, hub):
    results = run(shapes, tmp_path / "run", encoder="dinov2_small", head_kind="dyson")
    assert results["config"]["head"] == "dyson"
    assert isinstance(head_of(tmp_path / "run"), sx.dyson.DysonHead)
    assert min(results["steps"][-1]["miou"].values()) > 30


@pytest.mark.filterwarnings("ignore:.*no (training )?pixels")
@pytest.mark.parametrize(("task", "steps"), [("100-50", 2), ("100-10", 6)])
def test_ade20k_runs_its_tasks(tmp_path, hub, task, steps):
    root = tmp_path / "ADEChallengeData2016"
    for split, first in (("training", 0), ("validation", 10)):
        for kind in ("images", "annotations"):
            (root / kind / split).mkdir(parents=True)
        for seed in (first, first + 1):
            image, truth = folders.scene(seed)
            mask = np.array([0, 1, 100, 101, 150], np.uint8)[truth]
            Image.fromarray(image).save(root / f"images/{split}/ADE_{seed}.jpg")
            Image.fromarray(mask).save(root / f"annotations/{split}/ADE_{seed}.png")
    lines = [f"{n}\t0.1\t9\t9\tthing {n}, synonym" for n in range(1, 151)]
    (root / "objectInfo150.txt").write_text("\n".join(["Idx\tRatio\tTrain\tVal\tName", *lines]))
    results = run(tmp_path, tmp_path / "run", encoder="dinov2_small", task=task)
    assert len(results["steps"]) == steps
    assert min(results["steps"][-1]["iou"][f"thing {n}"] for n in (1, 100, 101, 150)) > 50


def test_a_run_needs_two_separate_splits(shapes, tmp_path):
    with pytest.raises(ValueError, match="needs a train and a val split"):
        run(folders.write(tmp_path / "plain", ["car"]), tmp_path / "run")
    leaky = shutil.copytree(shapes, tmp_path / "leaky")
    with (leaky / "ImageSets/Segmentation/val.txt").open("a") as listing:
        listing.write("train_0000")
    with pytest.raises(ValueError, match=r"train_0000\.jpg is in both"):
        run(leaky, tmp_path / "run")
