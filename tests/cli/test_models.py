import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import segacil_ext as sx
from segacil_ext.encoders.deeplab import DeepLab, describe
from tests import folders
from tests.support import head_of, same, sums


def image(seed, size=(64, 48)):
    resized = Image.fromarray(folders.scene(seed)[0]).resize(size)
    return torch.from_numpy(np.array(resized)).permute(2, 0, 1)


def by_name(path):
    model = sx.Segmenter.load(path)
    order = np.argsort(model.class_names).tolist()
    return model.head.gram, model.head.cross[:, order], model.head.counts[order]


def test_info_says_which_kernels_run(segacil):
    assert f"cpu: {sx.build_info()['cpu']} kernels" in segacil("info").stdout


def test_a_missing_model_is_one_plain_line(segacil):
    assert segacil("info", "absent").stderr == "error: absent: No such file or directory\n"


def test_balance_and_gamma_change_without_refitting(segacil, model):
    before = head_of(model)
    assert segacil("set", model, "--balance", 0.3, "--gamma", 5).returncode == 0
    before.gamma, after = 5, head_of(model)
    assert (after.balance, after.gamma) == (0.3, 5)
    assert same((*sums(before), before.weight), (*sums(after), after.weight))


def test_a_predict_only_file_is_small_and_predicts_the_same(
    segacil, refused, model, street, tmp_path
):
    small = tmp_path / "small.safetensors"
    for _ in range(2):
        assert segacil("export", model, "--out", small).returncode == 0
    assert small.stat().st_size < model.stat().st_size - 4 * 128 * 129 // 2  # less all of G
    assert torch.equal(*(sx.Segmenter.load(path)(image(3)[None]) for path in (small, model)))
    refused("predict-only", "learn", small, "--data", street)
    for source in (small, model):
        refused("would be lost", "export", source, "--out", model)


@pytest.mark.parametrize("encoder", ["dinov2_small", "deeplabv3_resnet18"])
def test_the_onnx_graph_predicts_as_we_do_at_any_size(segacil, hub, tmp_path, encoder):
    small = encoder == "dinov2_small"
    network = sx.load_encoder(encoder) if small else DeepLab(describe(encoder, 16))
    head = sx.AnalyticHead(network.out_features, 128, precision="int8" if small else "float64")
    model = sx.Segmenter(network, head, [*folders.LOOKS, "é"], max_pixels=250**2, refine=small)
    masks = [torch.from_numpy(folders.scene(seed)[1]).clamp(min=1) for seed in range(6)]
    sx.fit_step(model, [image(seed) for seed in range(6)], masks)
    model.save(tmp_path / "model")
    result = segacil("export", tmp_path / "model", "--out", tmp_path / "model.onnx")
    assert result.returncode == 0, result.stderr
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert (
        json.loads(session.get_modelmeta().custom_metadata_map["class_names"]) == model.class_names
    )
    for size in ((64, 48), (224, 224), (700, 333), (900, 5), (1, 1)):
        (mask,) = session.run(["mask"], {"image": image(1, size).numpy()})
        expected = model.predict(image(1, size)).numpy()
        assert (mask == expected).mean() > 0.995, size
        assert min(size) < 48 or len(np.unique(expected)) > 2


def test_models_that_learned_apart_merge_into_what_one_would_learn(segacil, learn, tmp_path):
    first = folders.write(
        tmp_path / "first", ["car", "tree"], range(3), ["background", "car", "tree"]
    )
    second = folders.write(
        tmp_path / "second", ["sign", "car"], range(3, 6), ["background", "car", "sign"]
    )
    learn(tmp_path / "a", first)
    learn(tmp_path / "b", second)
    assert (
        segacil("merge", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "ab").returncode == 0
    )
    learn(tmp_path / "a", second, "--revisit")  # so no pseudo-labels
    assert sx.Segmenter.load(tmp_path / "ab").class_names == ["background", "car", "tree", "sign"]
    assert same(sums(head_of(tmp_path / "ab")), sums(head_of(tmp_path / "a")))


def test_shared_steps_need_their_base_and_count_once(
    segacil, refused, learn, model, scooters, tmp_path
):
    a, b, out = (
        shutil.copy(model, tmp_path / "a"),
        shutil.copy(model, tmp_path / "b"),
        tmp_path / "out",
    )
    learn(a, scooters, "--step-out", tmp_path / "step")
    learn(b, folders.write(tmp_path / "signs", ["sign"], range(30, 33)))
    refused("share 1 step, which would be counted twice", "merge", a, b, "--out", out)
    refused("did not grow from the base", "merge", a, b, "--base", a, "--out", out)
    assert not out.exists()
    assert segacil("merge", b, a, "--base", model, "--out", out).returncode == 0
    assert torch.equal(head_of(out).gram, head_of(a).gram + head_of(b).gram - head_of(model).gram)
    refused("exists", "merge", a, b, "--base", model, "--out", out)
    refused("beyond the base", "merge", out, a, "--base", model, "--out", out)
    assert segacil("subtract", out, tmp_path / "step", "--out", out).returncode == 0  # new ids
    assert same(by_name(out), by_name(b))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--seed 1", "differ in projection"),
        ("--encoder dinov2_base", "differ in encoder"),
        ("--max-pixels 60000", "differ in preprocessing"),
        ("", "each learned the same images"),
    ],
)
def test_models_that_do_not_add_are_refused(
    refused, learn, model, street, tmp_path, flags, message
):
    learn(tmp_path / "other", street, *flags.split())
    refused(message, "merge", model, tmp_path / "other", "--out", tmp_path / "out")


def test_a_step_is_taken_out_exactly_and_only_once(
    segacil, refused, learn, model, scooters, tmp_path
):
    before, step = sx.Segmenter.load(model), tmp_path / "step"
    learn(model, scooters, "--step-out", step)
    refused("exists", "learn", model, "--data", scooters, "--step-out", step)
    assert segacil("subtract", model, step, "--out", model).returncode == 0
    after = sx.Segmenter.load(model)
    assert (after.class_names, after.history.steps) == (before.class_names, before.history.steps)
    assert same(sums(after.head), sums(before.head))
    refused("does not hold the step", "subtract", model, step, "--out", model)


def test_relabelling_steps_come_out_last_first(segacil, refused, learn, tmp_path):
    model = tmp_path / "model"
    learn(model, folders.write(tmp_path / "car", ["car"]), "--revisit")
    before = sums(head_of(model))
    for name in ("tree", "sign"):
        learn(
            model, folders.write(tmp_path / name, [name]), "--step-out", tmp_path / f"{name}.step"
        )
    refused("later step", "subtract", model, tmp_path / "tree.step", "--out", model)
    for name in ("sign", "tree"):
        assert segacil("subtract", model, tmp_path / f"{name}.step", "--out", model).returncode == 0
    assert same(sums(head_of(model)), before)
    learn(model, tmp_path / "sign")  # as if it had never been moved


def test_propagation_is_set_later_and_reaches_the_onnx_graph(segacil, model, tmp_path):
    assert segacil("set", model, "--propagate").returncode == 0
    assert '"propagate": true' in segacil("info", model, "--json").stdout
    result = segacil("export", model, "--out", tmp_path / "model.onnx")  # which compares the two
    assert result.returncode == 0, result.stderr
