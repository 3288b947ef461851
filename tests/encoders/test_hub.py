"""Weights come from the Hugging Face cache however it keeps them, and are the pinned ones."""

import hashlib
import shutil
from dataclasses import replace

import pytest
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store

import segacil_ext as sx
from segacil_ext.encoders.sources import NAMED
from tests.hub import publish_dinov2, snapshot

NAME, REPOSITORY, OTHER_HASH = "dinov2_small", "facebook/dinov2-small", "ab" * 32


@pytest.fixture
def weights(hub, monkeypatch):
    """The tiny network's, which are the pinned ones here."""
    path = snapshot(hub, REPOSITORY, NAMED[NAME].revision) / "model.safetensors"
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    monkeypatch.setitem(NAMED, NAME, replace(NAMED[NAME], sha256=sha256, size=path.stat().st_size))
    return path


def link(path, name):
    (blob := path.parents[2] / "blobs" / name).parent.mkdir()
    path.rename(blob)
    path.symlink_to(f"../../blobs/{name}")
    return blob


def share(path):
    blob = link(path, NAMED[NAME].sha256)
    size, cache = blob.stat().st_size, path.parents[3]
    assert publish_blob_to_shared_store(
        blob_path=str(blob), xet_hash=OTHER_HASH, cache_dir=cache, expected_size=size
    )
    assert path.resolve().name == OTHER_HASH


LAYOUTS = {
    "no links": lambda path: None,
    "named by its SHA-256": lambda path: link(path, NAMED[NAME].sha256),
    "named by another hash": lambda path: link(path, OTHER_HASH),
    "in the shared Xet store": share,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", [NAME, f"hf:{REPOSITORY}"])
def test_whole_weights_load_from_any_layout(weights, layout, name):
    LAYOUTS[layout](weights)
    spec = sx.load_encoder(name).spec
    assert (spec.revision, spec.sha256) == (NAMED[NAME].revision, NAMED[NAME].sha256)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("ending", [b"", b"oops"])
def test_damaged_weights_are_named_in_any_layout(weights, layout, ending):
    LAYOUTS[layout](weights)
    weights.chmod(0o644)
    weights.write_bytes(weights.read_bytes()[:-4] + ending)
    with pytest.raises(ValueError, match=f"damaged; delete {weights.resolve()}"):
        sx.load_encoder(NAME)


@pytest.mark.parametrize("absent", ["revision", "weights"])
def test_another_revision_stands_in_only_with_the_pinned_weights(hub, weights, absent):
    shutil.copytree(weights.parent, snapshot(hub, REPOSITORY, "2" * 40), dirs_exist_ok=True)
    shutil.rmtree(weights.parent) if absent == "revision" else weights.unlink()
    assert sx.load_encoder(NAME).spec.sha256 == NAMED[NAME].sha256
    publish_dinov2(hub, "small", seed=5, revision="3" * 40)
    with pytest.raises(ValueError, match="has other weights"):
        sx.load_encoder(NAME)
    assert sx.load_encoder(f"hf:{REPOSITORY}").spec.revision == "3" * 40
