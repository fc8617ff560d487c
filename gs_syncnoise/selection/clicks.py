"""Finding the object that was pointed at."""

import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.models import sam
from gs_syncnoise.raster.render import project, render
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.bodies import one_object
from gs_syncnoise.selection.outlining import Outliner, full_size, sureness
from gs_syncnoise.selection.settings import Click, LocalSettings
from gs_syncnoise.support.errors import SceneError
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.views.survey import FIELD

_NEARLY = 0.75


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
        """Rough weights. SAM offers a scrap, a part and a whole, of which the largest that it is sure of is taken."""
        camera, drawn = self._camera, self._frame.alpha[0, 0] > 0.5
        logits, quality = self._sam.at_points(self._look(camera, self._frame.over(0)[0]), camera.sizes / 2)
        masks, sure = full_size(logits, camera) & drawn, sureness(logits, quality)
        mask = masks[(masks.sum((1, 2)) * (sure >= _NEARLY * sure.max())).argmax()]
        return one_object(self._splats, [(camera, project(self._splats, camera), mask)])
