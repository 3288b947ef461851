"""Apple's GPU, by a stand-in that has its two rules: no float64, and no mixing with the CPU."""

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

import segacil_ext as sx
from tests import folders
from tests.support import rows, same, sums

MPS = torch.device("mps")


class OnMps(torch.Tensor):
    """It lies on the CPU, and says otherwise."""

    device, is_cpu = MPS, False


class Apple(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        every = tree_leaves((arguments, options))
        tensors = [own for own in every if isinstance(own, torch.Tensor)]
        named = [str(own) for own in every if isinstance(own, torch.device | str)]
        moves = function in (torch.Tensor.to, torch.Tensor.cpu)
        if function.__name__ == "_parse_to":
            return function(*arguments, **options)
        if "mps" in named or (moves and tensors and isinstance(tensors[0], OnMps)):
            leaves = "cpu" in named or function is torch.Tensor.cpu
            arguments, options = tree_map(_at_home, (arguments, options))
            made = function(*arguments, **options)
            made = made if leaves or not isinstance(made, torch.Tensor) else made.as_subclass(OnMps)
        else:
            assert len({isinstance(own, OnMps) for own in tensors if own.ndim}) < 2 or (
                function.__name__ in ("__getitem__", "_has_compatible_shallow_copy_type")
            ), function
            made = function(*arguments, **options)
        assert not (isinstance(made, OnMps) and made.dtype == torch.float64), function
        return made


def _at_home(value):
    if isinstance(value, OnMps):
        return value.as_subclass(torch.Tensor)
    return "cpu" if isinstance(value, torch.device | str) and str(value) == "mps" else value


@pytest.fixture
def apple():
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    yield Apple()
    torch.__future__.set_overwrite_module_params_on_conversion(False)


@pytest.mark.parametrize("features", ["cells", "pixels"])
def test_the_encoder_runs_there_and_the_head_stays(apple, features, tmp_path):
    def learned(device):
        torch.manual_seed(0)
        model = sx.Segmenter(nn.Conv2d(3, 8, 8, 8), features=features)
        model.head = sx.AnalyticHead(model.head.in_features, 64)
        model.to(device).learn(folder)
        return model

    folder, image = folders.write(tmp_path, ["car"]), folders.scene(9)[0]
    with apple:
        model = learned("mps")
        mask = model.predict(image)
    assert (model.encoder.weight.device, model.head.device.type) == (MPS, "cpu")
    assert same(sums(model.head), sums((plain := learned("cpu")).head))
    assert mask.equal(plain.predict(image))


def test_an_int8_encoder_stays_with_its_kernels(apple, hub):
    model = sx.Segmenter(sx.load_encoder("dinov2_small", "int8"), sx.AnalyticHead(32, 16))
    with apple:
        model.to("mps")
    assert all(own.is_cpu for own in model.encoder.state_dict().values())


def test_a_head_scores_features_from_there_in_float32(apple):
    head, (features, labels) = sx.AnalyticHead(12, 32), rows(50)
    sx.fit_step(head, features, labels)
    with apple:
        scores, h = head(there := features.float().to("mps")), head.expand(there)
        with pytest.raises(ValueError, match="keep the head on the CPU"):
            head.to("mps")
    assert {(own.device, own.dtype) for own in (scores, h)} == {(MPS, torch.float32)}
    assert scores.as_subclass(torch.Tensor).equal(head(features.float()).float())
