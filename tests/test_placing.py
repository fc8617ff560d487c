"""Cameras for a bare file, whatever its kind, scale, offset and tilt."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from scipy.spatial import KDTree

from gs_syncnoise import InputError, load, load_cameras
from gs_syncnoise.pipeline.viewpoints import Viewpoints
from gs_syncnoise.raster.render import render
from gs_syncnoise.scene.rotations import spiral, turning_z_to
from gs_syncnoise.scene.sample import UP
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.progress import Progress
from tests.scenes import Move, capture_up, degrees_between, orbit, random_splats, room


def place(splats, count=12, up=None, cameras=None):
    offer = Viewpoints(splats, cameras, count, up, Progress())
    rig = offer.rig
    return SimpleNamespace(cameras=offer.of_scene(count), kind=rig and rig.scene.kind, up=rig and rig.up)


def in_a_landscape(subject):
    """The subject on ground that runs to a far wall of sky, in splats that grow with distance as a scan's do."""
    generator = torch.Generator().manual_seed(0)
    reach, turn = 1.2 * 12 ** torch.rand(6000, generator=generator), 7 * torch.rand(6000, generator=generator)
    ground = torch.stack([reach * turn.cos(), torch.full_like(reach, 0.1), reach * turn.sin()], 1)
    points, normals = (
        torch.cat([ground, 14 * spiral(3000)[1500:]]),
        torch.cat([UP.expand(6000, 3), spiral(3000)[1500:]]),
    )
    scales = points.norm(dim=1, keepdim=True) * torch.tensor([0.06, 0.06, 0.002])
    return Splats.join(
        subject, Splats.plain(points, turning_z_to(normals), scales, 0.9, torch.rand(7500, 3, generator=generator))
    )


@pytest.mark.parametrize("kind", ["object", "surroundings"])
def test_the_subject_is_framed_upright_from_above_the_ground(rabbit, kind):
    move = Move(1)
    chosen = place(move.splats(rabbit if kind == "object" else in_a_landscape(rabbit)))
    assert chosen.kind == kind and degrees_between(chosen.up, move.matrix @ UP) < 5
    pixels = chosen.cameras.project(move.points(torch.tensor([[0, -0.9, 0], [0, -0.1, 0]])))[0]
    assert ((pixels > 0) & (pixels < 512)).all() and (pixels[:, 1, 1] - pixels[:, 0, 1] > 40).all()
    assert (chosen.cameras.axes[:, 2].mean(0) @ move.matrix)[[0, 2]].norm() < 0.4, "the views go all the way round"


@pytest.mark.parametrize("size", [(5.0, 4.0, 2.6), (6.5, 3.5, 3.0)])
def test_a_room_is_seen_from_free_space_inside(size):
    move, splats = Move(2), room(size)
    chosen = place(move.splats(splats))
    assert chosen.kind == "room" and degrees_between(chosen.up, move.matrix[:, 2]) < 5
    eyes = (chosen.cameras.positions / move.scale - move.shift) @ move.matrix
    assert ((eyes > 0.5) & (eyes < torch.tensor(size) - 0.5)).all()
    assert KDTree(splats.means[:-150]).query(eyes)[0].min() > 0.3


@pytest.mark.parametrize(
    ("name", "kind"), [("bear", "surroundings"), ("garden", "surroundings"), ("fern", "forward-facing")]
)
def test_real_scenes(data, name, kind):
    move = Move(5)
    splats = move.splats(load(data / f"scenes/{name}.ply"))
    chosen = place(splats)
    assert chosen.kind == kind
    assert degrees_between(chosen.up, move.matrix @ capture_up(load_cameras(data / "captures" / name))) < 15
    assert render(splats, chosen.cameras[:4].resized(64)).alpha.mean() > 0.9


def test_up_can_be_given(rabbit):
    cameras = place(rabbit, up=(5.0, 0.0, 0.0)).cameras
    assert (cameras.axes[:, 1, 0] < -0.5).all() and cameras.axes[:, 0, 0].abs().max() < 1e-5


def test_the_first_views_are_the_same_however_many_follow(rabbit):
    assert place(rabbit, 8).cameras.names == place(rabbit, 24).cameras.names[:8]


def test_given_cameras_are_chosen_for_coverage_and_blind_ones_dropped(rabbit):
    crowd, behind = orbit(20, 64, degrees=20), orbit(1, 64, start=3.14)
    blind = behind.world_to_camera * torch.tensor([-1.0, 1, -1, 1])[:, None]
    poses = torch.cat([crowd.world_to_camera, behind.world_to_camera, blind])
    cameras = replace(orbit(22, 64), world_to_camera=poses)
    assert "view_020" in place(rabbit, 2, cameras=cameras).cameras.names
    assert len(place(rabbit, 50, cameras=cameras).cameras) == 21


@pytest.mark.parametrize("count", [1, 3, 60])
def test_a_handful_of_splats_still_gets_views(count):
    splats = random_splats(count)
    assert render(splats, place(splats, 4).cameras.resized(32)).alpha.amax((1, 2, 3)).min() > 0.05


def test_an_invisible_scene_is_refused():
    with pytest.raises(InputError, match="nothing in the scene is visible"):
        place(replace(random_splats(100), logit_opacities=torch.full((100,), -20.0)))
