"""What is handed out, or has been forgotten, tells nothing of the user's files."""

import json
import shutil
import zlib
from contextlib import suppress

import pytest
from safetensors.numpy import load_file

import segacil_ext as sx
from tests import folders
from tests.support import ROOT

JANE, JOHN = "Patient Jane Doe", "Patient John Roe"


def told(path):
    """All that can be read in a file, its compressed tensors included."""
    parts = [path.read_bytes()]
    for tensor in load_file(path).values() if path.suffix == ".safetensors" else ():
        with suppress(zlib.error):
            parts.append(zlib.decompress(tensor.tobytes()))
    return b"".join(parts).decode("latin-1")


def patient(root, seeds):
    """Its images bear its name too."""
    folders.write(root, ["car", "tree"], seeds)
    for path in root.glob("*/*.png"):
        path.rename(path.with_stem(f"{root.name} {path.stem}"))
    return root


@pytest.fixture
def run(segacil, hub):
    def succeed(*arguments):
        result = segacil(*arguments)
        assert not result.returncode, result.stderr
        return result.stdout

    return succeed


@pytest.fixture
def jane(tmp_path):
    return patient(tmp_path / JANE, [0, 1])


@pytest.fixture
def john(tmp_path):
    return patient(tmp_path / JOHN, [2, 3])


@pytest.mark.parametrize(
    "flags", [["a.safetensors"], ["a.safetensors", "--self-contained"], ["a.onnx"]], ids=str
)
def test_an_export_names_no_file(run, learn, jane, john, tmp_path, flags):
    learn(model := tmp_path / "model.safetensors", jane)
    learn(model, john, "--no-ledger")
    digest = sx.Segmenter.load(model).history.steps[0].notes["data_sha256"]
    assert JANE in told(model)
    run("export", model, "--out", out := tmp_path / flags[0], *flags[1:])
    secrets = JANE, JOHN, digest, tmp_path.name, str(ROOT)
    assert [secret for secret in secrets if secret in told(out)] == []


def test_the_export_of_a_run_names_no_domain(run, tmp_path):
    data = folders.write(tmp_path / "data", ["car", "tree"], range(6))
    places = [f"train/{JANE}"] * 2 + [f"train/{JOHN}"] * 2 + ["val"] * 2
    for path in sorted(data.glob("*/*.png")):
        (folder := path.parent / places[int(path.stem)]).mkdir(parents=True, exist_ok=True)
        path.rename(folder / path.name)
    flags = "--setting", "domain", "--task", "1-1", "--encoder", "none", "--width", 64
    run("run", "--data", data, "--out", tmp_path / "run", *flags)
    model = tmp_path / "run/model.safetensors"
    assert JANE in told(model)
    run("export", model, "--out", out := tmp_path / "a.safetensors")
    assert "Patient" not in told(out)
    run("forget", model, data / "images/train" / JANE)
    assert JANE not in told(model)


def test_a_folder_is_named_until_its_last_image_is_forgotten(run, learn, jane, john, tmp_path):
    learn(model := tmp_path / "model.safetensors", john)
    learn(model, jane, "--step-out", step := tmp_path / "step.safetensors")
    digest = sx.Segmenter.load(model).history.steps[1].notes["data_sha256"]
    assert JANE not in told(step)
    for image in sorted((jane / "images").iterdir()):
        assert JANE in told(model)
        run("forget", model, image)
    assert [secret in told(model) for secret in (JANE, digest, JOHN)] == [False, False, True]
    assert json.loads(run("info", model, "--json"))["steps"][1]["data"] is None


@pytest.mark.parametrize("route", ["again", "unchanged", "mended", "merged", "forgotten apart"])
def test_no_route_leaves_the_name_of_a_forgotten_folder(run, learn, jane, john, tmp_path, route):
    learn(model := tmp_path / "model.safetensors", jane)
    base, other = (shutil.copy(model, tmp_path / name) for name in ("base", "other"))
    if route == "mended":
        folders.rewrite(jane / "masks", lambda mask: mask[::-1])
    if route == "merged":
        learn(other := tmp_path / "apart", john)
        run("merge", model, other, "--out", model)
    elif route == "forgotten apart":
        learn(model, john)
        run("forget", other, jane / "images")
        run("merge", model, other, "--base", base, "--out", model)
    else:
        learn(model, jane, "--again" if route == "again" else "--replace")
    if route != "forgotten apart":
        run("forget", model, jane / "images")
    assert JANE not in told(model)


def test_a_file_of_version_2_loses_such_names_when_it_is_next_written(run, tmp_path):
    """That release kept the name of the first folder, whose one image it had forgotten."""
    old = ROOT / "tests/formats/model-forgetful-2.safetensors"
    model = shutil.copy(old, tmp_path / "model.safetensors")
    assert JANE in told(model)
    run("export", model, "--out", out := tmp_path / "a.safetensors")
    assert "Patient" not in told(out)
    run("rename", model, "car", "van")
    assert [name in told(model) for name in (JANE, JOHN)] == [False, True]
