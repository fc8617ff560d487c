"""Whole edits by editors whose answer is known, so that any fault is the pipeline's."""

from dataclasses import replace

import pytest
import torch

from gs_syncnoise import edit_scene, load_settings
from gs_syncnoise.raster.render import render
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import RunError
from gs_syncnoise.support.pictures import blur, luminance
from tests.editors import Scripted, hat_mask, hatter, shows_hat
from tests.scenes import orbit, psnr, random_splats, red_share, same_bits, unseen

CAMERAS = orbit(10, 96)
QUICK = {"together": {"steps": 2}, "anchors": {"count": 3, "steps": 4}, "rounds": {"fit_steps": 20}}


def edit(splats, change, cameras=CAMERAS, **settings):
    settings = load_settings(text_guidance=1, image_guidance=1, **QUICK | settings)
    return edit_scene(splats, "change it", settings, cameras=cameras, editor=Scripted(change))


def redden(pictures):
    return luminance(pictures) * torch.tensor([1.3, 0.2, 0.15]).view(3, 1, 1)


@pytest.fixture(scope="module")
def glossy(rabbit):
    """The rabbit with strong view-dependent colour."""
    return replace(
        rabbit,
        sh_rest=0.15 * torch.randn(1, 8, 3, generator=torch.Generator().manual_seed(0)).repeat(len(rabbit), 1, 1),
    )


def test_no_old_colour_shows_from_any_side_even_where_no_view_looked(glossy):
    edited = edit(glossy, redden, orbit(4, 96, degrees=60)).splats
    assert edited.degree == 2
    assert red_share(edited, orbit(4, 96, degrees=180, start=2.0)) > 0.98
    assert red_share(edited, orbit(3, 96, height=-1.5)) > 0.98


def test_detail_finer_than_the_views_survives_unless_switched_off(rabbit):
    speckled = rabbit.with_colours(
        rabbit.colours * (0.5 + torch.rand(len(rabbit), 1, generator=torch.Generator().manual_seed(0)))
    )
    close = unseen(384)[:2]

    def fine_error(**fit):
        error = render(edit(speckled, redden, size=48, fit=fit).splats, close).rgb - redden(render(speckled, close).rgb)
        return (error - blur(error, 4)).square().mean().sqrt()

    assert fine_error() < 0.5 * fine_error(keep_detail=False)


def test_what_the_edit_left_alone_stays_as_it_was_and_paint_grows_no_shape(glossy):
    def gild_all_but_grass(pictures):
        red, green, blue = pictures.split(1, 1)
        fur = (red > green + 0.02) & (red > blue + 0.02) & (red < 2 * green)
        return pictures.where(~fur, luminance(pictures) * torch.tensor([0.3, 0.5, 1.6]).view(3, 1, 1))

    scene = replace(glossy, sh_rest=glossy.sh_rest * 0.1)
    result = edit(scene, gild_all_but_grass)
    before, after = render(scene, unseen()), render(result.splats, unseen())
    lawn = (blur((gild_all_but_grass(before.rgb) != before.rgb).any(1, keepdim=True).float(), 3) < 0.01) & (
        before.alpha > 0.9
    )
    assert lawn.float().mean() > 0.1 and psnr(after.rgb.masked_select(lawn), before.rgb.masked_select(lawn)) > 38
    assert psnr(after.rgb, gild_all_but_grass(before.rgb)) > psnr(before.rgb, gild_all_but_grass(before.rgb)) + 6
    assert not any("new shape" in note for note in result.facts["notes"])


@pytest.mark.parametrize("soft_mask", [False, True])
def test_a_painted_backdrop_or_a_glow_around_the_subject_grows_nothing(rabbit, soft_mask):
    edited = edit(rabbit, redden, soft_mask=soft_mask).splats
    assert (render(edited, unseen()).alpha - render(rabbit, unseen()).alpha).abs().mean() < 0.002


def test_an_editor_that_changes_nothing_is_reported_and_costs_nothing(glossy, capsys):
    scene = glossy
    for _ in range(3):
        scene = edit(scene, lambda pictures: pictures).splats
    assert "changed nothing. Raise --text-guidance" in capsys.readouterr().err
    assert len(scene) == len(glossy) and psnr(render(scene, unseen(256)).rgb, render(glossy, unseen(256)).rgb) > 50


