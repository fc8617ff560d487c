"""The views that an edit will use."""

from dataclasses import replace
from functools import cached_property

from jaxtyping import Bool
from torch import Tensor

from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import SceneError
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.views.choice import covering, seeing, showing
from gs_syncnoise.views.framing import framed
from gs_syncnoise.views.placing import Rig
from gs_syncnoise.views.probes import Probes, sketch

_INVISIBLE = "nothing in the scene is visible: its splats are transparent or tiny. Export it again."


class Viewpoints:
    """The cameras on offer for a scene, given or placed, from which views are chosen."""

    def __init__(
        self,
        splats: Splats,
        given: Cameras | None,
        count: int,
        up: tuple[float, float, float] | None,
        progress: Progress,
    ) -> None:
        """There will be enough on offer to choose `count` from."""
        self._splats, self._small, self._count = splats, sketch(splats), count
        self.rig: Rig | None = None
        if given is None:
            self.rig = place_rig(self._small, up, progress)
            given = self.rig.candidates(max(72, 2 * count))
        self.offered = given

    @cached_property
    def _good(self) -> Probes:
        if self.rig is None:
            return seeing_given(self._small, self.offered, self._count)
        good = seeing(self._small, self.offered, self._count, 0.1 if self.rig.scene.kind == "object" else 0.35)
        if not len(good.cameras):
            raise SceneError(_INVISIBLE)
        return good

    def of_scene(self, count: int) -> Cameras:
        """Up to `count` views, best first."""
        return covering(self._good, count)

    def of_part(self, chosen: Bool[Tensor, " n"], count: int, frame: bool) -> Cameras:
        """Up to `count` views of the chosen splats, best first."""
        if chosen.all():
            return self.of_scene(count)
        part, cameras = sketch(self._splats[chosen]), self._good.cameras
        if frame:
            cameras = framed(cameras, part.means[part.opacities >= part.opacities.median()]) or cameras
        good = showing(part, sketch(self._splats[~chosen]), cameras)
        if not len(good.cameras):
            raise SceneError(
                "no view shows the selection: it is hidden inside something, or lies outside the pictures. "
                "Select more, or give --cameras that see it."
            )
        return covering(good, count)


def seeing_given(small: Splats, cameras: Cameras, count: int) -> Probes:
    """Of the user's cameras, those that see the scene."""
    good = seeing(small, cameras, count, least_detail=0.02)
    if not len(good.cameras):
        raise SceneError(
            "the cameras see nothing of the scene, so they are in another frame or belong to another scene. "
            "Give the right --cameras, or leave that out to have views placed."
        )
    return good


def place_rig(small: Splats, up: tuple[float, float, float] | None, progress: Progress) -> Rig:
    rig = Rig.around(small, up)
    if not rig.scene.probes.filled.any():
        raise SceneError(_INVISIBLE)
    direction = " ".join(f"{round(value, 2) + 0:g}" for value in rig.up.tolist())
    progress.note(f"Placed the cameras ({rig.scene.kind}), with --up {direction}.")
    return rig


def drawable_part(splats: Splats, progress: Progress) -> Splats:
    """The splats to work on: without extras, or rows that hold NaN or an impossible infinity."""
    good, splats = splats.drawable(), replace(splats, extras=None)
    if not good.any():
        raise SceneError("no splat in the scene has usable numbers. Export it again.")
    if good.all():
        return splats
    progress.note(f"{int((~good).sum()):,} splats hold values that are not numbers, and are left out of the work.")
    return splats[good]
