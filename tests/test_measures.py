"""Each measure against a computation that shares no code with it."""

import sys
from dataclasses import replace
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from scipy import ndimage
from scipy.spatial.distance import cosine

from gs_syncnoise import ScoreSettings, keep_models, score_edit
from gs_syncnoise.metrics import semantics
from gs_syncnoise.metrics.detail import detail_kept
from gs_syncnoise.models.clip import load_clip
from gs_syncnoise.raster.render import render
from gs_syncnoise.scene.sample import true_depth
from gs_syncnoise.support.pictures import blur, to_image
from tests.scenes import orbit, tinted, true_mask, true_rows

SIGLIP = "timm/ViT-B-16-SigLIP"
PLAIN = ScoreSettings(size=96, clip_model="off", iqa_model="off")
VIEWS = orbit(4, 96, degrees=50)


def as_arrays(pictures):
    return pictures.permute(0, 2, 3, 1).double().numpy()


@pytest.mark.hub
def test_the_clip_measures_follow_their_definitions_and_prefer_the_red_edit(rabbit):
    keep_models()
    captions = {"source_caption": "a photo of a toy rabbit", "target_caption": "a photo of a red toy rabbit"}
    settings, views = replace(PLAIN, clip_model=SIGLIP, size=160, **captions), VIEWS[:3]
    red, blue = (
        score_edit(rabbit, tinted(rabbit, colour, true_rows(rabbit)), settings, cameras=views)
        for colour in ((1.5, 0.15, 0.15), (0.15, 0.3, 1.6))
    )
    assert red.values["clip_direction"] > blue.values["clip_direction"] + 0.05
    assert red.values["clip_score"] > blue.values["clip_score"] and red.facts["models"] == {"clip": SIGLIP}

    clip = load_clip(SIGLIP, torch.device("cpu"), "")

    def unit(features):
        return features[0].numpy() / np.linalg.norm(features[0].numpy())

    old, new = (
        [unit(clip.model.encode_image(clip.prepare(to_image(picture))[None])) for picture in pictures]
        for pictures in (red.before, red.after)
    )
    source, target = (unit(clip.model.encode_text(clip.tokenize([text]))) for text in captions.values())
    distances = {
        "clip_score": [cosine(new[i], target) for i in range(3)],
        "clip_direction": [cosine(new[i] - old[i], target - source) for i in range(3)],
        "clip_temporal_edit": [cosine(new[i] - old[i], new[i + 1] - old[i + 1]) for i in range(2)],
        "clip_temporal_motion": [cosine(old[i + 1] - old[i], new[i + 1] - new[i]) for i in range(2)],
    }
    for name, values in distances.items():
        assert red.values[name] == pytest.approx(1 - np.mean(values), abs=1e-4)


def test_a_view_that_did_not_change_has_no_direction():
    old = torch.eye(4)[:3]
    new, (source, target) = torch.stack([old[0], torch.eye(4)[3], old[2]]), torch.eye(4)[[1, 3]]
    assert semantics.text_direction(old, new, source, target) == pytest.approx(1)
    assert semantics.temporal_edit(old, new) is None and semantics.text_direction(old, old, source, target) is None


@pytest.mark.hub
def test_clip_iqa_is_that_of_piq(rabbit):
    from open_clip import OPENAI_DATASET_MEAN, OPENAI_DATASET_STD, tokenize
    from piq.feature_extractors.clip import build_model

    name = ScoreSettings().iqa_model
    scores = score_edit(rabbit, rabbit, replace(PLAIN, iqa_model=name, size=150), cameras=VIEWS[:2])
    model = build_model(load_file(hf_hub_download(name, "open_clip_model.safetensors"))).float()
    mean, spread = (torch.tensor(values).view(3, 1, 1) for values in (OPENAI_DATASET_MEAN, OPENAI_DATASET_STD))
    with torch.no_grad():
        pictures = model.encode_image((scores.after - mean) / spread, pos_embedding=False)
        texts = model.encode_text(tokenize(["Good photo.", "Bad photo."]))
        logits = model.logit_scale.exp() * torch.cosine_similarity(pictures[:, None], texts, dim=2)
    assert scores.values["clip_iqa"] == pytest.approx(float(logits.softmax(1)[:, 0].mean()), abs=1e-3)
    assert 0.02 < scores.values["clip_iqa"] < 0.98


