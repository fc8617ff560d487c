"""The views that an edit will use."""

from dataclasses import dataclass

from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import SceneError
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.views.choice import covering, seeing
from gs_syncnoise.views.placing import Rig
from gs_syncnoise.views.probes import Probes, sketch

_INVISIBLE = "nothing in the scene is visible: its splats are transparent or tiny. Export it again."


@dataclass(frozen=True, eq=False)
class Viewpoints:
    cameras: Cameras
    """Best first."""
    up: tuple[float, ...] | None = None
    """Where the cameras were placed and not given: the up direction, and the kind of scene."""
    kind: str | None = None


def choose_views(
    splats: Splats, cameras: Cameras | None, count: int, up: tuple[float, float, float] | None, progress: Progress
) -> Viewpoints:
    """Up to `count` of the given cameras, or of cameras placed around the scene."""
    small = sketch(splats)
    if cameras is not None:
        good = seeing_given(small, cameras, count)
        if len(good.cameras) < count:
            progress.note(f"There are only {len(good.cameras)} views, as no more of the cameras see the scene.")
        return Viewpoints(covering(good, count))

    rig = place_rig(small, up, progress)
    good = seeing(small, rig.candidates(max(72, 2 * count)), count, 0.1 if rig.scene.kind == "object" else 0.35)
    if not len(good.cameras):
        raise SceneError(_INVISIBLE)
    return Viewpoints(covering(good, count), tuple(rig.up.tolist()), rig.scene.kind)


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
    """The splats without the rows that hold NaN or an impossible infinity."""
    good = splats.drawable()
    if not good.any():
        raise SceneError("no splat in the scene has usable numbers. Export it again.")
    if good.all():
        return splats
    progress.note(f"{int((~good).sum()):,} splats hold values that are not numbers, and are left out of the work.")
    return splats[good]
