"""Masks as people save them."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFilter

from segacil_ext.labels import mask_file
from segacil_ext.labels.palette import palette
from tests.folders import digest, inspected, rewrite, write

VOC = palette()
OWN = np.zeros((256, 3), np.uint8)
OWN[[1, 2, 255]] = (250, 50, 83), (51, 221, 255), (224, 224, 192)
LABEL_MAP = (
    "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncar:250,50,83::\ntree:51,221,255::"
)


def indexed(mask, colours):
    picture = Image.fromarray(mask)
    picture.putpalette(colours.tobytes())
    return picture


def with_void(mask):
    mask[:3] = 255
    return mask


def with_alpha(colours, alpha):
    return np.dstack([colours, np.broadcast_to(alpha, colours.shape[:2])]).astype(np.uint8)


@pytest.fixture
def root(tmp_path):
    root = write(tmp_path / "two", ["car", "tree"])
    rewrite(root / "masks", with_void)
    return root


@pytest.fixture
def single(tmp_path):
    return write(tmp_path / "one", ["car"])


FORMS = {
    "palette": lambda m: indexed(m, VOC),
    "own palette": lambda m: indexed(m, OWN),
    "grey palette": lambda m: Image.fromarray(m).convert("P"),
    "renumbered palette": lambda m: Image.fromarray(VOC[m]).quantize(4),
    "16-bit": lambda m: m.astype(np.uint16),
    "16-bit, stretched": lambda m: m.astype(np.uint16) * 257,
    "grey as RGB": lambda m: Image.fromarray(m).convert("RGB"),
    "grey with alpha": lambda m: Image.fromarray(m).convert("LA"),
    "RGB": lambda m: VOC[m],
    "RGBA": lambda m: with_alpha(VOC[m], 255),
    "RGBA, clear background": lambda m: with_alpha(VOC[m] + 9 * (m == 0)[..., None], 255 * (m > 0)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_grey_mask(root, form):
    clean = digest(root)
    rewrite(root / "masks", FORMS[form])
    assert digest(root) == clean


@pytest.mark.parametrize(
    ("suffix", "options"), [(".TIF", {}), (".bmp", {}), (".webp", {"lossless": True})]
)
def test_any_lossless_format_will_do(root, suffix, options):
    clean = digest(root)
    rewrite(root / "masks", lambda mask: mask, suffix, **options)
    assert digest(root) == clean


@pytest.mark.parametrize(
    "form",
    [
        lambda m: OWN[m],
        lambda m: with_alpha(OWN[m], 255),
        lambda m: Image.fromarray(OWN[m]).quantize(4),
    ],
)
def test_colours_are_read_by_the_label_map(root, form):
    clean = digest(root)
    rewrite(root / "masks", form)
    (root / "classes.txt").unlink()
    (root / "labelmap.txt").write_text(LABEL_MAP)
    assert digest(root) == clean


@pytest.mark.parametrize(
    "form",
    [
        lambda m: m * 255,
        lambda m: m > 0,
        lambda m: m.astype(np.uint16) * 65535,
        lambda m: Image.fromarray(m * 255).convert("RGB"),
        lambda m: Image.fromarray(m * 255).convert("P"),
        lambda m: Image.fromarray(m * 255).quantize(2),
        lambda m: with_alpha(VOC[m * 0], m * 255),
    ],
)
def test_with_one_class_white_is_the_object(single, form):
    clean = digest(single)
    rewrite(single / "masks", form)
    assert digest(single) == clean


def test_what_255_means_is_decided_for_the_folder_and_said(single):
    mask = np.array(Image.open(single / "masks/0.png"))
    rewrite(single / "masks", lambda mask: mask * 255)
    assert "255 is 'car', not void" in inspected(single)[1].notes[0]
    Image.fromarray(mask).save(single / "masks/0.png")
    assert "could be the object or void" in inspected(single)[1].problems[0]
    Image.fromarray(with_void(mask)).save(single / "masks/0.png")
    survey, findings = inspected(single)
    assert "255 is void" in findings.notes[0]
    assert (survey.images(1), survey.images(255)) == (1, 4)


def blurred(pixels):
    return Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(1))


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("1.jpg", lambda m, path: Image.fromarray(m).save(path), "is a JPEG.*export masks as PNG"),
        ("1.png", lambda m, path: Image.fromarray(m).save(path, "JPEG"), "is a JPEG"),
        ("1.png", lambda m, path: blurred(m).save(path), "anti-aliased"),
        ("1.png", lambda m, path: blurred(VOC[m]).save(path), "anti-aliased"),
        (
            "1.png",
            lambda m, path: Image.fromarray(m | 4).save(path),
            "id 4, 5, 6, which has no name",
        ),
        ("1.png", lambda m, path: Image.fromarray(OWN[m]).save(path), "name it in a labelmap.txt"),
        ("1.png", lambda m, path: Image.fromarray(m[1:]).save(path), "64 × 47, but .* is 64 × 48"),
        ("1.png", lambda m, path: path.write_bytes(b"\x89PNG\r\n"), "truncated"),
        ("1.png", lambda m, path: None, "is missing; add"),
    ],
)
def test_a_broken_mask_is_named_with_its_cause(root, name, spoil, message):
    mask = np.array(Image.open(root / "masks/1.png"))
    (root / "masks/1.png").unlink()
    spoil(mask, root / "masks" / name)
    survey, findings = inspected(root)
    assert len(survey.readings) == 3
    with pytest.raises(ValueError, match=message) as error:
        findings.raise_first_problem(root)
    assert f"masks/{name}" in str(error.value)


def test_a_class_with_no_pixels_is_a_warning_and_no_object_at_all_a_problem(root):
    rewrite(root / "masks", lambda mask: mask * (mask != 2))
    findings = inspected(root)[1]
    assert (findings.problems, "no pixels of 'tree'" in findings.warnings[0]) == ([], True)
    rewrite(root / "masks", lambda mask: mask * (mask != 1))
    assert "no labelled object" in inspected(root)[1].problems[0]


def as_tiffs(folder, change, **options):
    for path in sorted(folder.iterdir()):
        tifffile.imwrite(path.with_suffix(".tif"), change(np.array(Image.open(path))), **options)
        path.unlink()


@pytest.mark.parametrize(
    ("change", "options"),
    [
        *((lambda m, t=t: m.astype(t), {}) for t in ("i2", "u4", "i4", "i8", "f4", "f8")),
        (lambda m: m.astype(np.int8), {}),  # void is -1
        (lambda m: m, {"photometric": "miniswhite"}),
        (lambda m: m, {"colormap": OWN.T.astype(np.uint16) * 257}),
        (lambda m: m, {"bigtiff": True, "byteorder": ">", "tile": (16, 16), "compression": "lzw"}),
        (lambda m: VOC[m].transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}),
    ],
)
def test_a_tiffs_stored_values_count(root, change, options):
    clean = digest(root)
    as_tiffs(root / "masks", change, **options)
    assert digest(root) == clean


@pytest.mark.parametrize(
    "form",
    [
        lambda m: indexed(m * 255, np.repeat(np.arange(255, -1, -1, dtype=np.uint8), 3)),
        lambda m: indexed(m, np.array([[255] * 3, [0] * 3], np.uint8)),
    ],
    ids=["an inverting table", "a class drawn black on white"],
)
def test_how_a_viewer_shows_a_mask_does_not_count(single, form):
    clean = digest(single)
    rewrite(single / "masks", form)
    assert digest(single) == clean


@pytest.mark.parametrize(("car", "tree"), [(2, 1), (128, 255), (1, 40)])
def test_a_label_map_may_name_grey_levels(tmp_path, car, tree):
    clean = digest(root := write(tmp_path, ["car", "tree"]))
    rewrite(root / "masks", lambda mask: np.array([0, car, tree], np.uint8)[mask])
    (root / "classes.txt").unlink()
    levels = {"background": 0, "car": car, "tree": tree}
    (root / "labelmap.txt").write_text("".join(f"{n}:{v},{v},{v}::\n" for n, v in levels.items()))
    assert digest(root) == clean


@pytest.mark.parametrize(
    ("first", "settings"),
    [
        ("unlabelled", {}),
        ("Unlabeled", {}),
        ("__ignore__", {}),
        ("void", {"unlabelled": 0}),
        ("", {"unlabelled": 0}),
    ],
)
def test_strokes_whose_0_is_unlabelled(root, first, settings):
    clean = digest(root)
    rewrite(root / "masks", lambda mask: mask + np.uint8(1))
    assert inspected(root)[1].problems[0].settings == ("unlabelled",)
    (root / "classes.txt").write_text(f"{first}\nbackground\ncar\ntree")
    assert digest(root, **settings) == clean
    assert not inspected(root, **settings)[1].warnings


def test_a_background_that_is_made_unlabelled_leaves_the_others_their_values(root):
    survey, findings = inspected(root, unlabelled=0)
    assert (survey.dataset.classes.names, survey.pixels(0)) == (["background", "car", "tree"], 0)
    assert not findings.warnings


def test_a_listed_class_that_is_made_unlabelled_is_warned_of(root):
    survey, findings = inspected(root, unlabelled=1)
    assert survey.dataset.classes.names == ["background", "tree"]
    assert "gives 1 to 'car', which is therefore left out" in findings.warnings[0]


@pytest.mark.parametrize(
    ("form", "threshold"),
    [
        (lambda m: m * (1 + np.arange(64, dtype=np.uint16) // 4 * 300), 1),
        (lambda m: m * (1 + np.arange(64, dtype=np.uint8) % 2), 1),
        (lambda m: m * 128 + np.arange(64, dtype=np.uint8), 128),
        (lambda m: with_alpha(OWN[m * 0 + 1], m * 128 + np.arange(64)), 128),
    ],
    ids=["many instances", "two instances", "soft", "soft alpha"],
)
def test_one_class_in_many_values_is_refused_until_a_threshold_settles_it(single, form, threshold):
    clean = digest(single)
    rewrite(single / "masks", form)
    assert "threshold" in inspected(single)[1].problems[0].settings
    assert digest(single, threshold=threshold) == clean


def test_vocs_colours_under_other_names_are_not_guessed_at(root):
    (root / "classes.txt").write_text("Void\nTree\nBuilding")
    clean = digest(root)
    rewrite(root / "masks", lambda mask: VOC[mask])
    assert "name each in a labelmap.txt" in inspected(root)[1].problems[0]
    assert digest(root, voc_colours=True) == clean


@pytest.mark.parametrize("value", [0, 255])
def test_a_mask_may_be_empty_or_all_void(single, value):
    Image.new("L", (64, 48), value).save(single / "masks/0.png")
    survey, findings = inspected(single)
    assert not findings.problems
    assert next(iter(survey.readings.values())).pixels == {value: 48 * 64}


def test_a_mask_of_another_size_is_never_decoded(root, monkeypatch):
    rewrite(root / "masks", lambda _: Image.new("RGB", (900, 700)))
    monkeypatch.delattr(mask_file, "read_values")
    assert "has size 900 × 700, but" in inspected(root)[1].problems[0]
