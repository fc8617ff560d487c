"""Groups of adjacent views, where adjacent means by overlap and not by file order."""

from jaxtyping import Float
from torch import Tensor


def adjacent_groups(overlap: Float[Tensor, "views views"], size: int) -> list[list[int]]:
    """Start each group at the most isolated view left, so that none is stranded, and add those nearest to it."""
    closeness = overlap + overlap.T
    left, groups = list(range(len(overlap))), []
    while left:
        group = [left.pop(int(closeness[left][:, left].sum(1).argmin()))]
        while left and len(group) < size:
            group.append(left.pop(int(closeness[group][:, left].sum(0).argmax())))
        groups.append(group)
    return groups
