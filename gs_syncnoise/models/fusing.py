"""Layers that compute what diffusers' do, through our fused kernels. They need no compilation."""

from typing import Any

from torch import Tensor, nn

from gs_syncnoise.cuda_ext import gated_gelu, group_norm


class _Norm(nn.Module):
    def __init__(self, norm: nn.GroupNorm, silu: bool = False) -> None:
        super().__init__()
        self.groups, self.eps, self.silu = norm.num_groups, norm.eps, silu
        self.weight, self.bias = norm.weight.float(), norm.bias.float()

    def forward(self, x: Tensor, shift: Tensor | None = None) -> Tensor:
        if x.dim() == 3:  # The autoencoder's attention has flattened the picture.
            return self.forward(x[..., None])[..., 0]
        return group_norm(x, shift, self.weight, self.bias, self.groups, self.eps, self.silu)


class _Resnet(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block, self.norm1, self.norm2 = block, _Norm(block.norm1, silu=True), _Norm(block.norm2, silu=True)

    def forward(self, x: Tensor, temb: Tensor | None) -> Tensor:
        block = self.block
        shift = None if block.time_emb_proj is None else block.time_emb_proj(block.nonlinearity(temb))
        change = block.conv2(self.norm2(block.conv1(self.norm1(x)), shift))
        return change.add_(x if block.conv_shortcut is None else block.conv_shortcut(x))


class _Gate(nn.Module):
    def __init__(self, gate: Any) -> None:
        super().__init__()
        self.proj = gate.proj

    def forward(self, x: Tensor) -> Tensor:
        return gated_gelu(self.proj(x))


def fuse(network: nn.Module) -> None:
    """Swap the layers in place, once the network is on its device. A block of an unusual kind stays as it is."""
    from diffusers.models.activations import GEGLU
    from diffusers.models.resnet import ResnetBlock2D

    layer: Any
    for name, layer in network.named_children():
        if type(layer) is ResnetBlock2D and _is_usual(layer):
            setattr(network, name, _Resnet(layer))
        elif type(layer) is GEGLU:
            setattr(network, name, _Gate(layer))
        elif type(layer) is nn.GroupNorm and layer.affine:
            setattr(network, name, _Norm(layer))
        else:
            fuse(layer)


def _is_usual(block: Any) -> bool:
    plain = block.time_embedding_norm == "default" and block.output_scale_factor == 1 and not block.skip_time_act
    return plain and isinstance(block.nonlinearity, nn.SiLU) and block.upsample is None and block.downsample is None
