import numpy as np
import pytest

import segacil_ext as sx
from segacil_ext.labels.classes import name_key
from tests.folders import digest, inspected, rewrite, write
from tests.support import Patches


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "data", ["car", "tree"])


def test_names_differ_by_more_than_case_spacing_or_punctuation():
    assert len(set(map(name_key, ["TV monitor", "tv/monitor", " tv_Monitor.", "tvmonitor"]))) == 1
    assert len(set(map(name_key, ["c", "c++", "côte", "cote", "猫", "犬", "?", "!"]))) == 8
    names = [
        "1.5 mm",
        "15 mm",
        "1-5 mm",
        ".5 mm",
        "5 mm",
        "-5 mm",
        "C",
        "C#",
        "CD4",
        "CD4-",
        "CD4+",
    ]
    assert len(set(map(name_key, names))) == len(names)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("classes.txt", "\ufeffbackground\r\n\r\ncar \r\ntree\r\n\r\n".encode()),
        ("classes.txt", "background\r\ncar\r\ntree".encode("utf-16")),
        ("classes.txt", b"BG\rCar\rTREE!"),
        ("classes.txt", b"# ours\nbackground\n#vehicles\ncar  # red ones\n// plants\ntree"),
        ("classes.txt", b'Class name,\r\n"background",\r\n"car",\r\n"tree",\r\n,\r\n'),
        ("classes.txt", b"id\tname\n0\tbackground\n2\ttree\n1\tcar"),
        ("classes.txt", b"1: car\n2: tree"),
        ("classes.txt", b"1. car\n2. tree"),
        ("classes.txt", b"0) background\n1) car\n2) tree"),
        ("classes.txt", b"0 - background\n1 - car\n2 - tree"),
        ("classes.txt", b"background: 0\ntree: 2\ncar: 1"),
        ("classes.txt", b"background\ntree = 2\ncar = 1"),
        ("classes.txt", b"tree\t2\ncar\t1"),
        ("classes.txt", b"name,id\nbackground,0\ntree,2\ncar,1"),
        ("classes.txt", b"background 0\ntree 2\ncar 1"),
        ("classes.txt", b"background (0)\ntree (2)\ncar (1)"),
        ("classes.txt", b'{\n "background": 0,\n "tree": 2,\n "car": 1\n}'),
        ("classes.txt", b"Street scenes:\n- background\n- car\n- tree"),
        ("classes.txt", b"Street\n======\nbackground\ncar\ntree"),
        ("classes.txt", b"My street classes\n\nbackground\ncar\ntree"),
        ("classes.txt", b"Street scenes\n0 background\n1 car\n2 tree"),
        ("classes.txt", b"background, car, tree"),
        ("classes.txt", b"```txt\nbackground\ncar\ntree\n```"),
        ("classes.txt", b"a) background\nb) car\nc) tree"),
        ("classes.txt", b"Class 0: background\nClass 2: tree\nClass 1: car"),
        ("classes.txt", b"| id | name |\n|---|:--|\n| 0 | background |\n| 2 | tree |\n| 1 | car |"),
        ("classes.txt", b"name,r,g,b\nbackground,0,0,0\ncar,0,0,142\ntree,107,142,35"),
        ("classes.txt", b"tree: 2 (107, 142, 35)\ncar: 1 (0, 0, 142)"),
        ("classes.txt", b"background:0,0,0::\ncar:0,0,142::\ntree:107,142,35::"),
        ("_classes.csv", b"Pixel Value, Class\n0, background\n1, car\n2, tree"),
        ("_classes.csv", b'"Pixel Value";" Class"\r\n0;" background"\r\n1;" car"\r\n2;" tree"'),
        ("_classes.csv", b"sep=;\nClass;Note;Pixel Value\ntree;;2.0\ncar;red;1.0\nbackground;;0"),
        ("labelmap.txt", b'"background:0","0","0::"\ncar:1;2;3::\ntree:4\t5\t6::'),
        ("class_names.txt", b"_background_\ncar\ntree"),
        ("labels.txt", b"__ignore__\n_background_\ncar\ntree"),
        ("labelmap.txt", b"# label:color_rgb\r\nbackground:0,0,0::\r\ncar:1,2,3::\r\ntree:::"),
    ],
)
def test_each_list_reads_as_the_clean_one(root, name, content):
    clean = digest(root)
    (root / "classes.txt").unlink()
    (root / name).write_bytes(content)
    assert digest(root) == clean
    assert not inspected(root)[1].warnings


