"""The U-Net's forward pass, in stages, so that all views can meet at a decoder layer without being one batch."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gs_syncnoise.support.errors import InputError


@dataclass(frozen=True)
class Taps:
    """Where the features of all views are handed to `mix`, which returns those to go on with.

    Decoder layers are numbered from 0, coarsest first, three to a block in InstructPix2Pix.
    """

    mix: Callable[[Tensor], Tensor] = lambda features: features
    outputs: tuple[int, ...] = ()
    """Layers whose output is mixed: after the attention if there is one, before any upsampling."""
    skips: tuple[int, ...] = ()
    """Layers whose skip connection is mixed."""

    def __bool__(self) -> bool:
        return bool(self.outputs or self.skips)


def staged_forward(unet: Any, inputs: Tensor, timestep: int | Tensor, text: Tensor, taps: Taps, batch: int) -> Tensor:
    """What `unet(inputs, timestep, text)` gives, `batch` rows at a time. Only skips and features wait at a tap."""
    layers = sum(len(block.resnets) for block in unet.up_blocks)
    if (deepest := max(taps.outputs + taps.skips, default=0)) >= layers:
        raise InputError(f"This editor has decoder layers 0 to {layers - 1}, so layer {deepest} cannot be aligned.")
    time = unet.time_embedding(unet.get_time_embed(inputs[:1], timestep))
    walks = [_walk(unet, *part, time, taps) for part in zip(inputs.split(batch), text.split(batch), strict=True)]
    features = _joined([next(walk) for walk in walks])
    for _ in range(len(set(taps.outputs)) + len(set(taps.skips))):
        mixed = taps.mix(features).split(batch)
        features = _joined([walk.send(part) for walk, part in zip(walks, mixed, strict=True)])
    return features


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _walk(unet: Any, x: Tensor, text: Tensor, time: Tensor, taps: Taps) -> Generator[Tensor, Tensor, None]:
    """Yields at each tap, and last the prediction."""
    time = time.expand(len(x), -1)
    x = unet.conv_in(x)
    skips = [x]
    for block in unet.down_blocks:
        x, outputs = block(x, time, **({"encoder_hidden_states": text} if hasattr(block, "attentions") else {}))
        skips += outputs
    del outputs
    x = unet.mid_block(x, time, encoder_hidden_states=text)
    layer = 0
    for block in unet.up_blocks:
        for index, resnet in enumerate(block.resnets):
            if layer in taps.skips:
                skips[-1] = yield skips[-1]
            x = resnet(torch.cat([x, skips.pop()], 1), time)
            if hasattr(block, "attentions"):
                x = block.attentions[index](x, encoder_hidden_states=text, return_dict=False)[0]
            if layer in taps.outputs:
                x = yield x
            layer += 1
        for upsampler in block.upsamplers or ():
            x = upsampler(x, skips[-1].shape[2:])
    x = unet.conv_out(unet.conv_act(unet.conv_norm_out(x)))
    yield x
