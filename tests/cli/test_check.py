"""`check --json` and `--sheet`, and names that are hard to show."""

import json

import numpy as np
import pytest
from PIL import Image

from segacil_ext.outputs import fonts
from tests import folders


def test_json_gives_the_pixels_and_the_problems(segacil, street):
    pixels = dict.fromkeys(["background", "car", "tree"], 4 * 48 * 64 // 3)
    result = segacil("check", street, "--json")
    expected = {"splits": {"all": {"pixels": pixels, "void": 0}}, "problems": [], "warnings": []}
    assert (result.returncode, json.loads(result.stdout)) == (0, expected)
    for lost in ("masks/1.png", "classes.txt"):
        (street / lost).unlink()
        result = segacil("check", street, "--json")
        assert result.returncode == 1
        assert lost in json.loads(result.stdout)["problems"][0]


def test_a_refusal_names_the_flag_that_settles_it(segacil, refused, learn, street, tmp_path):
    folders.rewrite(street / "masks", lambda mask: mask + np.uint8(1))
    assert "--unlabelled" in segacil("check", street).stdout
    refused("--unlabelled", "learn", tmp_path / "model", "--data", street)
    learn(tmp_path / "model", street, "--unlabelled", 0, "--encoder", "none")
    result = segacil("evaluate", tmp_path / "model", "--data", street, "--unlabelled", 0, "--json")
    assert json.loads(result.stdout)["iou"]["car"] > 80


def test_the_sheet_shows_each_class_and_replaces_only_itself(segacil, refused, street, tmp_path):
    for _ in range(2):
        assert not segacil("check", street, "--sheet", tmp_path / "sheet.png").returncode
    colours = {colour for _, colour in Image.open(tmp_path / "sheet.png").getcolors(2**24)}
    assert {(128, 0, 0), (0, 128, 0)} <= colours
    refused("would be lost", "check", street, "--sheet", street / "images/0.png")


def test_letters_that_no_font_has_are_given_by_number(monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    fonts.legible.cache_clear()
    assert fonts.legible("дом\nété")[0] == "дом été"
    with pytest.warns(UserWarning, match="no font here"):
        assert fonts.legible("a 猫")[0] == "a <732B>"
