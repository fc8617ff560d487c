"""Masks at the size of the latents."""

import torch
import torch.nn.functional as F

from gs_syncnoise.support.pictures import Maps


def to_cells(mask: Maps, stride: int) -> Maps:
    """The share of each latent cell that the mask covers."""
    return F.avg_pool2d(mask.float(), stride)


def soft_mask(foreground: Maps) -> Maps:
    """The mask of Eq. 6: 1 inside; outside, from 0.5 down to 0 with the distance from the foreground's centre."""
    inside = foreground > 0
    axes = (torch.arange(length, device=foreground.device).float() for length in foreground.shape[2:])
    cells = torch.stack(torch.meshgrid(*axes, indexing="ij"))
    centre = (cells * inside).sum((2, 3), keepdim=True) / inside.sum((2, 3), keepdim=True).clamp(min=1)
    distance = (cells - centre).norm(dim=1, keepdim=True)
    return torch.where(inside, 1, 0.5 * (1 - distance / distance.amax((2, 3), keepdim=True).clamp(min=1)))
