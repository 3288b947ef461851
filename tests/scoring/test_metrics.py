import torch

from segacil_ext.scoring.metrics import Confusion


def test_iou_is_over_the_whole_set_and_skips_absent_classes():
    confusion = Confusion(4, ignore_index=255)
    confusion.add(torch.tensor([0, 0, 1, 255], dtype=torch.uint8), torch.tensor([0, 1, 1, 2]))
    confusion.add(torch.tensor([1, 1, 0]), torch.tensor([1, 1, 3]))
    assert confusion.iou() == [100 / 3, 75, None, 0]
    assert confusion.mean_iou([1, 2, 3]) == 37.5
    assert confusion.mean_iou([2]) is None
