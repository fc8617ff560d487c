"""Projection of splats and its gradient in Numba, following gsplat. The arithmetic is in double precision.

`pose` is the top three rows of `world_to_camera`. `lens` is fx, fy, cx and cy, then the limits of x / z and y / z
(left, right, top, bottom) beyond which the projection is linearised at the limit.
"""

import math

import numpy as np
from numba import njit, prange

DILATION = 0.3
"""Added to every projected variance, in square pixels, as gsplat and the INRIA trainer do."""
_FAINTEST = -math.log(254)  # The logit of 1 / 255.
_HUGE = 1e30

Array = np.ndarray
Vector = tuple[float, float, float]
Lens = tuple[float, ...]
inline = njit(forceinline=True, fastmath={"contract", "arcp"}, error_model="numpy")
parallel = njit(cache=True, parallel=True, fastmath={"contract", "arcp"}, error_model="numpy")


@inline
def _dot(first: Vector, second: Vector) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@inline
def _turn(pose: Array, x: float, y: float, z: float) -> Vector:
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z,
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z,
    )


@inline
def _place(pose: Array, means: Array, row: int) -> Vector:
    """x / z, y / z and z."""
    x, y, z = _turn(pose, means[row, 0], means[row, 1], means[row, 2])
    depth = z + pose[2, 3]
    return (x + pose[0, 3]) / depth, (y + pose[1, 3]) / depth, depth


@inline
def _quaternion(wxyz: Array, row: int) -> tuple[float, float, float, float, float]:
    """With 2 over its squared length."""
    w, x, y, z = np.float64(wxyz[row, 0]), np.float64(wxyz[row, 1]), np.float64(wxyz[row, 2]), np.float64(wxyz[row, 3])
    return w, x, y, z, 2 / max(w * w + x * x + y * y + z * z, 1e-30)


@inline
def _axes(pose: Array, wxyz: Array, row: int) -> tuple[Vector, Vector, Vector]:
    """The splat's three unit axes in the camera's frame."""
    w, x, y, z, two = _quaternion(wxyz, row)
    return (
        _turn(pose, 1 - two * (y * y + z * z), two * (x * y + w * z), two * (x * z - w * y)),
        _turn(pose, two * (x * y - w * z), 1 - two * (x * x + z * z), two * (y * z + w * x)),
        _turn(pose, two * (x * z + w * y), two * (y * z - w * x), 1 - two * (x * x + y * y)),
    )


@inline
def _angles(log_scales: Array, row: int, z: float) -> Vector:
    """The splat's three sizes over its depth."""
    return math.exp(log_scales[row, 0]) / z, math.exp(log_scales[row, 1]) / z, math.exp(log_scales[row, 2]) / z


@inline
def _in_pixels(axes: tuple[Vector, Vector, Vector], angles: Vector, along: int, focal: float, slope: float) -> Vector:
    """How far each of the splat's axes reaches along one axis of the picture."""
    return (
        focal * angles[0] * (axes[0][along] - slope * axes[0][2]),
        focal * angles[1] * (axes[1][along] - slope * axes[1][2]),
        focal * angles[2] * (axes[2][along] - slope * axes[2][2]),
    )


@inline
def _mixed(first: float, one: Vector, second: float, other: Vector) -> Vector:
    return first * one[0] + second * other[0], first * one[1] + second * other[1], first * one[2] + second * other[2]


@parallel
def sort_keys(
    means: Array, log_scales: Array, logits: Array, pose: Array, lens: Lens, width: int, height: int, near: float
) -> Array:
    """Depth above and row below in one integer, or -1 for a splat whose bounding ball misses the view."""
    fx, fy, cx, cy, left, right, top, bottom = lens
    stretch = 3.33 * math.sqrt(1 + max(-left, right, -top, bottom) ** 2)
    keys = np.full(len(means), -1, np.int64)
    for row in prange(len(means)):
        u, v, z = _place(pose, means, row)
        if z >= near and logits[row] >= _FAINTEST:
            outside = max(
                (abs(fx * u + cx - width / 2) - width / 2 - 2) / fx,
                (abs(fy * v + cy - height / 2) - height / 2 - 2) / fy,
            )
            longest = max(log_scales[row, 0], log_scales[row, 1], log_scales[row, 2])
            if outside < 0 or outside * z < stretch * math.exp(longest):
                # Positive floats sort as their bits do. The row breaks ties, which lets the quickest sort be used.
                keys[row] = np.int64(np.float32(z).view(np.int32)) << 32 | np.int64(row)
    return keys


