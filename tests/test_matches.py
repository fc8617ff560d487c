import pytest
import torch

import gs_syncnoise
from gs_syncnoise.scene.sample import trace, true_depth
from gs_syncnoise.views.groups import adjacent_groups
from gs_syncnoise.views.matches import MAX_PARTNERS, Surfaces, nearest_views
from gs_syncnoise.views.settings import MatchSettings
from tests.scenes import Move, orbit, surfaces_of

SIZE = 256


@pytest.fixture(scope="module")
def truth():
    """For 12 views of the sample scene, matched to their three nearest: the matches and the exact geometry."""
    cameras = orbit(12, SIZE)
    surfaces = surfaces_of(gs_syncnoise.sample_scene(), cameras)
    partners = nearest_views(cameras)[:, :3]
    return cameras, partners, surfaces.pixel_matches(partners), cameras.unproject(true_depth(cameras)).flatten(1, 2)


def test_accepted_matches_are_within_a_pixel_of_the_truth(truth):
    cameras, _, matches, points = truth
    other = matches.owners != matches.sources
    points, sources = points.flatten(0, 1)[matches.owners[other]], matches.sources[other]
    found = torch.stack([sources % SIZE, sources // SIZE % SIZE], 1) + 0.5
    errors = []
    for index, camera in enumerate(cameras):
        mine = sources // SIZE**2 == index
        errors.append((camera.project(points[mine])[0][0] - found[mine]).norm(dim=1))
    share = float((torch.cat(errors) <= 1).float().mean())
    print(f"{share:.2%} of {len(sources):,} matches are within a pixel")
    assert share >= 0.99


def test_hidden_points_are_rejected_and_visible_ones_found(truth):
    cameras, partners, matches, points = truth
    accepted = torch.zeros(len(cameras) * SIZE**2, len(cameras), dtype=torch.bool)
    accepted[matches.owners, matches.sources // SIZE**2] = True
    hidden, visible = [], []
    for view, other in enumerate(partners[:, 0].tolist()):
        pixels, _ = cameras[other].project(points[view])
        in_frame = ((pixels[0] > 0) & (pixels[0] < SIZE)).all(1) & points[view].isfinite().all(1)
        first_hit = trace(cameras.positions[other], points[view] - cameras.positions[other])[0]
        verdict = accepted.view(len(cameras), -1, len(cameras))[view, :, other]
        hidden.append(verdict[in_frame & (first_hit < 0.97)])
        visible.append(verdict[in_frame & (first_hit > 0.999)])
    print(f"accepted: {torch.cat(hidden).float().mean():.2%} hidden, {torch.cat(visible).float().mean():.2%} visible")
    assert len(torch.cat(hidden)) > 10_000
    assert torch.cat(hidden).float().mean() < 0.01
    assert torch.cat(visible).float().mean() > 0.8


def test_each_cell_matches_itself_and_its_weights_sum_to_one(arc):
    matches = arc[1].matches((16, 16))
    assert torch.equal(matches.sources[matches.starts[:-1]], torch.arange(6 * 256).int())
    torch.testing.assert_close(matches.gather(torch.ones(6, 1, 16, 16)), torch.ones(6, 1, 16, 16))


def test_empty_space_matches_nothing(arc):
    frames, surfaces = arc
    empty = frames.alpha < 0.5
    assert empty.any() and not surfaces.matches((128, 128)).matched[empty].any()


@pytest.mark.parametrize("tight", [{"depth_tolerance": 0.0005}, {"cycle_tolerance": 0.0002}])
def test_each_test_rejects_matches(arc, tight):
    surfaces = arc[1]
    strict = Surfaces(surfaces.depth[:, None], surfaces.cameras, MatchSettings(**tight))
    assert len(strict.matches((32, 32)).sources) < 0.7 * len(surfaces.matches((32, 32)).sources)


def test_weights_fall_exponentially_with_the_depth_error(arc):
    surfaces = arc[1]
    twice = surfaces.depth[0] * torch.tensor([1, 1.02]).view(2, 1, 1, 1)
    matches = Surfaces(twice, surfaces.cameras[[0, 0]], MatchSettings()).matches((8, 8))
    first = matches.starts[int(matches.matched.flatten().argmax())]
    assert float(matches.weights[first + 1] / matches.weights[first]) == pytest.approx(
        0.3679, rel=1e-3
    )  # exp(-50 * 0.02)


def test_matches_do_not_depend_on_the_scenes_frame(rabbit, arc):
    move, surfaces = Move(1), arc[1]
    cameras = move.cameras(surfaces.cameras)
    moved = surfaces_of(move.splats(rabbit), cameras)
    torch.testing.assert_close(moved.overlap(), surfaces.overlap(), atol=0.02, rtol=0)


def test_the_views_tested_for_each_are_bounded():
    assert nearest_views(orbit(300, 32)).shape == (300, MAX_PARTNERS)


def test_adjacent_means_by_overlap_and_not_by_order(rabbit):
    shuffled = [3, 8, 0, 5, 10, 1, 7, 4, 11, 2, 9, 6]
    cameras = orbit(12, 96, degrees=200, distance=2.2, height=0.9)[shuffled]
    groups = adjacent_groups(surfaces_of(rabbit, cameras).overlap(), 4)
    assert sorted(sorted(shuffled[view] for view in group) for group in groups) == [
        [0, 1, 2, 3],
        [4, 5, 6, 7],
        [8, 9, 10, 11],
    ]