@pytest.mark.parametrize("failure", [0.0, torch.nan])
def test_black_or_non_finite_views_are_never_fitted(rabbit, failure, capsys):
    spoilt = render(rabbit, CAMERAS[:2]).over(0.5)

    def fail_on_two_views(pictures):
        failed = torch.cdist(pictures.flatten(1), spoilt.flatten(1), p=1).amin(1) < 1
        return redden(pictures).masked_fill(failed.view(-1, 1, 1, 1), failure)

    result = edit(rabbit, fail_on_two_views)
    assert "2 of 10 views came back from the editor black or not finite" in capsys.readouterr().err
    assert psnr(render(result.splats, CAMERAS[:2]).rgb, redden(render(rabbit, CAMERAS[:2]).rgb)) > 30
    with pytest.raises(RunError, match="10 of 10 views"):
        edit(rabbit, lambda pictures: torch.full_like(pictures, failure))


def test_rows_that_are_not_numbers_are_left_out_and_written_back(rabbit):
    odd = random_splats(5, 0)
    odd.means[0], odd.sh_dc[1], odd.wxyz[2] = torch.nan, torch.inf, torch.nan
    odd.log_scales[3:], odd.logit_opacities[3:] = -torch.inf, torch.tensor([torch.inf, -torch.inf])
    result = edit(Splats.join(odd, rabbit), redden, strength=0.9)
    assert same_bits(result.splats[:3], odd[:3]) and result.splats[3:].drawable().all()
    assert "3 splats hold values that are not numbers" in result.facts["notes"][0]
    assert red_share(result.splats[3:], unseen()) > 0.97


def test_a_single_view_is_enough(rabbit):
    assert red_share(edit(rabbit, redden, views=1).splats, unseen()) > 0.97


def test_few_matches_come_with_a_remedy(rabbit, capsys):
    result = edit_scene(rabbit, "anything", cameras=orbit(2, 96, height=0.1, distance=1.5), dry_run=True)
    assert result.facts["matched_share"] < 0.3 and "Raise --views" in capsys.readouterr().err


@pytest.fixture(scope="module")
def with_hat(rabbit):
    def run(preset, **settings):
        settings = load_settings(preset, size=96, text_guidance=1, image_guidance=1, **settings)
        views = edit_scene(rabbit, "give it a hat", settings, dry_run=True)
        return edit_scene(rabbit, "give it a hat", settings, editor=hatter(views.cameras, views.before))

    return run


def hat_iou(splats):
    drawn, true = shows_hat(render(splats, unseen(192)).over(0.5)), hat_mask(unseen(192))
    return float((drawn & true).sum() / (drawn | true).sum())


@pytest.fixture(scope="module")
def hatted(with_hat):
    return with_hat("default")


def test_a_hat_that_the_views_agree_on_is_grown(hatted, with_hat):
    print(f"hat IoU {hat_iou(hatted.splats):.3f}")
    assert hat_iou(hatted.splats) >= 0.7
    assert hat_iou(with_hat("default", shape={"margin": 0}, **QUICK).splats) < 0.6


@pytest.mark.hub
@pytest.mark.slow
def test_the_paper_preset_grows_the_hat_too(with_hat):
    iou = hat_iou(with_hat("paper", fit={"steps": 100}, rounds={"fit_steps": 20, "steps": 4}).splats)
    print(f"hat IoU {iou:.3f}")
    assert iou >= 0.7


def test_strength_goes_smoothly_from_the_original_to_the_full_edit(rabbit, hatted):
    assert same_bits(hatted.blend.at(0), rabbit) and same_bits(hatted.blend.at(1), hatted.splats)
    pictures = torch.stack(
        [
            render(hatted.blend.at(share), unseen()).over(0.5)
            for share in (0, 1e-4, *[step / 10 for step in range(1, 11)])
        ]
    )
    change = (pictures - pictures[0]).abs().flatten(1).mean(1)
    assert change[1] < 0.05 * change[-1] and (change.diff() > 0).all()
    assert change.diff().max() < 0.3 * change[-1]
