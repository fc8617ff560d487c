"""The operators on CUDA: lay out the tensors, and launch. `twins.py` says what each computes."""

import torch
import torch.nn.functional as F
from torch import Tensor

from . import loader

_TYPES = {torch.float32: "float32", torch.float16: "float16"}
_THREADS = 1 << 18
"""About as many as a large card runs at once."""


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
    views, height, width = depth.shape
    cells = views * rows * columns
    inputs: tuple[loader.Argument, ...] = (
        depth.float().contiguous(),
        partners.int().contiguous(),
        transfers.float().contiguous(),
        *(height, width, rows, columns, partners.shape[1]),
        *map(float, (depth_tolerance, cycle_tolerance, sharpness)),
    )
    counts = depth.new_empty(cells, dtype=torch.int32)
    loader.launch("match_cells", depth.device, cells, *inputs, None, counts, None, None)
    starts = F.pad(counts.cumsum(0), (1, 0))
    sources = counts.new_empty(int(starts[-1]))
    weights = torch.empty_like(sources, dtype=torch.float32)
    loader.launch("match_cells", depth.device, cells, *inputs, starts, None, sources, weights)
    return starts, sources, weights


def gather(values: Tensor, starts: Tensor, sources: Tensor, weights: Tensor) -> Tensor:
    values = values.contiguous()
    out = values.new_empty(len(starts) - 1, values.shape[1])
    _along_matches("gather", _pack_width(values, values.shape[1]), values, starts, sources, weights, out)
    return out


def scatter(values: Tensor, starts: Tensor, sources: Tensor, weights: Tensor, size: int) -> Tensor:
    out = values.new_zeros(size, values.shape[1], dtype=torch.float32)
    _along_matches("scatter", 1, values.contiguous(), starts, sources, weights, out)
    return out.to(values.dtype)


def photo_error(drawn: Tensor, photo: Tensor, ssim_weight: float) -> tuple[Tensor, Tensor]:
    drawn, photo = drawn.float().contiguous(), photo.float().contiguous()
    errors, gradient = torch.empty_like(drawn), torch.empty_like(drawn)
    sums, slopes = drawn.new_empty(4, *drawn.shape), drawn.new_empty(3, *drawn.shape)
    shared = (drawn.device, drawn.numel(), drawn.shape[1], drawn.shape[2], float(ssim_weight), drawn, photo)
    loader.launch("moments_across", *shared, sums)
    loader.launch("errors_down", *shared, sums, slopes, errors)
    loader.launch("slopes_across", *shared, slopes, sums)
    loader.launch("gradient_down", *shared, sums, gradient)
    return errors, gradient


def group_norm(
    x: Tensor, shift: Tensor | None, weight: Tensor, bias: Tensor, groups: int, eps: float, silu: bool
) -> Tensor:
    samples, channels, pixels = x.shape[0], x.shape[1], x.shape[2] * x.shape[3]
    values = x.permute(0, 2, 3, 1).contiguous()
    width = _pack_width(values, channels)
    kind, packs = f"{_TYPES[x.dtype]}_{width}", channels // width
    runs = max(min(_THREADS // (samples * packs), pixels // 8), 1)
    sums, out = x.new_empty(samples, runs, channels, 2, dtype=torch.float32), torch.empty_like(values)
    lines, layout = sums.new_empty(samples, channels, 2), (x.device, samples * runs * packs, packs, pixels, runs)
    loader.launch(f"channel_sums_{kind}", *layout, values, sums)
    terms = [None if part is None else part.float().contiguous() for part in (sums.sum(1), shift, weight, bias)]
    loader.launch(
        "norm_lines", x.device, samples * channels, channels, channels // groups, pixels, float(eps), *terms, lines
    )
    loader.launch(f"apply_lines_{kind}", *layout, int(silu), values, lines, out)
    return out.permute(0, 3, 1, 2)


def gated_gelu(x: Tensor) -> Tensor:
    x, out = x.contiguous(), x.new_empty(*x.shape[:-1], x.shape[-1] // 2)
    width = _pack_width(x, out.shape[-1])
    loader.launch(
        f"gated_gelu_{_TYPES[x.dtype]}_{width}", x.device, out.numel() // width, out.shape[-1] // width, x, out
    )
    return out


def _pack_width(values: Tensor, channels: int) -> int:
    widest = 16 // values.element_size()
    return widest if channels % widest == 0 and values.data_ptr() % 16 == 0 else 1


def _along_matches(
    operation: str, width: int, values: Tensor, starts: Tensor, sources: Tensor, weights: Tensor, out: Tensor
) -> None:
    if values.dtype not in _TYPES:
        raise TypeError(f"{operation} takes half or single precision, not {values.dtype}")
    packs = values.shape[1] // width
    matches = (starts.long().contiguous(), sources.int().contiguous(), weights.float().contiguous())
    name = f"{operation}_{_TYPES[values.dtype]}_{width}"
    loader.launch(name, values.device, (len(starts) - 1) * packs, packs, values, *matches, out)