def test_the_colours_of_a_list_read_masks_in_colour(root):
    clean, colours = digest(root), np.uint8([[9, 9, 0], [0, 0, 142], [107, 142, 35]])
    (root / "classes.txt").write_text("2,tree,107,142,35\n1,car,0,0,142\n0,background,9,9,0")
    rewrite(root / "masks", lambda mask: colours[mask])
    assert digest(root) == clean


def test_a_folder_may_number_its_classes_in_its_own_way(root):
    clean = digest(root)
    (root / "classes.txt").write_text("background\ntree\ncar")
    assert digest(root) != clean
    rewrite(root / "masks", lambda mask: (3 - mask) % 3)
    assert digest(root) == clean


def test_id_0_may_be_an_ordinary_class(root):
    (root / "classes.txt").write_text("road\ncar\ntree")
    survey, findings = inspected(root)
    assert (survey.dataset.classes.names, findings.warnings) == (["road", "car", "tree"], [])
    assert "id 0 is the class 'road'" in findings.notes[0]


def test_a_later_folders_id_0_goes_by_its_name(root, tmp_path):
    (root / "classes.txt").write_text("road\ncar\ntree")
    model = sx.Segmenter(Patches(), sx.AnalyticHead(12, 48), [])
    model.learn(root)
    for first, seeds in {"car": [5], "sky": [6]}.items():
        before = model.head.counts
        later = write(tmp_path / first, ["sign"], seeds, ["background", "sign"])
        (later / "classes.txt").write_text(f"{first}\nsign")
        model.learn(later)
        assert model.head.counts[0] == before[0]
    assert model.class_names == ["road", "car", "tree", "sign", "sky"]
    assert sum(model.evaluate(later)["confusion"]["pixels"][4]) == 48 * 64 // 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("classes.txt", b"background\ncar\nCar!", "'car' and 'Car!', which name one class"),
        ("classes.txt", b"0 background\ncar\n2 tree", "'car' has no id"),
        ("classes.txt", b"0 background\n1 car\n1 tree", "one id to two lines"),
        ("classes.txt", b"1. background\n2. car\n3. tree", "numbers its lines from 1"),
        ("classes.txt", b"1) road\n2) car\n3) tree", "numbers its lines from 1"),
        ("classes.txt", b"background: 1\ncar: 2\ntree: 3", "numbers its lines from 1"),
        ("classes.txt", b"Ulm 2024\nbackground\ncar\ntree", "If that line is a title"),
        ("classes.txt", b"background\ncar: 1\ntree", "has no id"),
        ("classes.txt", b"Report\nbackground,0,0,0\ncar,1,2,3\ntree,4,5,6", "end every line"),
        ("classes.txt", b"name,r,g,b,note\nbackground,0,0,0,x\ncar,1,2,3,y", "end every line"),
        ("classes.txt", b"car", "background on its first line"),
        ("classes.txt", b"background\ncaf\xe9\ntree", "save it as UTF-8"),
        ("classes.txt", "\n".join(f"c{n}" for n in range(256)).encode(), "limit of 255 classes"),
        ("class_names.txt", b"background\ntree\ncar", "disagree"),
        (
            "labelmap.txt",
            b"background:0,0,0::\ncar:1,1,1::\ntree:1,1,1::",
            "another class's colour",
        ),
        ("labelmap.txt", b"background:0,0,0::\ncar:1,1,300::", "cannot read"),
        ("labelmap.txt", b"My labels\nbackground:0,0,0::\ncar:1,1,1::", "cannot read 'My labels'"),
    ],
)
def test_a_list_that_cannot_be_trusted_is_refused(root, name, content, message):
    (root / name).write_bytes(content)
    with pytest.raises(ValueError, match=message) as error:
        inspected(root)
    assert name in str(error.value)


@pytest.mark.parametrize(
    "names",
    [
        ["zone 1", "zone 2"],
        ["1 mm", "2 mm"],
        ["mix 1:2", "mix 1:3"],
        ["2.5 mm", "4.5 mm"],
        ["grade (1)", "tree"],
    ],
)
def test_a_number_may_be_part_of_a_name(root, names):
    (root / "classes.txt").write_text("\n".join(["background", *names]))
    assert inspected(root)[0].dataset.classes.names[1:] == names
