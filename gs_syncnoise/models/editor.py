"""An instruction-following latent diffusion model, as the few operations that the method needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.models.batches import Batches
from gs_syncnoise.models.graphs import Replayed
from gs_syncnoise.models.unet import Taps, staged_forward
from gs_syncnoise.support.pictures import Pictures

Latents = Float[Tensor, "views c h w"]
_UNET_BYTES, _VAE_BYTES = 20_000, 2500
"""Roughly InstructPix2Pix's working memory in half precision, for each latent cell and for each pixel."""
_LAUNCH_BOUND = 6 * 64 * 64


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
        on_cpu = self.device.type == "cpu"
        self._unet_batches = Batches(self.device, 24 * (32 if on_cpu else 64) ** 2, _UNET_BYTES)
        self._vae_batches = Batches(self.device, 256**2 if on_cpu else 2 * 512**2, _VAE_BYTES)
        self._replayed = Replayed(lambda x, time, text: staged_forward(self.unet, x, time, text, Taps(), len(x)))

    @torch.no_grad()
    def embed(self, prompt: str) -> Float[Tensor, "1 tokens width"]:
        length = self.text_encoder.config.max_position_embeddings
        tokens = self.tokenizer(prompt, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        return self.text_encoder(tokens.input_ids.to(self.device))[0].float()

    @torch.no_grad()
    def encode(self, pictures: Pictures) -> Latents:
        """The unscaled mode of the encoder."""
        return self._in_batches(lambda part: self.vae.encode(part).latent_dist.mode(), 2 * pictures - 1, 1).float()

    @torch.no_grad()
    def decode(self, latents: Latents) -> Pictures:
        decoded = self._in_batches(lambda part: self.vae.decode(part).sample, latents, self.stride)
        return (decoded.float() / 2 + 0.5).clamp(0, 1).contiguous()

    @torch.no_grad()
    def predict_noise(self, noisy: Latents, timestep: int, condition: Latents, text: Tensor, taps: Taps) -> Latents:
        inputs = torch.cat([noisy, condition], 1).to(self.unet.dtype, memory_format=torch.channels_last)
        text, cells = text.to(inputs.dtype), noisy[0, 0].numel()
        # Made on the device, as an upload would wait for the work before it.
        time = torch.full((1,), timestep, device=self.device)

        def forward(batch: int) -> Tensor:
            if self.device.type == "cuda" and not taps and len(inputs) == batch and batch * cells <= _LAUNCH_BOUND:
                return self._replayed(inputs, time, text)
            self._replayed.forget()
            return staged_forward(self.unet, inputs, time, text, taps, batch)

        output = self._unet_batches.run(forward, len(inputs), cells).float()
        if not self.predicts_velocity:
            return output
        signal = float(self.signal[timestep])
        return signal**0.5 * output + (1 - signal) ** 0.5 * noisy

    def _in_batches(self, network: Callable[[Tensor], Tensor], values: Tensor, scale: int) -> Tensor:
        """The autoencoder's activations are at full resolution, so it takes few pictures at once."""
        values = values.to(self.vae.dtype, memory_format=torch.channels_last)
        pixels = values[0, 0].numel() * scale**2
        return self._vae_batches.run(
            lambda batch: torch.cat(list(map(network, values.split(batch)))), len(values), pixels
        )