@parallel
def project(
    fields: tuple[Array, ...], rows: Array, pose: Array, lens: Lens, antialiased: bool, shapes: Array, depths: Array
) -> None:
    """From means, rotations, log scales and logits to each row's centre, conic and opacity, and its depth."""
    means, wxyz, log_scales, logits = fields
    fx, fy, cx, cy, left, right, top, bottom = lens
    for slot in prange(len(rows)):
        row = rows[slot]
        u, v, z = _place(pose, means, row)
        axes, angles = _axes(pose, wxyz, row), _angles(log_scales, row, z)
        across = _in_pixels(axes, angles, 0, fx, min(max(u, left), right))
        down = _in_pixels(axes, angles, 1, fy, min(max(v, top), bottom))
        xx, xy, yy = _dot(across, across), _dot(across, down), _dot(down, down)
        depths[slot] = z
        if xx + yy < _HUGE:  # Or else the conic stays empty, and is skipped.
            bare = max(xx * yy - xy * xy, 0.0)
            det = bare + DILATION * (xx + yy + DILATION)
            shapes[slot, 0], shapes[slot, 1] = fx * u + cx, fy * v + cy
            shapes[slot, 2], shapes[slot, 3], shapes[slot, 4] = (yy + DILATION) / det, -xy / det, (xx + DILATION) / det
            shapes[slot, 5] = (math.sqrt(bare / det) if antialiased else 1.0) / (1 + math.exp(-logits[row]))


@parallel
def project_gradient(
    fields: tuple[Array, ...],
    rows: Array,
    pose: Array,
    lens: Lens,
    antialiased: bool,
    shapes: Array,
    by_shapes: Array,
    by_depths: Array,
    by_means: Array,
    by_wxyz: Array,
    by_log_scales: Array,
    by_logits: Array,
) -> None:
    """The gradient of `project`, into the last four arrays, which start at zero."""
    means, wxyz, log_scales, logits = fields
    fx, fy, _, _, left, right, top, bottom = lens
    for slot in prange(len(rows)):
        row, by_log_opacity = rows[slot], by_shapes[slot, 5] * shapes[slot, 5]
        if by_log_opacity == 0 and by_shapes[slot, 0] == 0 and by_shapes[slot, 1] == 0 and by_depths[slot] == 0:
            continue  # Hidden.
        u, v, z = _place(pose, means, row)
        held_u, held_v = min(max(u, left), right), min(max(v, top), bottom)
        axes, angles = _axes(pose, wxyz, row), _angles(log_scales, row, z)
        across, down = _in_pixels(axes, angles, 0, fx, held_u), _in_pixels(axes, angles, 1, fy, held_v)
        xx, xy, yy = _dot(across, across), _dot(across, down), _dot(down, down)
        bare = max(xx * yy - xy * xy, 1e-30)
        det = bare + DILATION * (xx + yy + DILATION)

        by_a, by_b, by_c = by_shapes[slot, 2], by_shapes[slot, 3], by_shapes[slot, 4]
        by_log_root = 0.5 * by_log_opacity if antialiased else 0.0
        by_det = -(by_a * shapes[slot, 2] + by_b * shapes[slot, 3] + by_c * shapes[slot, 4] + by_log_root) / det
        by_bare = by_det + by_log_root / bare
        by_xx, by_yy = by_c / det + by_bare * yy + by_det * DILATION, by_a / det + by_bare * xx + by_det * DILATION
        by_xy = -by_b / det - 2 * by_bare * xy
        by_across, by_down = _mixed(2 * by_xx, across, by_xy, down), _mixed(2 * by_yy, down, by_xy, across)

        by_u, by_v, by_z = fx * by_shapes[slot, 0], fy * by_shapes[slot, 1], np.float64(by_depths[slot])
        torque_x = torque_y = torque_z = 0.0
        for k in range(3):
            by_log_scale = by_across[k] * across[k] + by_down[k] * down[k]
            by_log_scales[row, k] = by_log_scale
            by_z -= by_log_scale / z
            first, second = by_across[k] * fx * angles[k], by_down[k] * fy * angles[k]
            third, axis = -first * held_u - second * held_v, axes[k]
            by_u -= first * axis[2] if u == held_u else 0.0
            by_v -= second * axis[2] if v == held_v else 0.0
            torque_x += axis[1] * third - axis[2] * second
            torque_y += axis[2] * first - axis[0] * third
            torque_z += axis[0] * second - axis[1] * first
        by_z -= (by_u * u + by_v * v) / z
        for k in range(3):
            by_means[row, k] = (pose[0, k] * by_u + pose[1, k] * by_v) / z + pose[2, k] * by_z

        # A torque t about the splat's own axes is a gradient of 2 q (0, t) / |q|^2 in its quaternion.
        torque = (torque_x, torque_y, torque_z)
        tx, ty, tz = _dot(axes[0], torque), _dot(axes[1], torque), _dot(axes[2], torque)
        qw, qx, qy, qz, two = _quaternion(wxyz, row)
        by_wxyz[row, 0], by_wxyz[row, 1] = -two * (qx * tx + qy * ty + qz * tz), two * (qw * tx + qy * tz - qz * ty)
        by_wxyz[row, 2], by_wxyz[row, 3] = two * (qw * ty + qz * tx - qx * tz), two * (qw * tz + qx * ty - qy * tx)
        by_logits[row] = by_log_opacity / (1 + math.exp(logits[row]))
