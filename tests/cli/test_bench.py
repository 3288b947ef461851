import json
import shutil

import pytest

from segacil_ext.bench import encoder, timing


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    monkeypatch.setattr(timing, "_MOST_ROUNDS", 1)
    monkeypatch.setattr(encoder, "_SIZE", (56, 70))


def test_each_part_stands_beside_its_peers_and_they_compute_the_same(segacil, hub):
    result = segacil("bench", "--width", 96, "--device", "cpu", "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["machine"]["processor"]
    sections = {section["name"]: section["lines"] for section in report["sections"]}
    assert list(sections) == ["fit", "update", "predict", "encode"]
    for lines in sections.values():
        best = max(line["rate"] for line in lines if not line["ours"])
        assert [line["ratio"] for line in lines] == [line["rate"] / best for line in lines]
        assert any(line["ours"] for line in lines)

    fit = {line["name"]: line for line in sections["fit"]}
    assert {"torch float32, banded", "torch._int_mm, banded", "ssyrk, from SciPy"} < fit.keys()
    for name, line in fit.items():
        exact = "int" in name or "float64" in name
        assert "bfloat16" in name or line["own_error"] < (1e-9 if exact else 1e-2), name
    assert "onnxruntime, dynamic int8" in [line["name"] for line in sections["encode"]]
    assert all(line["error"] < 0.01 for line in sections["encode"])


def test_with_no_network_the_encoder_is_left_out_and_the_rest_is_printed(segacil, hub):
    shutil.rmtree(hub)
    result = segacil("bench", "--width", 64, "--device", "cpu")
    assert result.returncode == 0, result.stderr
    assert all(part in result.stdout for part in ("processor: ", "fit_step", "Left out: cannot"))
