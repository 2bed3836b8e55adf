"""The strong view of a batch of pictures, (B, C, H, W)."""

import torch
from torch import Tensor

_DRAWS = 16  # for a batch: one for each picture would cost more than a small network's step


def rand_augmented(images: Tensor) -> Tensor:
    """RandAugment (Cubuk, Zoph, Shlens and Le, 2020): two operations at a magnitude of 9 in 30."""
    from torchvision.transforms import InterpolationMode, v2  # it takes seconds to import

    augment = v2.RandAugment(interpolation=InterpolationMode.BILINEAR)
    # Its operations want [0, 1], and a `Dataset` may have normalised its pictures.
    low, high = images.min().clamp_max(0), images.max().clamp_min(1)
    scaled = (images - low) / (high - low)
    changed = torch.empty_like(scaled)
    for rows in torch.randperm(len(images), device=images.device).chunk(_DRAWS):
        some = scaled[rows]
        changed[rows] = augment(some if some.shape[1] == 3 else some.unsqueeze(2)).reshape(some.shape)
    return torch.lerp(low, high, changed)


def cut_out(images: Tensor) -> Tensor:
    """A rectangle of up to half of each side takes the picture's mean colour (DeVries and Taylor, 2017)."""
    count, device = len(images), images.device
    reach = 0.05 + 0.2 * torch.rand(count, 1, device=device)
    rows, columns = (
        (torch.arange(side, device=device) - torch.randint(side, (count, 1), device=device)).abs()
        < reach * side
        for side in images.shape[2:]
    )
    inside = rows[:, None, :, None] & columns[:, None, None, :]
    return torch.where(inside, images.mean((2, 3), keepdim=True), images)
