"""An editor on one device, for splats on another."""

from dataclasses import replace

import torch
from torch import Tensor

from gs_syncnoise.models.editor import Editor, Latents
from gs_syncnoise.models.unet import Taps
from gs_syncnoise.support.pictures import Pictures


class Relay:
    """Takes and gives tensors on `device`, wherever the editor runs."""

    def __init__(self, editor: Editor, device: torch.device) -> None:
        self._editor, self._there, self.device = editor, editor.device, device
        self.name, self.size, self.stride = editor.name, editor.size, editor.stride
        self.latent_scale, self.signal = editor.latent_scale, editor.signal

    def embed(self, prompt: str) -> Tensor:
        return self._editor.embed(prompt).to(self.device)

    def encode(self, pictures: Pictures) -> Latents:
        return self._editor.encode(pictures.to(self._there)).to(self.device)

    def decode(self, latents: Latents) -> Pictures:
        return self._editor.decode(latents.to(self._there)).to(self.device)

    def predict_noise(self, noisy: Latents, timestep: int, condition: Latents, text: Tensor, taps: Taps) -> Latents:
        noisy, condition, text = (tensor.to(self._there) for tensor in (noisy, condition, text))
        relayed = replace(taps, mix=lambda features: taps.mix(features.to(self.device)).to(self._there))
        return self._editor.predict_noise(noisy, timestep, condition, text, relayed).to(self.device)
