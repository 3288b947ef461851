"""Running an encoder leaves it, other threads and torch's settings as they were."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import segacil_ext as sx
from segacil_ext.encoders import identity
from segacil_ext.encoders.frozen import frozen
from tests.support import Patches, encoded_alone, same


def test_a_thread_that_finishes_first_does_not_put_another_into_training_mode():
    encoder, image = Patches().train(), torch.rand(3, 16, 16)
    expected, weights = encoded_alone(encoder, image), copy.deepcopy(encoder.state_dict())
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def interleave(*_):
        if first_in.is_set():
            second_in.set()
            assert first_out.wait(60)
        else:
            first_in.set()
            assert second_in.wait(60)

    encoder.register_forward_pre_hook(interleave)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(encoded_alone, encoder, image)
        assert first_in.wait(60)
        second = pool.submit(encoded_alone, encoder, image)
        assert torch.equal(first.result(), expected)
        first_out.set()
        assert torch.equal(second.result(), expected)
    assert same(weights.values(), encoder.state_dict().values())
    assert all(module.training for module in encoder.modules())


@pytest.mark.filterwarnings("ignore:.*(CUDA|cuda|TF32)")
def test_cudnns_flags_stay_usable_and_come_back():
    cudnn = torch.backends.cudnn

    def flags():
        return cudnn.allow_tf32, cudnn.benchmark, cudnn.conv.fp32_precision

    with cudnn.flags(benchmark=True, allow_tf32=True):
        before = flags()
        with frozen(Patches(), torch.device("cuda")):
            assert flags()[:2] == (False, False)
            assert cudnn.conv.fp32_precision != "tf32"
            with cudnn.flags(enabled=False):
                assert not cudnn.enabled
        assert flags() == before


def test_weights_are_hashed_once_however_many_steps_follow(monkeypatch, tmp_path):
    hashed, hash_weights = [], identity.hash_weights
    monkeypatch.setattr(identity, "hash_weights", lambda e: hashed.append(e) or hash_weights(e))
    model = sx.Segmenter(Patches(), sx.AnalyticHead(12, 16), ["background", "a"])
    for _ in range(3):
        sx.fit_step(model, torch.rand(1, 3, 8, 8), torch.ones(1, 8, 8, dtype=torch.int64))
        model.save(tmp_path / "model")
    assert hashed == [model.encoder]
