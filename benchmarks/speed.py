"""Our speed beside stock diffusers, plain gsplat and plain PyTorch, in one run.

    python -m benchmarks.speed --data FOLDER

On a GPU it uses InstructPix2Pix at full size with random weights, at 512 px. On a CPU it uses the pocket editor, at
256 px. docs/speed.md holds the results.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Literal

import torch
import tyro
from diffusers import StableDiffusionInstructPix2PixPipeline
from gs_syncnoise.cuda_ext import twins

from benchmarks.plain_gsplat import draw_plainly, train_plainly
from gs_syncnoise import edit_scene, load, load_cameras, load_editor, load_settings, save
from gs_syncnoise.diffusion.alignment import Alignment
from gs_syncnoise.diffusion.settings import AlignSettings
from gs_syncnoise.fitting.splitting import split
from gs_syncnoise.formats.album import Album
from gs_syncnoise.formats.captures import read_capture
from gs_syncnoise.formats.shots import Points
from gs_syncnoise.models.phrases import POCKET
from gs_syncnoise.models.unet import Taps
from gs_syncnoise.raster.render import render
from gs_syncnoise.support.devices import choose_device
from gs_syncnoise.support.progress import no_tick
from gs_syncnoise.views.matches import _transfers, nearest_views
from tests.scenes import surfaces_of
from tools import full_size

PROMPT = "give it tiger stripes"
Part = Literal["renderer", "networks", "kernels", "edits", "memory"]


def seconds(work, repeats=1):
    """The median, after a run to warm up if there are several."""
    times = []
    for _ in range(repeats + (repeats > 1)):
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return median(times[-repeats:])


def row(work, ours, baseline="", theirs=None):
    def shown(value):
        return f"{1000 * value:.3g} ms" if value < 1 else f"{value:.3g} s"

    compared = f"{baseline} | {shown(theirs)} | {theirs / ours:.1f}x" if theirs else " | | "
    print(f"| {work} | {shown(ours)} | {compared} |", flush=True)


def finer(splats, count):
    """The same scene in about this many splats."""
    while more := min((count - len(splats)) // 2, len(splats)):
        splats = split(splats, splats.scales.amax(1).topk(more).indices)
    return splats


class Bench:
    def __init__(self, data, scratch):
        self.data, self.scratch, self.device = data, scratch, choose_device(None)
        self.gpu = self.device.type == "cuda"
        self.model = str(scratch / "model") if self.gpu else "pocket"
        if self.gpu:
            full_size.save(Path(self.model))
        self.editor, self.splats = load_editor(self.model), load(data / "scenes/bear.ply").to(self.device)
        self.cameras = load_cameras(data / "captures/bear")[:80].uniform(self.editor.size, 8)
        self.stock = (
            full_size.pipeline("cuda")
            if self.gpu
            else StableDiffusionInstructPix2PixPipeline.from_pretrained(POCKET, dtype=torch.float32)
        )
        self.stock.set_progress_bar_config(disable=True)

    def renderer(self):
        free, views = self.splats.map(lambda values: values.clone().requires_grad_()), list(self.cameras[::10])

        def each(draw, gradient):
            with torch.set_grad_enabled(gradient):
                for view in views:
                    picture = draw(free, view)
                    if gradient:
                        torch.autograd.grad(picture.sum(), list(free.tensors().values()))

        for work, gradient in (("Render", False), ("Render with gradient", True)):
            ours = seconds(lambda wanted=gradient: each(lambda *view: render(*view).rgb, wanted), 5) / len(views)
            theirs = self.gpu and seconds(lambda wanted=gradient: each(draw_plainly, wanted), 5) / len(views)
            row(work, ours, "gsplat.rasterization", theirs)

    def networks(self):
        editor, unet, vae, views = self.editor, self.stock.unet, self.stock.vae, self.cameras[:24]
        pictures = render(self.splats, views).over(0)
        latents, text = editor.encode(pictures), editor.embed(PROMPT).repeat(len(views), 1, 1)
        aligned = Alignment(surfaces_of(self.splats, views).matches, AlignSettings()).taps
        inputs, words = torch.cat([latents, latents], 1).to(unet.dtype), text.to(unet.dtype)
        for work, count, taps in (
            ("U-Net forward, 24 views aligned", 24, aligned),
            ("U-Net, an anchor's 3 branches", 3, Taps()),
        ):
            each = count if taps else 1
            ours = seconds(lambda n=count, t=taps: editor.predict_noise(latents[:n], 500, latents[:n], text[:n], t), 7)
            theirs = seconds(lambda n=count: unet(inputs[:n], 500, words[:n]), 7)
            row(work, ours / each, "diffusers, no alignment", theirs / each)
        some, codes = pictures[:4], latents[:4]
        theirs = seconds(lambda: vae.encode(some.to(vae.dtype)), 3)
        row("Encode a view", seconds(lambda: editor.encode(some), 3) / 4, "diffusers", theirs / 4)
        theirs = seconds(lambda: vae.decode(codes.to(vae.dtype)), 3)
        row("Decode a view", seconds(lambda: editor.decode(codes), 3) / 4, "diffusers", theirs / 4)

    def kernels(self):
        surfaces, partners = surfaces_of(self.splats, self.cameras), nearest_views(self.cameras)
        tests = (
            partners.to(self.device),
            _transfers(self.cameras, partners).to(surfaces.depth),
            64,
            64,
            0.03,
            7.7,
            50.0,
        )
        theirs = self.gpu and seconds(lambda: twins.match(surfaces.depth, *tests), 3)
        row("Matches, all pairs of 80 views", seconds(lambda: surfaces.matches((64, 64)), 3), "PyTorch", theirs)

        matches, dtype = surfaces.matches((32, 32)), self.stock.unet.dtype
        cells = torch.randn(80 * 32 * 32, 640, device=self.device, dtype=dtype)
        maps = cells.view(80, 32, 32, -1).permute(0, 3, 1, 2)
        matrix = torch.sparse_csr_tensor(
            matches.starts.int(), matches.sources, matches.weights.to(dtype), (len(cells),) * 2
        )
        theirs = seconds(lambda: matrix @ cells, 5)
        row("Weighted gather, 640 channels", seconds(lambda: matches.gather(maps), 5), "Sparse CSR product", theirs)

    def edits(self):
        def edit(preset):
            return seconds(lambda: edit_scene(self.splats, PROMPT, load_settings(preset), editor=self.editor))

        theirs, baseline = self._stock_edit(), "diffusers, 80 views apart" + ", and 1,000 gsplat steps" * self.gpu
        edit("default" if self.gpu else "preview")  # Warms the caches.
        for preset in ("preview", "default", "paper") if self.gpu else ("preview",):
            row(f"`{preset}`, editor loaded", edit(preset), baseline, preset == "default" and theirs)
        took, peak = self._process(self.data / "scenes/bear.ply")
        row(f"`default`, whole process, in {peak / 1e9:.1f} GB", took, baseline, theirs)

    def memory(self):
        """On a GPU only: two cores would take hours."""
        for count, preset in ((2_000_000, "default"), (2_000_000, "paper"), (6_000_000, "default")) if self.gpu else ():
            save(finer(self.splats, count), self.scratch / "large.ply", overwrite=True)
            took, peak = self._process(self.scratch / "large.ply", "--preset", preset, "--select", "the bear")
            row(f"`{preset}` with `--select` on {count:,} splats, in {peak / 1e9:.1f} GB", took)

    def _stock_edit(self):
        pictures = render(self.splats, self.cameras).over(0)

        def denoise(views, batch, steps):
            for part in views.split(batch):
                self.stock([PROMPT] * len(part), image=part, num_inference_steps=steps, output_type="pt")

        denoise(pictures[:1], 1, 1)
        best = min((2, 4, 8, 16), key=lambda batch: seconds(lambda: denoise(pictures[:16], batch, 3)))
        total = seconds(lambda: denoise(pictures, best, 20))
        if self.gpu:
            album = Album(read_capture(self.data / "captures/bear", 512).shots, 512, self.scratch, self.device, no_tick)
            points = Points(self.splats.means.cpu(), self.splats.colours.cpu())
            total += seconds(lambda: train_plainly(points, album, range(80), 1000, len(points), 3))
        return total

    def _process(self, scene, *flags):
        """Seconds and peak bytes. On a GPU that is the fall in the card's free memory, which counts the context too."""
        out = self.scratch / "out.ply"
        flags = ("--ply", scene, "--prompt", PROMPT, "--model", self.model, "--out", out, "--overwrite", *flags)
        start, free = time.perf_counter(), [torch.cuda.mem_get_info()[0]] if self.gpu else []
        with subprocess.Popen(
            [sys.executable, "-m", "gs_syncnoise.edit", *flags, "--quiet"], stdout=subprocess.PIPE
        ) as run:
            while run.poll() is None:
                free += [torch.cuda.mem_get_info()[0]] if self.gpu else []
                time.sleep(0.02)
        assert run.returncode == 0
        took, record = time.perf_counter() - start, json.loads(out.with_suffix(".json").read_bytes())
        print("Stages:", {stage: round(spent, 1) for stage, spent in record["seconds"].items()}, file=sys.stderr)
        return took, free[0] - min(free) if self.gpu else record["peak_memory_bytes"]["cpu"]


@torch.no_grad()
def main(data: Path, parts: tuple[Part, ...] = ("renderer", "networks", "kernels", "edits", "memory")) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(data, Path(scratch))
        print(torch.cuda.get_device_name() if bench.gpu else f"{torch.get_num_threads()} CPU threads")
        print("| Work | Ours | Baseline | Its time | Ratio |\n|---|---|---|---|---|")
        for part in parts:
            getattr(bench, part)()


if __name__ == "__main__":
    tyro.cli(main)
