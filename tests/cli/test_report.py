import csv
import json

import pytest
from PIL import Image

from tests import folders
from tests.support import head_of, python, same, sums

CONFIG = {
    "task": "1-1",
    "setting": "overlap",
    "class_order": [1, 2, 3],
    "encoder": "dinov2_small",
    "head": "analytic",
    "seed": 0,
    "gamma": 1.0,
    "data": "voc",
    "data_sha256": "ab",
    "encoder_sha256": "cd",
}


def written(folder, last=50, steps=3, **config):
    """Without the keys that a results.json may lack."""
    ious = [
        {"bg": 90, "a": 70},
        {"bg": 80, "a": 80, "b": None},
        {"bg": 84, "a": 60, "b": 5, "c": 9},
    ]
    made = [
        {"classes": ["x"], "miou": {"old": 72, "new": 7, "all": miou}, "iou": iou, "seconds": 2}
        for miou, iou in zip((80, 80, last), ious, strict=True)
    ]
    folder.mkdir()
    (folder / "results.json").write_text(
        json.dumps({"config": CONFIG | config, "steps": made[:steps]})
    )
    return folder


def table(result):
    assert result.returncode == 0, result.stderr
    return list(csv.DictReader(result.stdout.splitlines()))


def test_repeats_become_one_row_with_their_mean_and_deviation(segacil, tmp_path):
    runs = [
        written(tmp_path / "a", 50),
        written(tmp_path / "b", 56, seed=1, data="moved", encoder_precision="float32"),
        written(tmp_path / "c", 53, class_order=[3, 2, 1]) / "results.json",
    ]
    (tmp_path / "a/model.safetensors").write_bytes(bytes(10))
    result = segacil("report", *runs, "--format", "csv")
    ((label, *figures),) = (row.values() for row in table(result))
    assert (label, result.stderr) == ("analytic, dinov2_small, overlap 1-1", "")
    # The background has lost 6 from its best, and "a" 20. Only one run's model is there.
    assert ",".join(figures) == "3,72.0,0.0,7.0,0.0,53.0,3.0,71.0,1.0,13.0,0.0,6.0,0.0,,"
    assert "53.0 ± 3.0" in segacil("report", *runs).stdout


@pytest.mark.parametrize(
    ("other", "rows", "warning"),
    [
        ({"gamma": 10.0}, 2, ""),
        ({"data_sha256": "ef"}, 2, "differ in data"),
        ({"future_classes": "background"}, 2, "differ in scoring of future classes"),
        ({"head": "dyson", "class_order": [2, 1, 3]}, 2, "differ in order of learning"),
        ({"seed": 1, "steps": 2}, 1, "has not finished"),
        ({}, 1, "is the same run"),
    ],
)
def test_it_warns_of_what_cannot_be_compared(other, rows, warning, segacil, tmp_path):
    runs = written(tmp_path / "a"), written(tmp_path / "b", **other)
    result = segacil("report", *runs, "--format", "csv")
    assert len({row["configuration"] for row in table(result)}) == rows
    assert {row["runs"] for row in table(result)} == {"1"}
    assert warning in result.stderr
    assert bool(warning) == bool(result.stderr)


def test_names_stay_text(segacil, tmp_path):
    run = written(tmp_path / "a", head="=1+1", encoder="[a]_b & 100% \\input{x} $^$|<i>--\n")
    assert table(segacil("report", run, "--format", "csv"))[0]["configuration"].startswith("'=1+1")
    latex = segacil("report", run, "--format", "latex", "--plot", tmp_path / "p.png").stdout
    assert latex.splitlines()[4].split(" & ")[0] == (
        r"=1+1, {[}a]\_b \& 100\% \textbackslash{}input\{x\} \$\textasciicircum{}\$\textbar{}"
        r"\textless{}i\textgreater{}-{}-\textbackslash{}n, overlap 1-1"
    )
    assert r"\$^\$\|\<i\>" in segacil("report", run, "--format", "markdown").stdout
    assert Image.open(tmp_path / "p.png").format == "PNG"


@pytest.mark.parametrize("text", ["[]", '{"config": {}, "steps": [{"miou": {"all": "x"}}]}', "{"])
def test_a_file_that_is_no_runs_is_refused(text, refused, tmp_path):
    (tmp_path / "results.json").write_text(text)
    refused("results.json is not", "report", tmp_path)


