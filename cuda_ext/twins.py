"""Each kernel in plain PyTorch. These define the operators, and are what runs on the CPU.

Matches are compressed sparse rows over the cells of all views: cell `i` has the matches `starts[i]` to
`starts[i + 1]`, each with a source cell (int32) and a weight (float32).
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def match(
    depth: Tensor,
    partners: Tensor,
    transfers: Tensor,
    rows: int,
    columns: int,
    depth_tolerance: float,
    cycle_tolerance: float,
    sharpness: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Starts, sources and weights for a grid of cells laid over each view. `matches.cu` describes the arguments."""
    views, height, width = depth.shape
    v = ((2 * torch.arange(rows) + 1) * height // (2 * rows)).repeat_interleave(columns).to(depth.device)
    u = ((2 * torch.arange(columns) + 1) * width // (2 * columns)).repeat(rows).to(depth.device)
    counts, sources, weights = [], [], []
    for view in range(views):
        slots = partners[view] >= 0
        others, (forth, back) = partners[view, slots, None].long(), transfers[view, slots].unbind(1)
        z = depth[view, v, u]
        there_u, there_v, there_z = _transfer(forth, u + 0.5, v + 0.5, z)
        inside = (z > 0) & (there_z > 0) & (there_u >= 0) & (there_u < width) & (there_v >= 0) & (there_v < height)
        pixel_u, pixel_v = there_u.where(inside, 0).long(), there_v.where(inside, 0).long()
        seen = depth[others, pixel_v, pixel_u]
        error = (there_z - seen).abs() / there_z
        back_u, back_v, _ = _transfer(back, there_u, there_v, seen)
        drift = torch.hypot(back_u - (u + 0.5), back_v - (v + 0.5))
        found = inside & (seen > 0) & (error < depth_tolerance) & (drift < cycle_tolerance)

        cell = (others * rows + pixel_v * rows // height) * columns + pixel_u * columns // width
        itself = torch.arange(len(z), device=z.device)[None] + view * len(z)
        weight = F.pad((-sharpness * error).exp().where(found, 0), (0, 0, 1, 0), value=1)
        found = F.pad(found, (0, 0, 1, 0), value=True).T
        counts.append(found.sum(1))
        sources.append(torch.cat([itself, cell]).T[found].int())
        weights.append((weight / weight.sum(0)).T[found])
    return F.pad(torch.cat(counts).cumsum(0), (1, 0)), torch.cat(sources), torch.cat(weights)


def _transfer(matrices: Tensor, u: Tensor, v: Tensor, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    x, y, depth = (matrices[..., :3] @ torch.stack([u * z, v * z, z], -2) + matrices[..., 3:]).unbind(1)
    return x / depth, y / depth, depth


def gather(values: Tensor, starts: Tensor, sources: Tensor, weights: Tensor) -> Tensor:
    """For each row, the weighted sum of its sources' `values` [sources, channels]."""
    sums = F.embedding_bag(
        sources.long(), values.float(), starts, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
    return sums.to(values.dtype)


def scatter(values: Tensor, starts: Tensor, sources: Tensor, weights: Tensor, size: int) -> Tensor:
    """The transpose of `gather`: each row adds its weighted `values` to its sources, of which there are `size`."""
    shares = values.float().repeat_interleave(starts.diff(), 0) * weights[:, None]
    return shares.new_zeros(size, values.shape[1]).index_add_(0, sources, shares).to(values.dtype)


def photo_error(drawn: Tensor, photo: Tensor, ssim_weight: float) -> tuple[Tensor, Tensor]:
    """3DGS's mix of L1 and 1 - SSIM at each value of two [channels, h, w] pictures, and the gradient of its sum."""
    taps = (-(torch.arange(11).to(drawn) - 5).square() / 4.5).softmax(0)

    def window(*maps: Tensor) -> tuple[Tensor, ...]:
        stacked = torch.cat(maps)[None].contiguous(memory_format=torch.channels_last)
        across = taps.repeat(stacked.shape[1], 1, 1, 1)
        for kernel in (across, across.mT):
            stacked = F.conv2d(stacked, kernel, padding="same", groups=len(kernel))
        return stacked[0].contiguous().chunk(len(maps))

    x, y, squares, product = window(drawn, photo, torch.addcmul(drawn * drawn, photo, photo), drawn * photo)
    both, each = 2 * x * y, torch.addcmul(x * x, y, y)
    a, b, c, d = both + 1e-4, 2 * product - both + 9e-4, each + 1e-4, squares - each + 9e-4
    inverse = (c * d).reciprocal_()
    ssim = a * b * inverse
    # Half of SSIM's slopes in the mean and in the mean product, and its slope in the mean square.
    by_mean, by_product, by_square = window((y * (b - a) - x * ssim * (d - c)) * inverse, a * inverse, -ssim / d)
    by_ssim, difference = by_mean.addcmul(photo, by_product).addcmul_(drawn, by_square).mul_(-2), drawn - photo
    return difference.abs().lerp_(1 - ssim, ssim_weight), difference.sign().lerp_(by_ssim, ssim_weight)


def group_norm(
    x: Tensor, shift: Tensor | None, weight: Tensor, bias: Tensor, groups: int, eps: float, silu: bool
) -> Tensor:
    """Of `x` [samples, channels, h, w] plus `shift` [samples, channels], and then SiLU if asked for."""
    shifted = x.float() if shift is None else x.float() + shift[..., None, None]
    normal = F.group_norm(shifted, groups, weight.float(), bias.float(), eps)
    return (F.silu(normal) if silu else normal).to(x.dtype)


def gated_gelu(x: Tensor) -> Tensor:
    values, gates = x.chunk(2, -1)
    return values * F.gelu(gates)
