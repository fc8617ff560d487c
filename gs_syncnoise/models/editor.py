"""An instruction-following latent diffusion model, as the few operations that the method needs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.models.unet import Taps, staged_forward
from gs_syncnoise.support.pictures import Pictures

Latents = Float[Tensor, "views c h w"]


class Editor(Protocol):
    """What `edit_scene` asks of a model. Tensors cross this boundary in single precision."""

    name: str
    device: torch.device
    size: int
    """The side of the pictures it was trained on."""
    stride: int
    """Pixels per latent cell, along a side."""
    latent_scale: float
    """Takes the autoencoder's latents to the scale that is denoised. Image conditions stay unscaled."""
    signal: Float[Tensor, " timesteps"]
    """The share of the variance that is signal at each timestep (alpha bar)."""

    def embed(self, prompt: str) -> Tensor: ...

    def encode(self, pictures: Pictures) -> Latents: ...

    def decode(self, latents: Latents) -> Pictures: ...

    def predict_noise(self, noisy: Latents, timestep: int, condition: Latents, text: Tensor, taps: Taps) -> Latents: ...


@dataclass(eq=False, repr=False)
class Pix2Pix:
    """diffusers' components of an InstructPix2Pix checkpoint. Every size is read from their configs."""

    name: str
    unet: Any
    vae: Any
    text_encoder: Any
    tokenizer: Any
    signal: Tensor
    predicts_velocity: bool

    def __post_init__(self) -> None:
        self.device: torch.device = self.unet.device
        self.stride: int = 2 ** (len(self.vae.config.block_out_channels) - 1)
        self.size: int = self.unet.config.sample_size * self.stride
        self.latent_scale: float = self.vae.config.scaling_factor

    @torch.no_grad()
    def embed(self, prompt: str) -> Float[Tensor, "1 tokens width"]:
        length = self.text_encoder.config.max_position_embeddings
        tokens = self.tokenizer(prompt, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        return self.text_encoder(tokens.input_ids.to(self.device))[0].float()

    @torch.no_grad()
    def encode(self, pictures: Pictures) -> Latents:
        """The unscaled mode of the encoder."""
        parts = self._batches(2 * pictures - 1, pictures[0, 0].numel())
        return torch.cat([self.vae.encode(part).latent_dist.mode() for part in parts]).float()

    @torch.no_grad()
    def decode(self, latents: Latents) -> Pictures:
        parts = self._batches(latents, latents[0, 0].numel() * self.stride**2)
        return (torch.cat([self.vae.decode(part).sample for part in parts]).float() / 2 + 0.5).clamp(0, 1).contiguous()

    @torch.no_grad()
    def predict_noise(self, noisy: Latents, timestep: int, condition: Latents, text: Tensor, taps: Taps) -> Latents:
        inputs = torch.cat([noisy, condition], 1).to(self.unet.dtype, memory_format=torch.channels_last)
        batch = max(1, (24 * 64 * 64 if self.device.type == "cuda" else 24 * 32 * 32) // noisy[0, 0].numel())
        output = staged_forward(self.unet, inputs, timestep, text.to(inputs.dtype), taps, batch).float()
        if not self.predicts_velocity:
            return output
        signal = float(self.signal[timestep])
        return signal**0.5 * output + (1 - signal) ** 0.5 * noisy

    def _batches(self, values: Tensor, pixels: int) -> list[Tensor]:
        """The autoencoder's activations are at full resolution, so it takes few pictures at once."""
        batch = max(1, (2 * 512 * 512 if self.device.type == "cuda" else 256 * 256) // pixels)
        return [part.to(self.vae.dtype, memory_format=torch.channels_last) for part in values.split(batch)]
