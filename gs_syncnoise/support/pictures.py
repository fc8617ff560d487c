"""Small operations on batches of pictures, shaped [views, channels, height, width] with values in 0 to 1."""

import math

import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor

Pictures = Float[Tensor, "views 3 h w"]
Maps = Float[Tensor, "views 1 h w"]


def blur(images: Float[Tensor, "*batch h w"], sigma: float) -> Float[Tensor, "*batch h w"]:
    """Gaussian blur. Near the border it averages the pixels that exist."""

    def smoother(length: int) -> Tensor:
        at = torch.arange(length, device=images.device, dtype=images.dtype)
        distance = (at[:, None] - at).abs() / sigma
        return (-0.5 * distance.square()).masked_fill(distance > 4, -math.inf).softmax(1)

    return smoother(images.shape[-2]) @ images @ smoother(images.shape[-1]).T


def luminance(colours: Float[Tensor, "batch 3 *rest"]) -> Float[Tensor, "batch 1 *rest"]:
    red, green, blue = colours.split(1, 1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def to_image(picture: Float[Tensor, "3 h w"]) -> Image.Image:
    return Image.fromarray((picture.detach().clamp(0, 1) * 255).round().byte().permute(1, 2, 0).cpu().numpy())
