"""Real spherical harmonics up to degree 3, in the order and with the signs that splat files use."""

from math import pi, sqrt

import torch
from jaxtyping import Float
from torch import Tensor

DC = 0.5 / sqrt(pi)
"""The constant harmonic: base colour = 0.5 + DC * coefficient."""

REST_COUNTS = (0, 3, 8, 15)
"""View-dependent coefficients per colour channel, by degree."""


def view_dependent(rest: Float[Tensor, "n k 3"], directions: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
    """What the bands above the constant add to each colour, seen along `directions` (camera to splat)."""
    count = rest.shape[1]
    if count == 0:
        return rest.sum(1)
    x, y, z = torch.nn.functional.normalize(directions, dim=1, eps=1e-30).T.contiguous()
    # Each term is the signed square of its constant, in units of DC, and its polynomial.
    terms: list[tuple[float, Tensor]] = [(-3, y), (3, z), (-3, x)]
    if count > 3:
        xx, yy, zz = x * x, y * y, z * z
        terms += [(15, x * y), (-15, y * z), (5 / 4, 3 * zz - 1), (-15, x * z), (15 / 4, xx - yy)]
    if count > 8:
        terms += [
            (-35 / 8, y * (3 * xx - yy)),
            (105, x * y * z),
            (-21 / 8, y * (5 * zz - 1)),
            (7 / 4, z * (5 * zz - 3)),
            (-21 / 8, x * (5 * zz - 1)),
            (105 / 4, z * (xx - yy)),
            (-35 / 8, x * (xx - 3 * yy)),
        ]
    basis = torch.stack([DC * square / sqrt(abs(square)) * polynomial for square, polynomial in terms], 1)
    return (basis[:, None] @ rest)[:, 0]
