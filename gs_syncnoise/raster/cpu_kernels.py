"""Tile binning, alpha compositing and its gradient in Numba, following gsplat's classic mode.

A tile is 8 x 8 pixels, and every loop over its pixels is free of branches, so that it compiles to vector
instructions. Gradients are written per (tile, splat) pair and summed in order, so threads never change a result.

`shapes` has a row per splat, nearest first: x, y, the conic's a, b and c, and opacity.
"""

import math

import numpy as np
from numba import njit, prange

TILE = 8
PIXELS = TILE * TILE
_STRIPES = 61  # Tiles are dealt out in turn, as the busy ones lie together.
_DOWN, _ACROSS = (part.astype(np.float32) for part in np.divmod(np.arange(PIXELS), TILE))
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_MIN_ALPHA, _MAX_ALPHA, _OPAQUE = np.float32(1 / 255), np.float32(0.999), np.float32(1e-4)
_FAINT = np.float32(6)  # Beyond this exponent, alpha is under _MIN_ALPHA at any opacity.
_SERIES = tuple(np.float32((-1 / 8) ** power / math.factorial(power)) for power in range(8))
_FAST = {"contract", "reassoc", "nsz", "arcp", "nnan", "ninf"}

Array = np.ndarray
inline = njit(inline="always", fastmath=_FAST, error_model="numpy")
serial = njit(cache=True, fastmath=_FAST, error_model="numpy")
parallel = njit(cache=True, parallel=True)


@serial
def bin_splats(shapes: Array, columns: int, rows: int) -> tuple[Array, Array]:
    """For each tile, the splats whose visible ellipse may touch it: `members[starts[tile] : starts[tile + 1]]`."""
    boxes = np.zeros((len(shapes), 4), np.int32)
    for splat in range(len(shapes)):
        x, y, a, _, c, level, det = _ellipse(shapes, splat)
        if level > 0 and det > 0:
            across, down = math.sqrt(level / det * c), math.sqrt(level / det * a)
            boxes[splat, 0], boxes[splat, 1] = _first_tile(y - down, rows), _end_tile(y + down, rows)
            boxes[splat, 2], boxes[splat, 3] = _first_tile(x - across, columns), _end_tile(x + across, columns)

    starts = np.zeros(columns * rows + 2, np.int64)
    members = np.empty(0, np.int32)
    for filling in range(2):
        for splat in range(len(shapes)):
            top, bottom, first, end = boxes[splat, 0], boxes[splat, 1], boxes[splat, 2], boxes[splat, 3]
            large = (bottom - top) * (end - first) > 6
            for row in range(top, bottom):
                if large:
                    first, end = _span(shapes, splat, row, columns)
                for tile in range(row * columns + first, row * columns + end):
                    if filling:
                        members[starts[tile + 1]] = splat
                    starts[tile + 2 - filling] += 1
        if not filling:
            for tile in range(1, len(starts)):
                starts[tile] += starts[tile - 1]
            members = np.empty(starts[-1], np.int32)
    return starts[:-1], members


@inline
def _ellipse(shapes: Array, splat: int) -> tuple[float, ...]:
    """Centre and conic in double precision, the conic's value where alpha falls to 1/255, and its determinant."""
    a, b, c = np.float64(shapes[splat, 2]), np.float64(shapes[splat, 3]), np.float64(shapes[splat, 4])
    level = 2.0 * math.log(max(shapes[splat, 5] / _MIN_ALPHA, _ONE))
    return np.float64(shapes[splat, 0]), np.float64(shapes[splat, 1]), a, b, c, level, a * c - b * b


@serial
def _span(shapes: Array, splat: int, row: int, columns: int) -> tuple[int, int]:
    """The tiles that a splat's ellipse touches in one row. A slanted needle touches few of those in its box."""
    x, y, a, b, c, level, det = _ellipse(shapes, splat)
    top, bottom, widest = row * TILE + 0.5 - y, (row + 1) * TILE - 0.5 - y, -b * math.sqrt(level / (det * c))
    at_right, at_left = min(max(widest, top), bottom), min(max(-widest, top), bottom)
    right = (math.sqrt(max(a * level - det * at_right**2, 0.0)) - b * at_right) / a
    left = (-math.sqrt(max(a * level - det * at_left**2, 0.0)) - b * at_left) / a
    return _first_tile(x + left, columns), _end_tile(x + right, columns)


