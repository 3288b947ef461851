import errno
import os

import pytest
import torch
from safetensors.torch import save_file

import segacil_ext as sx
from segacil_ext.files.container import Contents, Format
from tests.support import fitted, rows, same, sums

NEWER = {"format": "segacil_ext.head", "format_version": "99"}


@pytest.fixture
def path(tmp_path):
    fitted(rows(50)).save(tmp_path / "héad 1.safetensors")
    return tmp_path / "héad 1.safetensors"


def test_a_head_comes_back_whole(path, precision, method):
    settings = {"gamma": 3.5, "balance": 0.2, "ignore_index": -7, "seed": 9}
    head = fitted(rows(50), precision=precision, method=method, **settings)
    head.save(str(path))
    loaded = sx.AnalyticHead.load(str(path))
    assert repr(loaded) == repr(head)
    assert same((*sums(loaded), loaded(rows(9)[0])), (*sums(head), head(rows(9)[0])))


def test_an_empty_head_comes_back(path):
    sx.AnalyticHead(12, 70).save(path)
    assert sx.AnalyticHead.load(path).weight.shape == (70, 0)


@pytest.mark.parametrize("length", [0, 5, 40, 5000, -1])
def test_a_truncated_file_says_so(path, length):
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match="truncated"):
        sx.AnalyticHead.load(path)


def test_a_flipped_bit_is_noticed(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="checksum"):
        sx.AnalyticHead.load(path)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: torch.save({"a": torch.ones(3)}, path), "foreign"),
        (lambda path: save_file({"a": torch.ones(3)}, path), "foreign"),
        (lambda path: Format("model").save(path, Contents({}, {})), "model file"),
        (lambda path: save_file({}, path, NEWER), "newer"),
        (lambda path: Format("head").save(path, Contents({}, {"width": 4})), "lacks 'gram'"),
    ],
)
def test_another_file_says_what_it_is(path, write, message):
    write(path)
    with pytest.raises(ValueError, match=message):
        sx.AnalyticHead.load(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def fill_the_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fitted(rows(9)).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="Windows has other permissions")
def test_saving_keeps_links_and_permissions(path):
    mask = os.umask(0)
    os.umask(mask)
    assert path.stat().st_mode & 0o777 == 0o666 & ~mask
    path.chmod(0o640)
    link = path.with_name("link")
    link.symlink_to(path)
    fitted(rows(9)).save(link)
    assert sx.AnalyticHead.load(path).counts.sum() == 9
    assert path.stat().st_mode & 0o777 == 0o640
