"""How fast training converges, and what its depth loss gains.

    python -m benchmarks.training race --data FOLDER
    python -m benchmarks.training depth --data FOLDER

docs/training.md explains the measures and holds the results.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch
import tyro

from benchmarks.plain_gsplat import train_plainly
from gs_syncnoise import TrainSettings, save, train_scene
from gs_syncnoise.formats.album import Album
from gs_syncnoise.formats.captures import read_capture
from gs_syncnoise.metrics.fidelity import fidelity, psnr
from gs_syncnoise.raster.render import render
from gs_syncnoise.raster.surface import surface_depth
from gs_syncnoise.support.devices import choose_device
from gs_syncnoise.support.progress import no_tick
from gs_syncnoise.views.keypoints import keypoints
from gs_syncnoise.views.matches import Surfaces
from gs_syncnoise.views.settings import MatchSettings

# Splats, degree, steps and held-out PSNR of the scenes that a plain gsplat loop trained (data/README.md).
REFERENCES = {"fern": (95_125, 1, 3000, 26.64), "bear": (100_000, 3, 5000, 22.88), "garden": (200_000, 1, 5000, 25.29)}


def race(data: Path, scenes: tuple[str, ...] = tuple(REFERENCES), share: float = 0.3, keep: Path | None = None) -> None:
    """Train for this `share` of each reference's steps. On a GPU, time a plain gsplat loop too."""
    device = choose_device(None)
    print("| Scene | Splats | Steps | PSNR | Seconds | Reference steps | PSNR | Plain loop: PSNR | Seconds | Ratio |")
    print("|---" * 10 + "|")
    for name in scenes:
        count, degree, steps, target = REFERENCES[name]
        capture = read_capture(data / "captures" / name, 512)
        settings = TrainSettings(steps=int(share * steps), size=512, max_splats=count, degree=degree, lpips=False)
        train_scene(replace(capture, shots=capture.shots[:4]), replace(settings, steps=20))  # Builds the kernels.
        trained = train_scene(capture, settings)
        seconds, plain = trained.facts["seconds"]["Seeding"] + trained.facts["seconds"]["Training"], " | | "
        if keep:
            save(trained.splats, keep / f"{name}.ply", overwrite=True)
        if device.type == "cuda":
            with tempfile.TemporaryDirectory() as scratch:
                album = Album(capture.shots, 512, Path(scratch), device, no_tick)
                views = [index for index in range(len(album.cameras)) if index % 8]
                train_plainly(capture.points, album, views, 20, count, degree)
                start = time.perf_counter()
                splats = train_plainly(capture.points, album, views, steps, count, degree)
                torch.cuda.synchronize()
                took = time.perf_counter() - start
                held_out = ((album.cameras[index], album[index]) for index in range(0, len(album.cameras), 8))
                plain = f"{fidelity(splats, held_out, {'psnr': psnr})['psnr']:.2f} | {took:.1f} | {took / seconds:.1f}"
        ours = f"{len(trained.splats):,} | {settings.steps:,} | {trained.facts['scores']['psnr']:.2f} | {seconds:.1f}"
        print(f"| {name} | {ours} | {steps:,} | {target} | {plain} |", flush=True)


def depth(
    data: Path, scenes: tuple[str, ...] = ("fern", "door"), size: int = 252, seeds: tuple[int, ...] = (0,)
) -> None:
    """Train with and without the depth loss, with a tenth of the SfM points kept out of both the start and the loss."""
    print("| Scene | Seed | Depth weight | Median depth error | Valid matches | At a tolerance of 0.5% | PSNR |")
    print("|---" * 7 + "|")
    for name in scenes:
        capture = read_capture(data / "captures" / name, size)
        unused = torch.rand(len(capture.points), generator=torch.Generator().manual_seed(0)) < 0.1
        with tempfile.TemporaryDirectory() as scratch:
            album = Album(capture.shots, size, Path(scratch), torch.device("cpu"), no_tick)
            cameras = album.cameras.uniform(size)
            checks = [keypoints(capture.points.where(unused), view, album[at]) for at, view in enumerate(album.cameras)]
        for seed, weight in ((seed, weight) for seed in seeds for weight in (0, TrainSettings().depth_weight)):
            settings = TrainSettings(size=size, depth_weight=weight, seed=seed, lpips=False)
            trained = train_scene(replace(capture, points=capture.points.where(~unused)), settings)
            pairs = zip(checks, album.cameras, strict=True)
            errors = torch.cat(
                [seen.read(render(trained.splats, view).depth)[0] / seen.depths - 1 for seen, view in pairs]
            )
            surface = surface_depth(trained.splats, cameras)
            overlaps = (Surfaces(surface, cameras, rule).overlap() for rule in (MatchSettings(), MatchSettings(0.005)))
            shares = " | ".join(f"{overlap.sum() / (len(cameras) * (len(cameras) - 1)):.1%}" for overlap in overlaps)
            score = trained.facts["scores"]["psnr"]
            print(
                f"| {name} | {seed} | {weight:g} | {errors.abs().median():.3%} | {shares} | {score:.2f} |", flush=True
            )


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"race": race, "depth": depth})
