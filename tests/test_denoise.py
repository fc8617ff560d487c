"""Our denoising loop against diffusers' own, and what each kind of alignment does."""

import copy
from dataclasses import replace

import pytest
import torch
from diffusers import DDIMScheduler, StableDiffusionInstructPix2PixPipeline, UNet2DConditionModel

from gs_syncnoise import InputError, load_editor
from gs_syncnoise.diffusion.alignment import Alignment
from gs_syncnoise.diffusion.denoise import Denoiser, Hold
from gs_syncnoise.diffusion.masks import soft_mask
from gs_syncnoise.diffusion.settings import AlignSettings
from gs_syncnoise.metrics.consistency import disagreement
from gs_syncnoise.models.phrases import POCKET
from gs_syncnoise.models.unet import Taps, staged_forward
from gs_syncnoise.support.seeds import Seeds
from tests.scenes import orbit, surfaces_of

PROMPT = "paint it in camouflage"


def stock_pipeline(folder):
    return StableDiffusionInstructPix2PixPipeline.from_pretrained(folder, dtype=torch.float32, safety_checker=None)


@pytest.fixture(scope="module")
def noise_model(tmp_path_factory):
    """A small random model that predicts noise, with InstructPix2Pix's arrangement of blocks."""
    pipeline, folder = stock_pipeline(POCKET), tmp_path_factory.mktemp("noise-model")
    torch.manual_seed(0)
    sizes = {"in_channels": 32, "out_channels": 16, "cross_attention_dim": 64, "sample_size": 16}
    pipeline.unet = UNet2DConditionModel(block_out_channels=(32, 32, 64, 64), **sizes)
    pipeline.scheduler.register_to_config(prediction_type="epsilon")
    pipeline.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("kind", "text", "image"), [("velocity", 7.5, 1.5), ("noise", 7.5, 1.5), ("noise", 3.0, 1.0)])
def test_without_synchronisation_the_latents_are_those_of_diffusers(kind, text, image, noise_model, arc):
    folder = POCKET if kind == "velocity" else noise_model
    pictures = arc[0].over(0.5)[:2, :, :104]  # 13 rows of latents do not halve evenly.
    editor, pipeline = load_editor(str(folder), "cpu"), stock_pipeline(folder)
    pipeline.scheduler = DDIMScheduler.from_config(
        pipeline.scheduler.config, timestep_spacing="trailing", clip_sample=False
    )
    condition = editor.encode(pictures)
    noise = Seeds("0").normal_like(condition)
    guidance = {"guidance_scale": text, "image_guidance_scale": image}
    expected = pipeline([PROMPT] * 2, pictures, 5, latents=noise.contiguous(), output_type="latent", **guidance).images

    denoiser = Denoiser(editor, PROMPT, text, image)
    ours = denoiser.denoise(condition, noise, denoiser.timesteps(5)) * editor.latent_scale
    assert (ours - expected).norm() < 1e-4 * expected.norm()
    assert denoiser.forwards == 2 * 5 * (2 if image == 1 else 3)


def test_layers_5_and_8_are_the_last_attentions_of_the_middle_blocks(pocket):
    unet, inputs, text = copy.deepcopy(pocket.unet), torch.randn(5, 32, 16, 16), torch.randn(5, 16, 64)
    ours = staged_forward(unet, inputs, 500, text, Taps(lambda maps: maps.roll(1, 0), outputs=(5, 8)), batch=2)
    for block in unet.up_blocks[1:3]:
        block.attentions[2].register_forward_hook(lambda _, __, output: (output[0].roll(1, 0),))
    torch.testing.assert_close(ours, unet(inputs, 500, text).sample, atol=1e-4, rtol=1e-4)


def test_a_layer_that_the_model_lacks_is_refused(pocket):
    with pytest.raises(InputError, match="layers 0 to 11"):
        staged_forward(pocket.unet, torch.randn(1, 32, 8, 8), 1, torch.randn(1, 16, 64), Taps(outputs=(12,)), 1)


