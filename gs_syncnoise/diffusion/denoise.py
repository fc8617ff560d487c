"""DDIM over many views at once, with InstructPix2Pix's three-branch guidance (Eq. 6 and 8).

DDIM adds no fresh noise on the way, which would undo the alignment of the starting noise.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from gs_syncnoise.diffusion.alignment import Alignment
from gs_syncnoise.models.editor import Editor, Latents
from gs_syncnoise.models.unet import Taps
from gs_syncnoise.support.pictures import Maps
from gs_syncnoise.support.progress import Tick, no_tick


@dataclass(frozen=True, eq=False)
class Hold:
    """Keeps the clean estimate at the starting latents where `mask` is 1, for timesteps above `until`."""

    mask: Maps
    until: int


class Denoiser:
    """An editor with a prompt and its guidance. It counts its U-Net forwards, one per view and branch."""

    def __init__(self, editor: Editor, prompt: str, text_guidance: float, image_guidance: float) -> None:
        self.editor, self.text_guidance, self.image_guidance = editor, text_guidance, image_guidance
        self.text, self.no_text = editor.embed(prompt), editor.embed("")
        self.forwards = 0

    def timesteps(self, steps: int, start: int = 1000) -> list[int]:
        """The part of a trailing schedule of `steps` steps that lies below `start` (of 1000); at least its last."""
        total = len(self.editor.signal)
        schedule = [round(total - index * total / steps) - 1 for index in range(steps)]
        return [timestep for timestep in schedule if timestep < start * total / 1000] or schedule[-1:]

    def denoise(
        self,
        condition: Latents,
        noise: Latents,
        timesteps: list[int],
        *,
        start: Latents | None = None,
        hold: Hold | None = None,
        text_mask: Maps | float = 1.0,
        alignment: Alignment | None = None,
        tick: Tick = no_tick,
    ) -> Latents:
        """Edit the pictures behind `condition`, from pure `noise` or from `start` noised to the first timestep.

        `condition`, `start` and the result are the autoencoder's own, unscaled latents.
        """
        scale = self.editor.latent_scale
        levels = [(float(signal) ** 0.5, (1 - float(signal)) ** 0.5) for signal in self.editor.signal[timesteps]]
        noisy = noise if start is None else levels[0][0] * scale * start + levels[0][1] * noise
        for timestep, ((signal, sigma), (next_signal, next_sigma)) in zip(
            timesteps, pairwise([*levels, (1.0, 0.0)]), strict=True
        ):
            predicted = self._guided(noisy, timestep, condition, text_mask, alignment.taps if alignment else Taps())
            clean = (noisy - sigma * predicted) / signal
            if hold and start is not None and timestep >= hold.until * len(self.editor.signal) / 1000:
                clean = clean.lerp(scale * start, hold.mask)
                predicted = (noisy - signal * clean) / sigma
            noisy = next_signal * clean + next_sigma * predicted
            if alignment:
                noisy = alignment.latents(noisy)
            tick()
        return noisy / scale

    def _guided(
        self, noisy: Latents, timestep: int, condition: Latents, text_mask: Maps | float, taps: Taps
    ) -> Latents:
        """Eq. 6, as a weighted sum of its branches. One whose weight is zero is not run."""
        text_weight = self.text_guidance * text_mask
        branches: list[tuple[Tensor | float, Latents, Tensor]] = [
            (self.image_guidance - text_weight, condition, self.no_text)
        ]
        if self.text_guidance:
            branches.append((text_weight, condition, self.text))
        if self.image_guidance != 1:
            branches.append((1 - self.image_guidance, torch.zeros_like(condition), self.no_text))
        views = len(noisy)
        self.forwards += views * len(branches)

        total = torch.zeros_like(noisy)
        # Features are aligned within a branch, so then each runs alone. That also holds a third as much at a tap.
        for group in [[branch] for branch in branches] if taps else [branches]:
            weights, conditions, texts = zip(*group, strict=True)
            text = torch.cat(texts).repeat_interleave(views, 0)
            outputs = self.editor.predict_noise(
                noisy.repeat(len(group), 1, 1, 1), timestep, torch.cat(conditions), text, taps
            )
            for weight, output in zip(weights, outputs.split(views), strict=True):
                total += weight * output
        return total
