"""The presets, and the effect of each stage and switch, with the pocket editor."""

import functools
import json

import pytest
import torch

from gs_syncnoise import edit_scene, load_settings, sample_scene
from gs_syncnoise.metrics.consistency import disagreement
from gs_syncnoise.metrics.detail import luminance_ssim, pattern_strength
from gs_syncnoise.models.clip import Clip
from gs_syncnoise.raster.render import render
from gs_syncnoise.support.pictures import blur
from tests.scenes import Move, orbit, red_share, room, room_views, same_bits, surfaces_of

CAMERAS = orbit(8, 128, degrees=160, distance=2.0, height=1.6)
UNSEEN = orbit(4, 128, degrees=140, distance=2.1, height=1.4, start=0.15)
SMALL = {
    "default": {
        "together": {"steps": 6},
        "anchors": {"count": 3, "steps": 10},
        "rounds": {"steps": 10, "fit_steps": 0},
    },
    "preview": {"together": {"steps": 6}},
    "paper": {
        "together": {"steps": 5},
        "anchors": {"group": 4, "steps": 5},
        "fit": {"steps": 0, "lpips_weight": 0},
        "rounds": {"count": 0, "steps": 3, "fit_steps": 8},
    },
}


@pytest.fixture(scope="module")
def edit(rabbit, pocket):
    """A small run of a preset. Keywords override single settings, as in anchors__mode="off"."""

    @functools.cache
    def run(preset="default", prompt="give it tiger stripes", **overrides):
        values = json.loads(json.dumps(SMALL[preset])) | {"size": 128}
        for name, value in overrides.items():
            table, _, key = name.rpartition("__")
            (values.setdefault(table, {}) if table else values)[key] = value
        return edit_scene(rabbit, prompt, load_settings(preset, **values), cameras=CAMERAS, editor=pocket)

    return run


@pytest.fixture(scope="module")
def measure(rabbit):
    class Measure:
        @staticmethod
        def pattern(result):
            return pattern_strength(render(result.splats, UNSEEN).over(0), render(rabbit, UNSEEN).over(0))[0]

        @staticmethod
        def disagreement(result):
            return disagreement(result.edited, surfaces_of(rabbit, result.cameras))

        @staticmethod
        def misfit(result):
            return float(((result.after - result.edited).abs() * (render(rabbit, result.cameras).alpha > 0.99)).mean())

    return Measure


def test_the_same_seed_gives_the_same_bits_and_another_seed_does_not(edit):
    first = edit(rounds__fit_steps=30)
    assert same_bits(first.splats, edit(rounds__fit_steps=30, seed=0).splats)
    assert (first.after - edit(seed=1).after).abs().mean() > 0.02


def test_the_default_keeps_far_more_pattern_than_views_edited_apart(edit, measure):
    apart = edit(align__noise="off", align__features="off", anchors__mode="off", rounds__count=0, fit__favour_clear=0)
    assert measure.pattern(edit()) > 1.3 * measure.pattern(apart)
    assert not any("new shape" in note for run in (apart, edit()) for note in run.facts["notes"])


def test_anchors_add_pattern(edit, measure):
    assert measure.pattern(edit()) > 1.05 * measure.pattern(edit(anchors__mode="off"))
    assert len(set(edit().facts["anchors"])) == 3


def test_a_round_brings_the_views_together(edit, measure):
    assert measure.disagreement(edit()) < 0.6 * measure.disagreement(edit(rounds__count=0))


def test_descent_fits_the_views_closer(edit, measure):
    assert measure.misfit(edit(rounds__fit_steps=30)) < measure.misfit(edit())


def test_coarse_splats_are_split_to_hold_a_finer_pattern(pocket):
    coarse = sample_scene(0.09)
    whole, split = (
        edit_scene(
            coarse,
            "give it tiger stripes",
            load_settings(size=128, fit={"split": share}, **SMALL["default"]),
            cameras=CAMERAS,
            editor=pocket,
        )
        for share in (0, 1)
    )
    assert len(whole.splats) == len(coarse) < len(split.splats) <= 2 * len(coarse)
    assert pattern_strength(split.after, split.before)[0] > 1.02 * pattern_strength(whole.after, whole.before)[0]


def test_anchors_alone_make_a_whole_edit(edit, measure):
    alone = edit(together__enabled=False)
    assert alone.facts["unet_forwards"] == edit().facts["unet_forwards"] - 3 * 8 * 6
    assert measure.pattern(alone) > 0.7 * measure.pattern(edit())


@pytest.mark.parametrize(
    "switch",
    [
        {"anchors__condition": "current"},
        {"anchors__hold_until": 1000},
        {"anchors__start": 500},
        {"rounds__condition": "current"},
        {"rounds__align_features": False},
        {"together__leads": 2},
        {"fit__favour_clear": 0},
        {"soft_mask": True},
    ],
    ids=str,
)
def test_each_switch_changes_the_result(edit, switch):
    assert (edit(**switch).after - edit().after).abs().max() > 0.02


