"""A whole edit on a pretend GPU, which catches tensors left on the wrong device where there is no real one."""

import copy
from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from gs_syncnoise import ScoreSettings, TrainSettings, edit_scene, load_settings, sample_scene, score_edit, train_scene
from gs_syncnoise.raster.cpu import CpuFootprints
from gs_syncnoise.support.errors import RunError
from tests import captures
from tests.editors import hatter
from tests.scenes import orbit, tinted, true_rows

GPU = torch.device("cuda", 0)


def on_gpu(value):
    return getattr(value, "pretend_gpu", False)


def marked(tensor, gpu=True):
    tensor.pretend_gpu = gpu
    return tensor


class PretendGpu(TorchFunctionMode):
    """Computes on the CPU, tracks which tensors would lie on a GPU, and raises where CUDA would."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        gpu = any(map(on_gpu, tensors))
        if function == torch.Tensor.device.__get__ and gpu:
            return GPU
        if name in ("to", "cpu"):
            places = [item for item in (*args[1:], kwargs.get("device")) if isinstance(item, str | torch.device)]
            gpu = name == "to" and (str(places[0]) != "cpu" if places else on_gpu(tensors[-1]))
            others = [item for item in args[1:] if not isinstance(item, str | torch.device)]
            return marked(
                function(args[0], *others, **{key: kwargs[key] for key in kwargs.keys() - {"device"}})[...], gpu
            )
        if kwargs.get("device") is not None:
            gpu, kwargs["device"] = str(kwargs["device"]) != "cpu", "cpu"
        elif name in ("numpy", "__array__") and gpu:
            raise TypeError("a GPU tensor cannot become a NumPy array")
        elif gpu and name != "_fused_adam_":
            indexing = name in ("__getitem__", "__setitem__", "index_put") and on_gpu(args[0])
            checked = [leaf for leaf in tensors if leaf.is_floating_point() or not indexing]
            if any(leaf.dim() and not on_gpu(leaf) for leaf in checked):
                raise RuntimeError(f"{name} was given tensors on two devices")
        result = function(*args, **kwargs)
        return self.tagged(result, gpu)

    @staticmethod
    def tagged(result, gpu):
        for leaf in result if isinstance(result, tuple | list) else [result]:
            if gpu and torch.is_tensor(leaf):
                marked(leaf)
        return result


class PretendFootprints(CpuFootprints):
    def __init__(self, splats, camera):
        assert all(map(on_gpu, splats.tensors().values()))
        with torch._C.DisableTorchFunction():
            super().__init__(splats, camera)
        marked(self.rows), marked(self.depths)

    def _sheen(self, splats):
        assert on_gpu(splats.sh_rest)
        with torch._C.DisableTorchFunction():
            return marked(super()._sheen(splats))

    def blend(self, values):
        assert on_gpu(values) and values.dtype == torch.float32
        with torch._C.DisableTorchFunction():
            return marked(super().blend(values))

    def lift(self, image):
        assert on_gpu(image) and image.dtype == torch.float32
        with torch._C.DisableTorchFunction():
            return marked(super().lift(image))


@pytest.fixture(autouse=True)
def pretend_renderer(monkeypatch):
    monkeypatch.setattr("gs_syncnoise.raster.cuda.CudaFootprints", PretendFootprints)
    monkeypatch.setattr(torch.cuda, "max_memory_reserved", lambda device: 1)
    monkeypatch.setattr("gs_syncnoise.raster.gsplat_build.require_gsplat", lambda: None)
    monkeypatch.setattr("gs_syncnoise.models.graphs._REPEATS", 0)


def test_the_pretence_notices_a_mix_of_devices():
    with PretendGpu(), pytest.raises(RuntimeError, match="two devices"):
        torch.ones(2, device=GPU).exp() + torch.ones(2)


@pytest.mark.parametrize(("mode", "builds"), [("splats", True), ("warp", True), ("splats", False)])
def test_the_pocket_editor_in_half_precision_whether_or_not_gsplat_builds(rabbit, pocket, mode, builds, monkeypatch):
    def fail():
        raise RunError("gsplat found no CUDA compiler.")

    if not builds:
        monkeypatch.setattr("gs_syncnoise.raster.gsplat_build.require_gsplat", fail)
        monkeypatch.delattr("gs_syncnoise.raster.cuda.CudaFootprints")

    class Clip:
        def __init__(self, *_):
            self.direction = lambda before, after, *_: (after - before).mean((1, 2, 3))

    monkeypatch.setattr("gs_syncnoise.pipeline.edit.load_clip", Clip)
    editor = replace(
        pocket, **{name: copy.deepcopy(getattr(pocket, name)).half() for name in ("unet", "vae", "text_encoder")}
    )
    for network in (editor.unet, editor.vae, editor.text_encoder):
        for tensor in (*network.parameters(), *network.buffers()):
            marked(tensor)
    editor.device = GPU
    steps = {
        "together": {"steps": 1, "leads": 2},
        "anchors": {"count": 2, "steps": 1, "mode": mode},
        "rounds": {"steps": 1, "fit_steps": 2},
    }
    settings = load_settings(size=32, strength=0.9, soft_mask=True, **steps)
    with PretendGpu():
        selection = 0.9 * true_rows(rabbit) if mode == "splats" else None
        result = edit_scene(
            rabbit, "make it red", settings, cameras=orbit(3, 32, degrees=30), editor=editor, selection=selection
        )
    assert result.facts["device"] == "cuda:0" and not on_gpu(result.splats.means) and not on_gpu(result.after)
    assert result.splats.drawable().all() and (result.after - result.before).abs().mean() > 0.01
    assert any("drawn on the CPU" in note for note in result.facts["notes"]) != builds


def test_growing_and_splitting():
    coarse, cameras = sample_scene(0.12), orbit(10, 96)
    steps = {"together": {"steps": 1}, "anchors": {"mode": "off"}, "rounds": {"count": 0}}
    settings = load_settings(size=96, text_guidance=1, image_guidance=1, **steps)
    views = edit_scene(coarse, "a hat", settings, cameras=cameras, dry_run=True)
    editor = hatter(views.cameras, views.before)
    change, embed, editor.device = editor.change, editor.embed, GPU
    editor.change, editor.embed = lambda pictures: change(pictures.cpu()).to(GPU), lambda text: embed(text).to(GPU)
    with PretendGpu():
        result = edit_scene(coarse, "a hat", settings, cameras=cameras, editor=editor)
    grown = int((result.blend.start.opacities == 0).sum())
    assert grown > 0 and len(result.splats) > len(coarse) + grown


def test_training(rabbit, tmp_path, monkeypatch):
    monkeypatch.setattr("gs_syncnoise.pipeline.train.choose_device", lambda _: GPU)
    captures.write_nerfstudio(tmp_path, rabbit, captures.shoot(4, (40, 30)))
    with PretendGpu():
        trained = train_scene(tmp_path, TrainSettings(steps=30, max_splats=500, lpips=False))
    assert not on_gpu(trained.splats.means) and trained.facts["device"] == "cuda:0" and len(trained.splats) > 300


def test_scoring(rabbit, monkeypatch):
    monkeypatch.setattr("gs_syncnoise.pipeline.score.choose_device", lambda _: GPU)
    settings = ScoreSettings(size=48, views=4, between=True, clip_model="off", iqa_model="off")
    edited, views = tinted(rabbit, (1, 0.5, 0.5)), orbit(3, 48, degrees=30)
    with PretendGpu():
        scores = score_edit(rabbit, edited, settings, cameras=views, selection=true_rows(rabbit).float())
    assert not on_gpu(scores.after) and scores.values["change_outside"] > 1 and scores.values["disagreement"] > 0
