"""What both renderers make of a scene and one camera."""

from abc import ABC, abstractmethod

from jaxtyping import Float, Int
from torch import Tensor

from gs_syncnoise.scene.splats import Splats


class Footprints(ABC):
    """The splats in one view, projected and sorted. With geometry fixed, drawing them is linear in their values."""

    rows: Int[Tensor, " seen"]
    """Which of the scene's splats reach the view. Values passed in and out follow this order."""
    depths: Float[Tensor, " seen"]

    def sheen(self, splats: Splats) -> Float[Tensor, "seen 3"]:
        """What this view sees of the splats on top of their base colour."""
        return self._sheen(splats) if splats.degree and len(self.rows) else splats.means.new_zeros(len(self.rows), 3)

    @abstractmethod
    def _sheen(self, splats: Splats) -> Float[Tensor, "seen 3"]: ...

    @abstractmethod
    def blend(self, values: Float[Tensor, "seen channels"]) -> Float[Tensor, "channels h w"]:
        """Alpha-composite the values over zero. Differentiable in the values and in the geometry."""

    @abstractmethod
    def lift(self, image: Float[Tensor, "channels h w"]) -> Float[Tensor, "seen channels"]:
        """The transpose of `blend`: for each splat, the sum of the pixels times its blending weight in them."""
