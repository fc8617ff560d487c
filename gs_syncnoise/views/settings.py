from dataclasses import dataclass

from pydantic import with_config

from gs_syncnoise.support.settings import CHECKED, NotNegative, Positive


@with_config(CHECKED)
@dataclass(frozen=True)
class MatchSettings:
    """When two views count as seeing the same point."""

    depth_tolerance: Positive = 0.03
    """The depth test (Eq. 1), as a share of the depth."""
    cycle_tolerance: Positive = 0.015
    """The cycle test (Eq. 2), as a share of the view's longer side."""
    sharpness: NotNegative = 50
    """How fast a match's weight falls with its depth error (mu in Eq. 4)."""
