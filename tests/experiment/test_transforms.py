import pytest
import torch

from segacil_ext.experiment.transforms import augment, centre_square


@pytest.mark.parametrize("transform", [augment, centre_square])
def test_a_mask_stays_on_its_image(transform):
    mask = torch.zeros(60, 90, dtype=torch.int64)
    mask[10:40, 20:50] = 7
    image = (mask > 0).to(torch.uint8).mul(255).expand(3, -1, -1)
    for _ in range(10):
        crop, labels = transform(image, mask, 73)
        assert crop.shape[1:] == labels.shape == (73, 73)
        assert (crop[0][labels == 7] > 60).all()
        assert (crop[0][labels == 0] < 195).all()
        assert set(labels.unique().tolist()) <= {0, 7, 255}
