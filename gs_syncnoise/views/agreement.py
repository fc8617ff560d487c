"""Whether cameras belong to a scene, in its frame."""

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor

from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.views.probes import probe

_SAMPLE, _PROBES = 2000, 9


def gap(sketch: Splats, points: Float[Tensor, "n 3"], cameras: Cameras) -> float:
    """How far SfM points and splats lie from each other, against the distance to the cameras. About 0.01 if right.

    The shorter way counts, as a scene may have been cropped, and a sparse model may miss much of it.
    """

    def nearest(these: Tensor, those: Tensor) -> float:
        return float(np.median(KDTree(those).query(these[:: 1 + len(these) // _SAMPLE], eps=0.1)[0]))

    points = points[:: 1 + len(points) // 50_000]
    ways = (nearest(points, sketch.means), nearest(sketch.means, points))
    return min(ways) / max(min(nearest(points, cameras.positions), nearest(sketch.means, cameras.positions)), 1e-30)


def detail_seen(sketch: Splats, cameras: Cameras) -> float:
    """By a typical one of these cameras. Those that a scene was trained from see about as much as any can."""
    return float(probe(sketch, cameras[:: -(-len(cameras) // _PROBES)]).quality.quantile(0.5))
