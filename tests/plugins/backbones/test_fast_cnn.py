import pytest
import torch

from nl_plugins.backbones.fast_cnn import FastCnn, Whitening
from support import close


def test_whitening_decorrelates_the_patches_of_smooth_pictures():
    noise = torch.randn(200, 1, 20, 20, generator=torch.Generator().manual_seed(0))
    pictures = torch.nn.functional.avg_pool2d(noise, 4, 1)  # neighbours have a correlation of 3/4
    components = Whitening(1)(4 * pictures).movedim(1, 0).flatten(1)
    assert components[:4].cov().numpy() == close(torch.eye(4), 0.03)
    assert components[4:].equal(-components[:4])


def test_a_square_convolution_starts_as_the_identity():
    convolution, maps = FastCnn().build((3, 32, 32))[5], torch.randn(2, 32, 5, 5)
    assert convolution(maps).detach().numpy() == close(maps)


@pytest.mark.parametrize("shape", [(1, 3, 3), (1, 8, 8), (3, 17, 40), (5, 64, 64)])
def test_it_trains_on_one_picture_of_any_small_shape(shape):
    assert FastCnn(widths=(4, 6, 8)).build(shape)(torch.randn(1, *shape)).shape == (1, 8)
