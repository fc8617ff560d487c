from dataclasses import replace

import pytest
import torch

from gs_syncnoise.fitting.canvas import Canvas
from gs_syncnoise.fitting.descent import descend
from gs_syncnoise.fitting.splitting import split
from gs_syncnoise.raster.render import render
from tests.scenes import Move, orbit, psnr, random_splats, same_bits

CAMERAS = orbit(6, 48)


def test_the_solve_finds_colours_that_draw_the_targets():
    splats = random_splats(150)
    wanted = render(splats.with_colours(torch.rand(150, 3, generator=torch.Generator().manual_seed(0))), CAMERAS)
    solved = Canvas(splats, CAMERAS).solve(splats, wanted.over(0), torch.ones_like(wanted.alpha), 24)
    assert psnr(render(splats, CAMERAS).rgb, wanted.rgb) < 30
    assert psnr(render(solved, CAMERAS).rgb, wanted.rgb) > 40


def test_the_solve_keeps_colours_in_range_when_the_targets_cannot_be_drawn():
    splats = random_splats(150, 0).with_colours(torch.full((150, 3), 0.5))
    checks = ((torch.arange(48) // 3 + torch.arange(48)[:, None] // 3) % 2).float().expand(6, 3, 48, 48)
    colours = Canvas(splats, CAMERAS).solve(splats, checks, torch.ones(6, 1, 48, 48), 40).colours
    assert float(colours.min()) == pytest.approx(0, abs=1e-6) and float(colours.max()) == pytest.approx(1, abs=1e-6)


def test_pixels_of_no_weight_are_ignored():
    splats = random_splats(50)
    assert same_bits(
        Canvas(splats, CAMERAS).solve(splats, torch.zeros(6, 3, 48, 48), torch.zeros(6, 1, 48, 48), 3), splats
    )


def test_splitting_leaves_the_picture_as_it_was(rabbit):
    pieces = split(rabbit, torch.arange(len(rabbit)))
    assert len(pieces) == 3 * len(rabbit) and pieces.scales.prod(1).mean() < 0.6 * rabbit.scales.prod(1).mean()
    assert psnr(render(pieces, orbit(2, 256)).rgb, render(rabbit, orbit(2, 256)).rgb) > 35


@pytest.mark.parametrize("seed", [0, 3])
def test_descent_recovers_geometry_at_any_scale_and_moves_only_the_rows_given(seed):
    move, true = Move(seed), random_splats(30)
    off = replace(
        true, means=true.means + 0.08, log_scales=true.log_scales - 0.3, logit_opacities=true.logit_opacities - 1
    )
    start, cameras = move.splats(true.with_rows(torch.arange(20), off[:20])), move.cameras(CAMERAS)
    wanted = render(true, CAMERAS).rgb

    def loss(frames, index):
        return (frames.rgb - wanted[index]).abs().mean()

    fitted = descend(start, cameras, loss, 80, torch.arange(20), torch.Generator().manual_seed(0))
    assert psnr(render(fitted, cameras).rgb, wanted) > psnr(render(start, cameras).rgb, wanted) + 6
    assert same_bits(fitted[20:], start[20:])
