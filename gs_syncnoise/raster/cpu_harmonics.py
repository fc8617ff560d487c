"""View-dependent colour and its gradient in Numba: real spherical harmonics of degree 1 to 3, signed as in files."""

import math

import numpy as np
from numba import prange

from gs_syncnoise.raster.cpu_projection import Array, Vector, inline, parallel
from gs_syncnoise.scene.harmonics import DC

_SIGNED_SQUARES = np.array([-24, 24, -24, 120, -120, 10, -120, 30, -35, 840, -21, 14, -21, 210, -35]) / 8
_CONSTANTS = DC * _SIGNED_SQUARES / np.sqrt(np.abs(_SIGNED_SQUARES))
_BLOCK = 512


@inline
def _direction(means: Array, row: int, eye: Vector) -> tuple[float, float, float, float]:
    """From the camera to the splat, with 1 over the distance."""
    x, y, z = means[row, 0] - eye[0], means[row, 1] - eye[1], means[row, 2] - eye[2]
    inverse = 1 / max(math.sqrt(x * x + y * y + z * z), 1e-30)
    return x * inverse, y * inverse, z * inverse, inverse


@inline
def _polynomials(x: float, y: float, z: float, out: Array) -> None:
    xx, yy, zz = x * x, y * y, z * z
    out[0], out[1], out[2] = y, z, x
    out[3], out[4], out[5], out[6], out[7] = x * y, y * z, 3 * zz - 1, x * z, xx - yy
    out[8], out[9], out[10], out[11] = y * (3 * xx - yy), x * y * z, y * (5 * zz - 1), z * (5 * zz - 3)
    out[12], out[13], out[14] = x * (5 * zz - 1), z * (xx - yy), x * (xx - 3 * yy)


@inline
def _slopes(x: float, y: float, z: float, w: Array) -> Vector:
    """The gradient of the sum of the polynomials, weighted by `w`."""
    xy, xz, yz, ring, pole = x * y, x * z, y * z, x * x - y * y, 5 * z * z - 1
    by_x = w[2] + w[3] * y + w[6] * z + 2 * w[7] * x + 6 * w[8] * xy + w[9] * yz + w[12] * pole + 2 * w[13] * xz
    by_y = w[0] + w[3] * x + w[4] * z - 2 * w[7] * y + 3 * w[8] * ring + w[9] * xz + w[10] * pole - 2 * w[13] * yz
    by_z = w[1] + w[4] * y + 6 * w[5] * z + w[6] * x + w[9] * xy + 10 * w[10] * yz + 3 * w[11] * pole + 10 * w[12] * xz
    return by_x + 3 * w[14] * ring, by_y - 6 * w[14] * xy, by_z + w[13] * ring


@inline
def _sheen_block(block: int, means: Array, rest: Array, slots: Array, eye: Vector, out: Array) -> None:
    basis = np.empty(15)
    for row in range(block * _BLOCK, min((block + 1) * _BLOCK, len(means))):
        slot = slots[row]
        if slot >= 0:
            x, y, z, _ = _direction(means, row, eye)
            _polynomials(x, y, z, basis)
            red = green = blue = 0.0
            for k in range(rest.shape[1]):
                weight = _CONSTANTS[k] * basis[k]
                red += weight * rest[row, k, 0]
                green += weight * rest[row, k, 1]
                blue += weight * rest[row, k, 2]
            out[slot, 0], out[slot, 1], out[slot, 2] = red, green, blue


@inline
def _gradient_block(
    block: int, means: Array, rest: Array, slots: Array, eye: Vector, grad: Array, by_means: Array, by_rest: Array
) -> None:
    basis, pulls = np.empty(15), np.zeros(15)
    for row in range(block * _BLOCK, min((block + 1) * _BLOCK, len(means))):
        slot = slots[row]
        if slot >= 0 and (grad[slot, 0] != 0 or grad[slot, 1] != 0 or grad[slot, 2] != 0):
            red, green, blue = grad[slot, 0], grad[slot, 1], grad[slot, 2]
            x, y, z, inverse = _direction(means, row, eye)
            _polynomials(x, y, z, basis)
            for k in range(rest.shape[1]):
                weight = _CONSTANTS[k] * basis[k]
                by_rest[row, k, 0], by_rest[row, k, 1], by_rest[row, k, 2] = weight * red, weight * green, weight * blue
                pulls[k] = _CONSTANTS[k] * (red * rest[row, k, 0] + green * rest[row, k, 1] + blue * rest[row, k, 2])
            by_x, by_y, by_z = _slopes(x, y, z, pulls)
            outward = by_x * x + by_y * y + by_z * z
            by_means[row, 0], by_means[row, 1] = inverse * (by_x - outward * x), inverse * (by_y - outward * y)
            by_means[row, 2] = inverse * (by_z - outward * z)


@parallel
def sheen(means: Array, rest: Array, slots: Array, eye: Vector, out: Array) -> None:
    """What `rest` adds to each splat's colour, into its row `slots[splat]` of `out`, unless that is negative."""
    for block in prange((len(means) + _BLOCK - 1) // _BLOCK):
        _sheen_block(np.int64(block), means, rest, slots, eye, out)


@parallel
def sheen_gradient(
    means: Array, rest: Array, slots: Array, eye: Vector, grad: Array, by_means: Array, by_rest: Array
) -> None:
    """The gradient of `sheen`, into the last two arrays, which start at zero."""
    for block in prange((len(means) + _BLOCK - 1) // _BLOCK):
        _gradient_block(np.int64(block), means, rest, slots, eye, grad, by_means, by_rest)
