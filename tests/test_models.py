import copy
import json
import shutil
from dataclasses import replace

import huggingface_hub
import pytest
import torch
from huggingface_hub.utils import filter_repo_objects
from safetensors.torch import load_file, save_file

from gs_syncnoise import InputError, edit_scene, load_editor, load_settings
from gs_syncnoise.models.clip import Clip
from gs_syncnoise.models.fusing import fuse
from gs_syncnoise.models.lpips import load_lpips
from gs_syncnoise.models.phrases import POCKET, understood
from gs_syncnoise.models.unet import Taps
from gs_syncnoise.pipeline.settings import AnchorSettings
from gs_syncnoise.support.errors import RunError
from gs_syncnoise.support.pictures import blur
from tests.scenes import orbit
from tools import full_size

CPU = torch.device("cpu")


@pytest.mark.slow
def test_a_full_size_checkpoint_laid_out_like_the_real_one_loads_from_the_hub_and_edits(rabbit, tmp_path, monkeypatch):
    published, cache, asked = tmp_path / "published", tmp_path / "cache", set()
    full_size.save(published)
    for decoy in (
        "instruct-pix2pix-00-22000.ckpt",
        "unet/diffusion_pytorch_model.safetensors",
        "vae/diffusion_pytorch_model.fp16.bin",
    ):
        (published / decoy).write_text("must not be read")

    def snapshot_download(name, allow_patterns):
        asked.add(name)
        files = [path.relative_to(published).as_posix() for path in published.rglob("*") if path.is_file()]
        for file in filter_repo_objects(files, allow_patterns=allow_patterns):
            (cache / file).parent.mkdir(parents=True, exist_ok=True)
            (cache / file).hardlink_to(published / file)
        return str(cache)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    editor = load_editor()
    assert asked == {"timbrooks/instruct-pix2pix"}
    assert {path.name for path in cache.iterdir()} == {"scheduler", "tokenizer", "text_encoder", "unet", "vae"}
    assert all(path.stat().st_size > 10**8 for path in cache.rglob("*") if path.suffix not in ("", ".json", ".txt"))
    assert (editor.size, editor.stride, editor.latent_scale, editor.predicts_velocity) == (512, 8, 0.18215, False)
    assert round(sum(weight.numel() for weight in editor.unet.parameters()) / 1e5) == 8595
    assert editor.embed("make it look like autumn, " * 30).shape == (1, 77, 768)

    steps = {"together": {"steps": 2}, "anchors": {"count": 1, "steps": 2}, "rounds": {"steps": 1, "fit_steps": 2}}
    edit = edit_scene(
        rabbit, "turn it into a panda", load_settings(views=2, size=64, **steps), cameras=orbit(8, 64), editor=editor
    )
    assert edit.facts["unet_forwards"] == 3 * (2 * 2 + 1 + 2)
    assert edit.splats.drawable().all() and (edit.after - edit.before).abs().mean() > 0.01
    shutil.rmtree(tmp_path)


def drop_a_tensor(folder):
    file = folder / "text_encoder/model.safetensors"
    save_file(dict(list(load_file(file).items())[1:]), file, {"format": "pt"})


def cut_off(folder):
    file = folder / "unet/diffusion_pytorch_model.safetensors"
    file.write_bytes(file.read_bytes()[:5000])


def only_a_pickle(folder):
    file = folder / "vae/diffusion_pytorch_model.safetensors"
    torch.save(load_file(file), file.with_suffix(".bin"))
    file.unlink()


def predict_samples(folder):
    file = folder / "scheduler/scheduler_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"prediction_type": "sample"}))


@pytest.mark.parametrize(
    "damage", [drop_a_tensor, cut_off, only_a_pickle, predict_samples, lambda folder: shutil.rmtree(folder / "unet")]
)
def test_a_damaged_model_is_refused_by_name(tmp_path, damage):
    damage(shutil.copytree(POCKET, tmp_path / "mine"))
    with pytest.raises(InputError, match=r"editor .*mine could not be loaded: .*--model pocket"):
        load_editor(str(tmp_path / "mine"), "cpu")


