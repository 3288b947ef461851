import copy

import pytest
import torch

from segacil_ext.encoders.cache import FeatureCache, folder_or
from tests.support import Patches, encoded_alone

ENTRY = 12 * 16 * 16 * 4 + 1024  # bytes


@pytest.fixture
def images():
    return list(torch.randint(256, (6, 3, 64, 64), dtype=torch.uint8))


def encoded(encoder, folder, images, limit=10**9):
    """How many of `images` a new cache had to encode. Each must come out exactly right."""
    cache, before, plain = (
        FeatureCache(encoder, folder, limit),
        encoder.images,
        copy.deepcopy(encoder),
    )
    for image in images:
        assert torch.equal(cache([image])[0], encoded_alone(plain, image))
    return encoder.images - before


def test_an_image_is_encoded_once_for_each_encoder(images, tmp_path):
    encoder = Patches()
    assert encoded(encoder, tmp_path, images * 2) == 6
    assert encoded(copy.deepcopy(encoder), tmp_path, [image.clone() for image in images]) == 0
    images[0][0, 0, 0] += 1
    assert encoded(encoder, tmp_path, [*images, images[1].view(3, 32, 128)]) == 2
    encoder.layers[1].running_mean += 1
    assert encoded(encoder, tmp_path, images) == 6


def test_a_damaged_entry_is_made_again(images, tmp_path):
    encoder = Patches()
    encoded(encoder, tmp_path, images)
    first, second, *_ = tmp_path.iterdir()
    first.write_bytes(first.read_bytes()[:100])
    second.write_bytes(second.read_bytes()[:-4] + b"oops")
    assert encoded(encoder, tmp_path, images) == 2
    assert encoded(encoder, tmp_path, images) == 0


def test_the_limit_holds_without_thrashing_and_spares_other_files(images, tmp_path):
    encoder, own = Patches(), tmp_path / "notes.features"
    own.write_text("mine")
    with pytest.warns(UserWarning, match="limit"):
        assert encoded(encoder, tmp_path, images * 2, 4 * ENTRY) == 6 + 2
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 4 * ENTRY
    assert encoded(encoder, tmp_path, [images[0], images[5]], 4 * ENTRY) == 1
    assert encoded(encoder, tmp_path, [images[i] for i in (0, 2, 3, 5)], 4 * ENTRY) == 0
    FeatureCache(encoder, tmp_path, 0)
    assert list(tmp_path.iterdir()) == [own]


@pytest.mark.filterwarnings("ignore:no more features")
def test_the_limit_holds_for_workers_that_share_the_folder(images, tmp_path):
    caches = [FeatureCache(Patches(), tmp_path, 4 * ENTRY, workers=2) for _ in range(2)]
    for index, image in enumerate(images):
        caches[index % 2]([image])
    assert len(list(tmp_path.iterdir())) == 4


def test_a_folder_that_cannot_be_written_only_warns(images, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="Results are unaffected"):
        assert encoded(Patches(), tmp_path / "file/cache", images) == 6


def test_features_in_the_users_cache_folder_go_and_other_files_stay(images, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    encoded(Patches(), old := tmp_path / "segacil_ext/features", images)
    (old / "notes.features").touch()
    monkeypatch.setenv("SEGACIL_CACHE_DIR", str(old))
    assert (folder_or(tmp_path / "own"), len(list(old.iterdir()))) == (old, 7)
    monkeypatch.delenv("SEGACIL_CACHE_DIR")
    assert folder_or(tmp_path / "own") == tmp_path / "own"
    assert [path.name for path in old.iterdir()] == ["notes.features"]


def test_a_project_that_has_been_moved_away_is_not_made_anew(tmp_path):
    project, images = tmp_path / "project", [torch.rand(3, 16, 16)]
    cache = FeatureCache(Patches(), project / "cache", 10**6, owner=project)
    cache(images)
    assert not project.exists()
    project.mkdir()
    cache(images)
    assert len(list((project / "cache").iterdir())) == 1
