"""LPIPS: torchmetrics' network and linear layers, on the VGG16 that timm publishes as safetensors."""

from collections.abc import Callable

import torch
from torch import Tensor

from gs_syncnoise.models.keeping import kept
from gs_syncnoise.models.loading import loading

BACKBONE = "timm/vgg16.tv_in1k"


def load_lpips(device: torch.device, cure: str) -> Callable[[Tensor, Tensor], Tensor]:
    """A function from two batches of pictures, at least 16 px a side, to their mean distance."""
    return kept(("lpips", device), lambda: _load(device, cure))


def _load(device: torch.device, cure: str) -> Callable[[Tensor, Tensor], Tensor]:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open
    from torchmetrics.functional.image.lpips import _LPIPS  # The public class fetches a pickle from another host.

    with loading(f"The LPIPS backbone {BACKBONE}", cure):
        network = _LPIPS(net="vgg", pnet_rand=True)
        with safe_open(hf_hub_download(BACKBONE, "model.safetensors"), "pt") as file:
            # "slice2.5.weight" is "features.5.weight" there. A tensor that is absent or misshapen raises.
            network.net.load_state_dict(
                {key: file.get_tensor(f"features.{key.partition('.')[2]}") for key in network.net.state_dict()}
            )
    network.to(device, memory_format=torch.channels_last)
    return lambda first, second: network(first, second, normalize=True).mean()