def test_the_pocket_editor_takes_its_phrases_as_typed_and_lists_them_otherwise():
    assert understood("pocket", "  Make it  RED! ") == "make it red"
    assert understood("someone/else", "Make it a Panda") == "Make it a Panda"
    with pytest.raises(InputError, match=r"(?s)does not know 'make it a panda'.*give it tiger stripes"):
        understood("pocket", "make it a panda")


@pytest.mark.hub
def test_clip_direction_prefers_the_edit_that_the_caption_asks_for(arc):
    before = arc[0].over(0.5)[[0, 0]]
    after = before.mean(1, keepdim=True) * torch.tensor([[1.6, 0.2, 0.2], [0.2, 0.4, 1.8]])[..., None, None]
    red, blue = Clip(AnchorSettings().clip_model, CPU, "").direction(before, after, "a rabbit", "a red rabbit")
    assert red > 0.1 and red > blue + 0.05


@pytest.mark.hub
def test_lpips_has_its_trained_weights(arc):
    picture = arc[0].over(0.5)[:1]
    first, second = load_lpips(CPU, ""), load_lpips(CPU, "")
    assert first(picture, picture) == 0
    assert first(picture, picture * 0.95) < 0.02 < 0.15 < first(picture, blur(picture, 2))
    assert first(picture, blur(picture, 2)) == second(picture, blur(picture, 2)), "some layer was left random"


def test_fused_layers_compute_what_diffusers_do(pocket):
    # With attention in the autoencoder, as InstructPix2Pix has.
    pocket = replace(pocket, vae=type(pocket.vae).from_config(pocket.vae.config, mid_block_add_attention=True))
    fused = replace(pocket, unet=copy.deepcopy(pocket.unet), vae=copy.deepcopy(pocket.vae))
    fuse(fused.unet)
    fuse(fused.vae)
    assert sum(type(layer).__name__ == "_Resnet" for layer in fused.unet.modules()) == 22
    pictures, text = torch.rand(2, 3, 64, 48), pocket.embed("make it red").repeat(2, 1, 1)
    results = [
        (
            latents := editor.encode(pictures),
            editor.decode(latents),
            editor.predict_noise(latents, 500, latents, text, Taps()),
        )
        for editor in (fused, pocket)
    ]
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


def test_batches_back_off_when_memory_runs_out_and_stay_smaller(pocket):
    editor, tried, room = replace(pocket), [], 2

    def guard(_, inputs):
        tried.append(len(inputs[0]))
        if len(inputs[0]) > room:
            raise torch.OutOfMemoryError

    latents, text = torch.randn(9, 16, 8, 8), pocket.embed("make it red").repeat(9, 1, 1)
    arguments = (latents, 500, latents, text, Taps(lambda maps: maps.roll(1, 0), outputs=(5,)))
    expected = pocket.predict_noise(*arguments), pocket.decode(latents)
    with pocket.unet.conv_out.register_forward_pre_hook(guard), pocket.vae.decoder.register_forward_pre_hook(guard):
        torch.testing.assert_close(
            (editor.predict_noise(*arguments), editor.decode(latents)), expected, atol=1e-4, rtol=1e-4
        )
        assert tried[0] == 9
        tried.clear()
        editor.predict_noise(*arguments)
        assert tried == [2, 2, 2, 2, 1]
        room = 0
        with pytest.raises(RunError, match="even for one view"):
            editor.decode(latents)


@pytest.mark.gpu
@pytest.mark.filterwarnings("error:Going on without CUDA graphs")
def test_fused_and_replayed_forwards_on_a_gpu_agree_with_the_cpu(pocket):
    editor, text = load_editor("pocket", "cuda"), pocket.embed("make it red").repeat(3, 1, 1)
    for timestep in (900, 700, 500, 300, 100):
        latents = torch.randn(3, 16, 16, 16)
        on_gpu = editor.predict_noise(latents.cuda(), timestep, latents.cuda(), text.cuda(), Taps()).cpu()
        on_cpu = pocket.predict_noise(latents, timestep, latents, text, Taps())
        assert (on_gpu - on_cpu).norm() < 0.02 * on_cpu.norm()