def test_a_report_does_not_wait_for_torch(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from segacil_ext.cli import main; main()"
    assert "50.0" in python("-c", code, "report", written(tmp_path / "a")).stdout


@pytest.fixture
def run(segacil, hub, tmp_path):
    def go(name, data, *flags):
        result = segacil(
            "run",
            "--data",
            data,
            "--encoder",
            "dinov2_small",
            "--width",
            64,
            "--out",
            tmp_path / name,
            *flags,
        )
        assert result.returncode == 0, result.stderr
        return json.loads((tmp_path / name / "results.json").read_text())

    return go


@pytest.fixture
def no_background(tmp_path):
    for split, seeds in (("train", range(6)), ("test", range(6, 9))):
        folder = folders.write(tmp_path / "set" / split, list(folders.LOOKS)[1:], seeds)
        (folder / "classes.txt").write_text("road\ncar\ntree\nscooter\nsign")
    return tmp_path / "set"


def test_data_with_no_background_has_all_its_classes_in_the_protocol(
    run, no_background, segacil, tmp_path
):
    flags = "--task", "3-2", "--class-order", "sign, Tree,car,scooter,road"
    results = run("a", no_background, *flags)
    first, last = results["steps"]
    assert results["config"]["class_order"] == [4, 2, 1, 3, 0]
    assert list(last["iou"]) == ["sign", "tree", "car", "scooter", "road"]
    assert last["miou"]["new"] == pytest.approx((last["iou"]["scooter"] + last["iou"]["road"]) / 2)
    assert last["miou_error"] > 0
    scores = segacil(
        "evaluate", tmp_path / "a/model.safetensors", "--data", no_background, "--json"
    )
    assert json.loads(scores.stdout)["iou"]["road"] == last["iou"]["road"] > 30

    plop = run("b", no_background, *flags, "--future-classes", "background")
    assert list(plop["steps"][0]["iou"]) == ["background", *first["iou"]]
    assert plop["steps"][1]["miou"] == last["miou"]

    quick = run(
        "c", no_background, "--task", "3-2", "--class-order", "4,2,1,3,0", "--no-score-steps"
    )
    assert [step["miou"]["all"] for step in quick["steps"]] == [None, last["miou"]["all"]]


def test_fine_tuning_forgets_and_its_seeds_make_one_row(run, no_background, segacil, tmp_path):
    run("ours", no_background, "--task", "3-1", "--features", "cells")
    for seed in (0, 1):
        run(f"tuned{seed}", no_background, "--task", "3-1", "--head", "finetune", "--seed", seed)
    run("floor", no_background, "--task", "3-1", "--head", "finetune", "--no-pseudo-labels")
    runs = (tmp_path / name for name in ("ours", "tuned0", "tuned1", "floor"))
    ours, tuned, floor = table(segacil("report", *runs, "--format", "csv"))
    assert floor["configuration"] == "finetune, dinov2_small, overlap 3-1, no pseudo labels"
    assert (tuned["runs"], float(ours["model_mb"]) > 0) == ("2", True)
    assert float(floor["forgetting"]) > float(ours["forgetting"])
    weights = (
        head_of(tmp_path / f"tuned{n}/model.safetensors").tensors()["projection"] for n in (0, 1)
    )
    assert not next(weights).equal(next(weights))


def test_domain_steps_end_as_joint_learning_does(run, tmp_path):
    data = folders.write(tmp_path / "cities", ["car", "tree"], range(7))
    for part in ("images", "masks"):
        for seed, place in enumerate([*["train/ulm", "train/jena", "train/bonn"] * 2, "val/kiel"]):
            (data / part / place).mkdir(parents=True, exist_ok=True)
            (data / part / f"{seed}.png").rename(data / part / place / f"{seed}.png")
    steps = run(
        "a", data, "--setting", "domain", "--task", "2-1", "--domain-order", "ulm,bonn,jena"
    )["steps"]
    assert [(s["domains"], s["train_images"]) for s in steps] == [
        (["ulm", "bonn"], 4),
        (["jena"], 2),
    ]
    joint = run("b", data, "--task", "joint", "--no-score-background")
    assert same(*(sums(head_of(tmp_path / name / "model.safetensors")) for name in "ab"))
    assert (joint["config"]["score_background"], list(joint["steps"][0]["iou"])) == (
        False,
        ["car", "tree"],
    )


def test_a_folder_with_no_splits_is_scored_on_a_fold_or_on_another(run, refused, tmp_path):
    data = folders.write(tmp_path / "all", ["car", "tree"], range(6))
    refused(
        "(see --val, --fold)", "run", "--data", data, "--encoder", "none", "--out", tmp_path / "x"
    )
    folded = run("a", data, "--task", "1-1", "--fold", "3/3")
    rest = folders.write(tmp_path / "rest", ["car", "tree"], (0, 1, 3, 4))
    held = folders.write(tmp_path / "held", ["tree", "car"], (2, 5))  # numbered in another way
    assert (
        run("b", rest, "--task", "1-1", "--val", held)["steps"][-1]["iou"]
        == folded["steps"][-1]["iou"]
    )