@inline
def _first_tile(low: float, count: int) -> int:
    return int(min(max((low + 0.5) / TILE, 0.0), count))


@inline
def _end_tile(high: float, count: int) -> int:
    return int(min(max((high - 0.5) / TILE + 1, 0.0), count))


@inline
def _centre(shapes: Array, splat: int, tile: int, columns: int) -> tuple[float, float]:
    """A splat's centre, from the centre of the tile's first pixel."""
    left, top = np.float32(tile % columns * TILE + 0.5), np.float32(tile // columns * TILE + 0.5)
    return shapes[splat, 0] - left, shapes[splat, 1] - top


@inline
def _cover(shapes: Array, splat: int, x: float, y: float, light: Array, alphas: Array, weights: Array) -> None:
    """Lay one splat over a tile: its alpha and blending weight at each pixel, and the light left behind it."""
    a, b, c, opacity = _HALF * shapes[splat, 2], shapes[splat, 3], _HALF * shapes[splat, 4], shapes[splat, 5]
    k0, k1, k2, k3, k4, k5, k6, k7 = _SERIES
    # Three short loops overlap better in the processor than one long chain.
    for pixel in range(PIXELS):
        dx, dy = _ACROSS[pixel] - x, _DOWN[pixel] - y
        alphas[pixel] = min((a * dx + b * dy) * dx + c * dy * dy, _FAINT)
    for pixel in range(PIXELS):
        # exp(-s) as the 8th power of a short series: a call to exp would not vectorise.
        s = alphas[pixel]
        square = s * s
        e = (k0 + k1 * s) + square * ((k2 + k3 * s) + square * ((k4 + k5 * s) + square * (k6 + k7 * s)))
        e *= e
        e *= e
        alphas[pixel] = min(opacity * e * e, _MAX_ALPHA)
    for pixel in range(PIXELS):
        alpha = alphas[pixel] if alphas[pixel] >= _MIN_ALPHA else _ZERO
        before = light[pixel]
        after = before - before * alpha
        weights[pixel] = before * alpha if after > _OPAQUE else _ZERO
        light[pixel] = after if after > _OPAQUE else _ZERO


@inline
def _is_dark(light: Array) -> bool:
    total = _ZERO
    for pixel in range(PIXELS):
        total += light[pixel]
    return bool(total == 0)


@serial
def _blend_tile(shapes: Array, values: Array, members: Array, tile: int, columns: int, out: Array) -> None:
    light = np.ones(PIXELS, shapes.dtype)
    alphas, weights = np.empty_like(light), np.empty_like(light)
    for slot in range(len(members)):
        splat = members[slot]
        x, y = _centre(shapes, splat, tile, columns)
        _cover(shapes, splat, x, y, light, alphas, weights)
        for channel in range(values.shape[1]):
            value = values[splat, channel]
            for pixel in range(PIXELS):
                out[channel, pixel] += value * weights[pixel]
        if slot % 16 == 15 and _is_dark(light):
            break


@serial
def _lift_tile(shapes: Array, members: Array, tile: int, columns: int, image: Array, out: Array) -> None:
    light = np.ones(PIXELS, shapes.dtype)
    alphas, weights = np.empty_like(light), np.empty_like(light)
    for slot in range(len(members)):
        x, y = _centre(shapes, members[slot], tile, columns)
        _cover(shapes, members[slot], x, y, light, alphas, weights)
        for channel in range(len(image)):
            total = _ZERO
            for pixel in range(PIXELS):
                total += image[channel, pixel] * weights[pixel]
            out[slot, channel] = total
        if slot % 16 == 15 and _is_dark(light):
            break


@serial
def _blend_gradient_tile(
    shapes: Array, values: Array, members: Array, tile: int, columns: int, grad: Array, behind: Array, out: Array
) -> None:
    """`behind` starts as the dot product of `grad` and the picture, and loses each splat's share in turn."""
    light = np.ones(PIXELS, shapes.dtype)
    alphas, weights, own = np.empty_like(light), np.empty_like(light), np.empty_like(light)
    for slot in range(len(members)):
        splat = members[slot]
        x, y = _centre(shapes, splat, tile, columns)
        _cover(shapes, splat, x, y, light, alphas, weights)
        for pixel in range(PIXELS):
            own[pixel] = 0
        for channel in range(values.shape[1]):
            value, by_value = values[splat, channel], _ZERO
            for pixel in range(PIXELS):
                own[pixel] += value * grad[channel, pixel]
                by_value += weights[pixel] * grad[channel, pixel]
            out[slot, 6 + channel] = by_value
        total = by_x = by_y = by_xx = by_xy = by_yy = _ZERO
        for pixel in range(PIXELS):
            dx, dy = _ACROSS[pixel] - x, _DOWN[pixel] - y
            alpha, weight = alphas[pixel], weights[pixel]
            rest = behind[pixel] - weight * own[pixel]
            behind[pixel] = rest
            by_log_alpha = weight * own[pixel] - rest * alpha / (_ONE - alpha)
            by_log_alpha = by_log_alpha if (weight > _ZERO) & (alpha < _MAX_ALPHA) else _ZERO
            total += by_log_alpha
            by_x += by_log_alpha * dx
            by_y += by_log_alpha * dy
            by_xx += by_log_alpha * dx * dx
            by_xy += by_log_alpha * dx * dy
            by_yy += by_log_alpha * dy * dy
        out[slot, 0] = shapes[splat, 2] * by_x + shapes[splat, 3] * by_y
        out[slot, 1] = shapes[splat, 3] * by_x + shapes[splat, 4] * by_y
        out[slot, 2], out[slot, 3], out[slot, 4] = -_HALF * by_xx, -by_xy, -_HALF * by_yy
        out[slot, 5] = total / shapes[splat, 5]
        if slot % 16 == 15 and _is_dark(light):
            break


@parallel
def blend(shapes: Array, values: Array, starts: Array, members: Array, columns: int, out: Array) -> None:
    """Composite `values` [splats, channels] into `out` [tiles, channels, pixels], which starts at zero."""
    for stripe in prange(_STRIPES):
        for tile in range(np.int64(stripe), len(out), _STRIPES):
            _blend_tile(shapes, values, members[starts[tile] : starts[tile + 1]], tile, columns, out[tile])


@parallel
def lift(shapes: Array, starts: Array, members: Array, columns: int, image: Array, out: Array) -> None:
    """The transpose of `blend`, into a row of `out` for each entry of `members`."""
    for stripe in prange(_STRIPES):
        for tile in range(np.int64(stripe), len(image), _STRIPES):
            first, end = starts[tile], starts[tile + 1]
            _lift_tile(shapes, members[first:end], tile, columns, image[tile], out[first:end])


@parallel
def blend_gradient(
    shapes: Array, values: Array, starts: Array, members: Array, columns: int, grad: Array, behind: Array, out: Array
) -> None:
    """The gradient of `blend` in `shapes` and then `values`, into a row of `out` for each entry of `members`."""
    for stripe in prange(_STRIPES):
        for tile in range(np.int64(stripe), len(grad), _STRIPES):
            first, end = starts[tile], starts[tile + 1]
            mine = members[first:end]
            _blend_gradient_tile(shapes, values, mine, tile, columns, grad[tile], behind[tile], out[first:end])


@serial
def sum_by_splat(pairs: Array, members: Array, out: Array) -> None:
    for slot in range(len(members)):
        for channel in range(pairs.shape[1]):
            out[members[slot], channel] += pairs[slot, channel]
