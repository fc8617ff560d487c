"""Editors whose answer is known exactly, for testing what the pipeline makes of it."""

import torch
import torch.nn.functional as F

from gs_syncnoise.scene.sample import PARTS, Part, trace


class Scripted:
    """A diffusion model that is certain of its answer: `change(picture)` with a prompt, and the picture without.

    Its autoencoder only rearranges pixels. Use it with both guidances at 1.
    """

    name, device, size, stride, latent_scale = "scripted", torch.device("cpu"), 96, 8, 1.0
    signal = (1 - torch.linspace(0.00085**0.5, 0.012**0.5, 1000) ** 2).cumprod(0)

    def __init__(self, change):
        self.change = change

    def embed(self, prompt):
        return torch.full((1, 1, 1), float(bool(prompt)))

    def encode(self, pictures):
        return F.pixel_unshuffle(2 * pictures - 1, self.stride)

    def decode(self, latents):
        return (F.pixel_shuffle(latents, self.stride) / 2 + 0.5).clamp(0, 1)

    def predict_noise(self, noisy, timestep, condition, text, taps):
        clean, asked = condition.clone(), text.flatten() > 0
        if asked.any():
            clean[asked] = self.encode(self.change(self.decode(condition[asked])))
        signal = self.signal[timestep]
        return (noisy - signal.sqrt() * clean) / (1 - signal).sqrt()


HAT_COLOUR = torch.tensor([0.55, 0.1, 0.75])
_HAT = [
    Part("brim", (0, 1.08, 0.05), (0.42, 0.05, 0.42), (0, 0, 0)),
    Part("crown", (0, 1.3, 0.05), (0.26, 0.36, 0.26), (0, 0, 0)),
]


def hat_mask(cameras):
    """Where a hat on the sample scene's rabbit shows."""
    distance, part = trace(cameras.positions[:, None, None], cameras.rays(), [*_HAT, *PARTS])
    return ((part < len(_HAT)) & distance.isfinite())[:, None]


def hatter(cameras, originals):
    """Draws that hat on any picture of the rabbit. It tells which view a picture is by its likeness to `originals`."""
    masks = hat_mask(cameras)

    def change(pictures):
        views = torch.cdist(pictures.flatten(1), originals.flatten(1), p=1).argmin(1)
        return pictures.where(~masks[views], HAT_COLOUR.view(3, 1, 1))

    return Scripted(change)


def shows_hat(pictures):
    return (pictures - HAT_COLOUR.view(3, 1, 1)).norm(dim=1, keepdim=True) < 0.25