def test_musiq_is_pyiqas_mean_over_the_edited_views(rabbit, monkeypatch):
    """pyiqa cannot be a dependency, so this checks only what it is asked and what becomes of its answers."""

    def create_metric(name, device):
        assert (name, device) == ("musiq", torch.device("cpu"))
        return lambda pictures: 100 * pictures[:, :1].mean((2, 3))

    pyiqa = SimpleNamespace(create_metric=create_metric, __spec__=ModuleSpec("pyiqa", None))
    monkeypatch.setitem(sys.modules, "pyiqa", pyiqa)
    edited = tinted(rabbit, (1.5, 0.2, 0.2))
    scores = score_edit(rabbit, edited, PLAIN, cameras=VIEWS, device="cpu")
    assert scores.values["musiq"] == pytest.approx(100 * float(render(edited, VIEWS).over(0)[:, 0].mean()), abs=0.02)


def test_disagreement_is_the_difference_at_the_same_true_points(rabbit, tmp_path):
    """Each picture is a smooth function of the point seen, plus a brightness of its own."""
    views, offsets = VIEWS[:3], (0, 12, 36)
    points = views.unproject(true_depth(views).nan_to_num(posinf=0))
    for name, offset, seen in zip(views.names, offsets, points, strict=True):
        Image.fromarray((100 + 8 * seen + offset).round().byte().numpy()).save(tmp_path / f"{name}.png")
    scores = score_edit(rabbit, tmp_path, PLAIN, cameras=views)
    assert scores.values["disagreement"] == pytest.approx(np.mean([12, 24, 36]), abs=1)
    assert 0 < scores.values["disagreement_before"] < 6


def test_change_outside_counts_only_what_is_clear_of_the_selection(rabbit):
    rows = true_rows(rabbit)

    def change(edited):
        return score_edit(rabbit, edited, PLAIN, cameras=VIEWS, selection=rows.float())

    assert change(tinted(rabbit, (1.5, 0.2, 0.2), rows)).values["change_outside"] < 0.05
    leaky = change(tinted(rabbit, (1.5, 0.2, 0.2)))
    outside = ~ndimage.binary_dilation(true_mask(VIEWS)[:, 0].numpy(), np.ones((1, 5, 5)))
    expected = 255 * np.abs(as_arrays(leaky.after) - as_arrays(leaky.before))[outside].mean()
    assert leaky.values["change_outside"] == pytest.approx(expected, rel=0.02) and expected > 10


def test_detail_kept_is_the_slope_of_contrast_and_falls_only_with_blur():
    generator = torch.Generator().manual_seed(0)
    original = 0.5 + 0.05 * torch.randn(2, 1, 80, 64, generator=generator).expand(-1, 3, -1, -1)
    stripes = 0.04 * torch.arange(64).mul(0.9).sin()

    def contrast(pictures):
        grey = as_arrays(pictures) @ [0.299, 0.587, 0.114]
        smooth, weight = (ndimage.gaussian_filter(x, (0, 1.5, 1.5), mode="constant") for x in (grey, grey * 0 + 1))
        return np.clip((grey - smooth / weight) / (smooth / weight + 0.02), -0.2, 0.2).reshape(-1, 1)

    for edited, low, high in [
        (original, 0.999, 1.001),
        (original * torch.tensor([1, 0.4, 0.3]).view(3, 1, 1), 0.95, 1),
        (original + stripes, 0.9, 1.05),
        (blur(original, 1), 0.02, 0.15),
    ]:
        slope = np.linalg.lstsq(contrast(original), contrast(edited))[0].item()
        assert detail_kept(original, edited, None) == pytest.approx(slope, abs=1e-3) and low < slope < high
    left = (torch.arange(64) < 32).expand(2, 1, 80, 64)
    assert detail_kept(original, original.where(left, 0.5), left) > 0.97
    assert detail_kept(original * 0 + 0.3, original, None) is None
