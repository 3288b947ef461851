import hashlib
import shutil
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from torchvision.datasets.voc import DATASET_YEAR_DICT

from segacil_ext.labels.layouts.voc import download
from tests.folders import digest, inspected
from tests.support import shared


@pytest.fixture
def root(shapes, tmp_path):
    return shutil.copytree(shapes, tmp_path / "VOCdevkit/VOC2012")


def dataset(root, split="train"):
    return inspected(root, split)[0].dataset


def test_any_of_the_three_folders_will_do(root):
    assert digest(root) == digest(root.parent) == digest(root.parent.parent) != digest(root, "val")
    assert dataset(root).description == "20 images (train.txt, SegmentationClass)"


def test_the_real_sample_opens():
    survey, findings = inspected(shared("voc-sample"), "val")
    assert (len(survey.readings), len(survey.dataset.classes.names)) == (121, 21)
    assert not findings.problems + findings.warnings


@pytest.mark.parametrize(
    ("listing", "count"),
    [
        (None, 20),
        ("train_0001\ntrain_0002\n", 2),
        ("/JPEGImages/train_0001.jpg /SegmentationClassAug/train_0001.png\n", 1),
    ],
)
def test_the_augmented_masks_are_used_for_training_only(root, listing, count):
    shutil.copytree(root / "SegmentationClass", root / "SegmentationClassAug")
    if listing:
        (root / "ImageSets/Segmentation/train_aug.txt").write_text(listing)
    train, val = dataset(root), dataset(root, "val")
    assert [s.annotation.parent.name for s in train.samples] == ["SegmentationClassAug"] * count
    assert {s.annotation.parent.name for s in val.samples} == {"SegmentationClass"}
    assert ("train_aug.txt" in train.description) == bool(listing)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_saved_on_windows_reads_the_same(root, encoding):
    expected, path = digest(root), root / "ImageSets/Segmentation/train.txt"
    path.write_bytes(path.read_text().replace("\n", " \r\n\r\n").encode(encoding))
    assert digest(root) == expected


def test_a_listed_image_that_is_missing_is_named(root):
    (root / "JPEGImages/train_0003.jpg").unlink()
    assert "train_0003 is listed but missing" in inspected(root)[1].problems[0]


@pytest.fixture
def served(tmp_path):
    """The loopback address of a server for `tmp_path`."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("folder", ["voc", "voc/VOCdevkit", "voc/VOCdevkit/VOC2012"])
def test_download_fetches_the_archive_once(shapes, tmp_path, monkeypatch, served, folder):
    archive = tmp_path / "voc.tar"
    with tarfile.open(archive, "w") as tar:
        tar.add(shapes.parent, "VOCdevkit")
    monkeypatch.setitem(DATASET_YEAR_DICT["2012"], "url", f"{served}/voc.tar")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(OSError, match="cannot download"):  # the checksum is still the real one's
        download(tmp_path / folder)
    monkeypatch.setitem(
        DATASET_YEAR_DICT["2012"], "md5", hashlib.md5(archive.read_bytes()).hexdigest()
    )
    download(tmp_path / folder)
    assert digest(tmp_path / folder) == digest(shapes)
    for path in tmp_path.rglob("*.tar"):
        path.unlink()
    download(tmp_path / folder)
    assert digest(tmp_path / folder) == digest(shapes)
