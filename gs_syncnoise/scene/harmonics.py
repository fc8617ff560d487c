"""How splat files store colour: as real spherical harmonics up to degree 3."""

from math import pi, sqrt

DC = 0.5 / sqrt(pi)
"""The constant harmonic: base colour = 0.5 + DC * coefficient."""

REST_COUNTS = (0, 3, 8, 15)
"""View-dependent coefficients per colour channel, by degree."""
