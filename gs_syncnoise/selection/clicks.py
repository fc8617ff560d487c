"""Finding the object that was pointed at."""

import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.models import sam
from gs_syncnoise.raster.render import project, render
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.bodies import one_object
from gs_syncnoise.selection.outlining import Outliner, full_size, inner_points, sureness
from gs_syncnoise.selection.settings import Click, LocalSettings
from gs_syncnoise.support.errors import SceneError
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.views.survey import FIELD

_AN_OBJECT = 0.75
"""SAM expects this much of a mask that is one thing, and less of one that is the click's surroundings."""
_NEARLY = 0.8


class Pointer(Outliner):
    def __init__(
        self, splats: Splats, click: Click, up: Float[Tensor, " 3"], settings: LocalSettings, progress: Progress
    ) -> None:
        eye, target = torch.tensor(click).view(2, 1, 3)
        self._camera = Cameras.looking_at(eye, target, up, FIELD, sam.SIZE)
        self._frame = render(splats, self._camera)
        if not self._frame.alpha[0, 0, sam.SIZE // 2, sam.SIZE // 2] > 0.5:
            raise SceneError("the click hit nothing. Click on the middle of an object.")
        super().__init__(splats, settings, progress)

    def find(self) -> Float[Tensor, " n"]:
        """Rough weights for the largest thing that holds the click.

        A click on a limb gives only a hazy mask of the whole, so SAM is asked again from all over that.
        """
        camera, drawn = self._camera, self._frame.alpha[0, 0] > 0.5
        embedding, points = self._look(camera, self._frame.over(0)[0]), camera.sizes.to(drawn.device) / 2
        for _ in range(2):
            logits, quality = self._sam.at_points(embedding, points)
            masks = full_size(logits, camera) & drawn
            quality = quality * masks[:, sam.SIZE // 2, sam.SIZE // 2]
            areas = masks.sum((1, 2)) * (quality >= quality.max().clamp(max=_AN_OBJECT))
            mask = masks[(sureness(logits, quality) * (areas >= _NEARLY * areas.max())).argmax()]
            if not mask.any():
                raise SceneError("no object can be made out at the click. Click on the middle of one, or use a box.")
            points = torch.cat([points[:1], inner_points(mask)])
        return one_object(self._splats, [(camera, project(self._splats, camera), mask)])