@pytest.mark.parametrize("prompt", ["paint it a bright color", "paint it in camouflage"])
def test_the_full_run_looks_like_its_preview(edit, prompt):
    def what_the_seed_decides(preset, **views):
        first, second = (render(edit(preset, prompt, seed=seed, **views).splats, UNSEEN).over(0) for seed in (0, 1))
        return blur(first - second, 3).flatten()

    # Unrelated edits would score about 0.
    likeness = torch.cosine_similarity(
        what_the_seed_decides("default", together__leads=3), what_the_seed_decides("preview", views=3), 0
    )
    print(f"likeness {likeness:.2f}")
    assert likeness > 0.3


def test_a_preview_is_exactly_the_start_of_the_full_run(edit):
    preview, full = edit("preview", views=3), edit(together__leads=3, anchors__mode="off", rounds__count=0)
    torch.testing.assert_close(preview.edited, full.edited[:3], atol=1e-3, rtol=0)
    default, quick = load_settings(), load_settings("preview")
    assert quick.views == default.together.leads and quick.together == default.together


def test_an_edited_scene_can_be_edited_again_without_decay(rabbit, pocket):
    scene, close, settings = (
        rabbit,
        UNSEEN.resized(384),
        load_settings(size=128, **SMALL["default"] | {"rounds": {"fit_steps": 20}}),
    )
    for _ in range(3):
        scene = edit_scene(scene, "make it black and white", settings, cameras=CAMERAS, editor=pocket).splats
    after = render(scene, close).over(0)
    assert luminance_ssim(after, render(rabbit, close).over(0)) > 0.95 and len(scene) < 1.05 * len(rabbit)
    assert (after.amax(1) - after.amin(1) <= 16 / 255).float().mean() > 0.99


def test_a_tilted_room_with_floaters_turns_red_from_inside(pocket):
    move, settings = Move(4), load_settings(size=128, views=8, **SMALL["default"])
    result = edit_scene(move.splats(room()), "make it red", settings, editor=pocket)
    assert red_share(result.splats, move.cameras(room_views())) >= 0.97


@pytest.mark.hub
class TestPaper:
    @pytest.fixture(autouse=True)
    def load_clip_once(self, monkeypatch, once=functools.cache(Clip)):  # noqa: B008
        monkeypatch.setattr("gs_syncnoise.pipeline.edit.load_clip", once)

    def test_pasting_anchors_helps_with_and_without_aligned_noise(self, edit, measure):
        noise_only = edit("paper", anchors__mode="off")
        assert measure.disagreement(edit("paper")) < 0.9 * measure.disagreement(noise_only)
        apart = {"align__noise": "off", "align__features": "off"}
        pixels_only = edit("paper", **apart)
        assert measure.disagreement(pixels_only) < 0.9 * measure.disagreement(
            edit("paper", anchors__mode="off", **apart)
        )

    def test_refinement_changes_the_neighbours_and_not_the_anchors(self, edit):
        refined, pasted = edit("paper"), edit("paper", anchors__start=0)
        changed = (refined.edited - pasted.edited).abs().amax((1, 2, 3)) > 0.01
        assert len(refined.facts["anchors"]) == 2 and not changed[refined.facts["anchors"]].any() and changed.sum() >= 2

    def test_the_first_anchor_is_the_best_by_clip_direction(self, edit):
        import gs_syncnoise.pipeline.edit

        captions = {"source_caption": "a rabbit", "target_caption": "a tiger"}
        views, clip = edit(anchors__mode="off", rounds__count=0), gs_syncnoise.pipeline.edit.load_clip
        scores = clip(views.settings.anchors.clip_model, torch.device("cpu"), "").direction(
            views.before, views.edited, *captions.values()
        )
        assert edit(**captions).facts["anchors"][0] == scores.argmax()

    def test_every_stage_with_real_clip_and_lpips(self, edit, measure, rabbit):
        with_l1, with_lpips = edit("paper", fit__steps=16), edit("paper", fit__steps=16, fit__lpips_weight=0.1)
        whole = edit("paper", fit__steps=16, fit__lpips_weight=0.1, rounds__count=3)
        assert not torch.equal(with_l1.splats.means, rabbit.means) and not torch.equal(
            with_l1.splats.opacities, rabbit.opacities
        )
        assert (with_lpips.after - with_l1.after).abs().max() > 0.02
        assert whole.facts["unet_forwards"] == with_lpips.facts["unet_forwards"] + 3 * 8 * 3 * 2
        assert measure.pattern(whole) > 0.02


@pytest.mark.gpu
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_whole_edit_on_the_gpu(rabbit, preset):
    result = edit_scene(rabbit, "make it red", load_settings(preset, model="pocket"), device="cuda")
    assert result.facts["device"].startswith("cuda") and result.splats.device.type == "cpu"
    assert red_share(result.splats, UNSEEN) > 0.97
