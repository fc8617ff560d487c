"""Values for splats that no view saw, from their neighbours."""

import torch
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor

_MAX_DONORS = 200_000


def completed(
    points: Float[Tensor, "n 3"], sums: Float[Tensor, "n c"], weight: Float[Tensor, "n 1"], enough: float
) -> Float[Tensor, "n c"]:
    """Weighted means for each splat, topped up from its well-seen neighbours where its own weight is not enough."""
    lacking = (enough - weight).clamp(min=0)
    needy = (lacking[:, 0] > 0).nonzero()[:, 0]
    donors = (weight[:, 0] >= weight.max().clamp(max=enough)).nonzero()[:, 0]
    donors = donors[:: -(-len(donors) // _MAX_DONORS)]
    ranks = range(1, min(8, len(donors)) + 1)
    _, nearest = KDTree(points[donors].cpu()).query(points[needy].cpu(), ranks, eps=1, workers=-1)
    means = sums[donors] / weight[donors].clamp(min=1e-30)
    borrowed = torch.nn.functional.embedding_bag(torch.from_numpy(nearest).to(points.device), means)
    return sums.index_add(0, needy, lacking[needy] * borrowed) / (weight + lacking)
