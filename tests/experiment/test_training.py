import copy
import math

import pytest
import torch

from segacil_ext.encoders.deeplab import DeepLab, describe
from segacil_ext.experiment.protocol import plan
from segacil_ext.experiment.training import Trainer, batches_of, bce_loss
from segacil_ext.progress import Progress
from segacil_ext.settings import TrainingSettings
from segacil_ext.team import Team
from tests.folders import inspected
from tests.support import same


@pytest.fixture
def trainer(shapes):
    def make(images=3, **settings):
        torch.manual_seed(0)
        encoder, step = (
            DeepLab(describe("deeplabv3_resnet18", 16)),
            plan("3-1", "overlap", [5, 4, 3, 2, 1])[0],
        )
        settings = TrainingSettings(**{"epochs": 1, "batch_size": 2, "crop_size": 32, **settings})
        samples = inspected(shapes)[0].dataset.samples[:images]
        return encoder, Trainer(encoder, samples, step, settings, torch.device("cpu"), 0, Team())

    return make


def test_the_loss_leaves_void_out():
    logits = torch.tensor([[[[0.0, 50.0]], [[math.log(3), -50.0]]]])
    assert bce_loss(logits, torch.tensor([[[1, 255]]])) == pytest.approx(
        math.log(2) + math.log(4 / 3)
    )
    assert bce_loss(logits, torch.tensor([[[255, 255]]])) == 0


def test_no_image_is_dropped_or_left_alone():
    assert batches_of(range(7), 3) == [[0, 1, 2], [3, 4, 5, 6]]
    assert batches_of(range(5), 3) == [[0, 1, 2], [3, 4]]
    assert batches_of(range(9), 6, workers=2) == [list(range(9))]


@pytest.mark.parametrize("frozen", [False, True])
def test_a_single_image_trains_all_that_is_not_frozen(trainer, tmp_path, frozen):
    encoder, training = trainer(images=1, freeze_backbone=frozen)
    before = copy.deepcopy(encoder)
    training.train(tmp_path / "checkpoint", 0, Progress())
    assert (
        same(before.backbone.state_dict().values(), encoder.backbone.state_dict().values())
        == frozen
    )
    assert not same(before.decoder.parameters(), encoder.decoder.parameters())


def test_a_resumed_training_ends_where_an_unbroken_one_does(trainer, tmp_path):
    class Killed(Progress):
        def track(self, items, label, total):
            yield from items
            if label == "Epoch 2/2":
                raise KeyboardInterrupt

    unbroken, training = trainer(epochs=2)
    training.train(tmp_path / "a", 0, Progress())
    with pytest.raises(KeyboardInterrupt):
        trainer(epochs=2)[1].train(tmp_path / "b", 0, Killed())
    resumed, training = trainer(epochs=2)
    torch.nn.init.zeros_(resumed.backbone.conv1.weight)  # only the checkpoint can mend this
    training.train(tmp_path / "b", 1, Progress())
    assert same(unbroken.state_dict().values(), resumed.state_dict().values())


def test_divergence_is_an_error(trainer, tmp_path):
    with pytest.raises(ValueError, match="diverged"):
        trainer(images=8, learning_rate=1e30)[1].train(tmp_path / "checkpoint", 0, Progress())