@pytest.fixture(scope="module")
def edit_with(pocket, arc):
    frames, surfaces = arc
    condition, results = pocket.encode(frames.over(0.5)), {}

    def edit(**settings):
        key = AlignSettings(**settings)
        if key not in results:
            denoiser, alignment = Denoiser(pocket, PROMPT, 7.5, 1.5), Alignment(surfaces.matches, key)
            noise = alignment.noise(Seeds("0").normal_like(condition), Seeds("1"))
            results[key] = pocket.decode(
                denoiser.denoise(condition, noise, denoiser.timesteps(10), alignment=alignment)
            )
        return disagreement(results[key], surfaces)

    return edit


def test_noise_and_features_each_bring_the_views_closer(edit_with):
    apart, both = edit_with(noise="off", features="off"), edit_with()
    assert both < edit_with(features="off") < apart
    assert both < edit_with(noise="off") < apart
    assert both < 0.65 * apart


@pytest.mark.parametrize(
    "ablation",
    [
        {"features": "latents"},
        {"features": "skip"},
        {"layers": (11,)},
        {"layers": (2, 5)},
        {"noise": "printed"},
        {"noise": "unit"},
    ],
)
def test_each_ablation_aligns_in_its_own_way(edit_with, ablation):
    score = edit_with(**ablation)
    assert score < edit_with(noise="off", features="off")
    assert abs(score - edit_with()) > 0.05 and abs(score - edit_with(features="off")) > 0.05


@pytest.fixture(scope="module")
def aligned_noise(rabbit):
    """Many draws of the noise for a near and a far view, in which many cells of the near one share a far one."""
    near, far = orbit(1, 128, distance=1.5, height=1.2), orbit(1, 128, distance=3.0, height=1.8)
    both = replace(near[[0, 0]], world_to_camera=torch.cat([near.world_to_camera, far.world_to_camera]))
    surfaces = surfaces_of(rabbit, both)

    def draw(kind):
        alignment = Alignment(surfaces.matches, AlignSettings(noise=kind))
        noise = alignment.noise(Seeds("0").normal(2, 4000, 16, 16), Seeds("1")).flatten(2)
        return noise[0].T @ noise[0] / 4000, noise[0].T @ noise[1] / 4000

    return draw


def test_aligned_noise_is_white_within_a_view_and_shared_between_views(aligned_noise):
    within, between = aligned_noise("white")
    assert (within - torch.eye(256)).abs().max() < 0.1
    assert (between.amax(1) > 0.3).float().mean() > 0.2


def test_the_plain_sum_is_not_white_and_as_printed_it_shrinks(aligned_noise):
    within = aligned_noise("unit")[0]
    assert (within.diagonal() - 1).abs().max() < 0.1 and within.fill_diagonal_(0).max() > 0.3
    assert aligned_noise("printed")[0].diagonal().min() < 0.6


def test_the_soft_mask_is_one_inside_and_falls_from_a_half_to_zero_outside():
    foreground = torch.zeros(1, 1, 21, 21)
    foreground[..., 9:12, 9:12] = 1
    mask = soft_mask(foreground)[0, 0]
    assert mask[9:12, 9:12].eq(1).all() and mask[0, 0] == 0
    assert 0.4 < mask[10, 12] <= 0.5 and (mask[10, 12:].diff() < 0).all()


def test_the_mask_scales_the_text_term_alone(pocket, arc):
    condition = pocket.encode(arc[0].over(0.5)[:1])
    noise, mask = Seeds("0").normal_like(condition), torch.ones(1, 1, 16, 16)
    mask[..., :8] = 0.2

    def one_step(guidance, mask=1.0):
        return Denoiser(pocket, PROMPT, guidance, 1.5).denoise(condition, noise, [999], text_mask=mask)

    expected = torch.cat([one_step(1.5)[..., :8], one_step(7.5)[..., 8:]], -1)
    torch.testing.assert_close(one_step(7.5, mask), expected, atol=2e-3, rtol=1e-3)


def test_a_hold_keeps_the_start_where_it_is_held(pocket, arc):
    start = pocket.encode(arc[0].over(0.5)[:1])
    mask = (torch.arange(16) < 8).float().expand(1, 1, 16, 16)
    denoiser = Denoiser(pocket, PROMPT, 7.5, 1.5)
    result = denoiser.denoise(
        start, Seeds("0").normal_like(start), denoiser.timesteps(5, 800), start=start, hold=Hold(mask, 0)
    )
    torch.testing.assert_close(result[..., :8], start[..., :8])
    assert (result - start)[..., 8:].abs().mean() > 0.1
