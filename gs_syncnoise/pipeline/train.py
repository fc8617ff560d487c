"""The training run, from a capture to splats."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gs_syncnoise.fitting.descent import Descent
from gs_syncnoise.fitting.seeding import scattered_points, seed_splats
from gs_syncnoise.fitting.training import State, Trainer
from gs_syncnoise.formats.album import Album
from gs_syncnoise.formats.captures import Capture
from gs_syncnoise.formats.shots import Points
from gs_syncnoise.metrics.fidelity import Measure, fidelity, psnr, ssim
from gs_syncnoise.models.lpips import load_lpips
from gs_syncnoise.pipeline.capture import FEWEST_POINTS, FEWEST_VIEWS, prepare_capture
from gs_syncnoise.pipeline.result import Sample, Trained
from gs_syncnoise.pipeline.resuming import Checkpoints
from gs_syncnoise.pipeline.train_settings import TrainSettings
from gs_syncnoise.raster.render import drawing_device, render
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.devices import choose_device, peak_memory
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.support.seeds import Seeds
from gs_syncnoise.views.keypoints import Keypoints, keypoints

_CHECKS, _SAMPLES, _SEEDING_VIEWS = 10, 4, 100


@torch.no_grad()
def train_scene(
    data: str | PathLike[str] | Capture,
    settings: TrainSettings | None = None,
    *,
    device: str | torch.device | None = None,
    checkpoint: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Trained:
    """Train splats from a capture's folder, a folder of photos or a video, in the capture's own frame.

    The run saves itself to `checkpoint` as it goes, and goes on from there if that file exists. One that belongs to
    another run is refused, unless `overwrite` is given. Remove the file once the result is stored.
    """
    settings, progress = settings or TrainSettings(), progress or Progress()
    device = drawing_device(choose_device(device), progress)
    with tempfile.TemporaryDirectory(prefix="gs-syncnoise-") as scratch:
        capture = (
            data if isinstance(data, Capture) else prepare_capture(Path(data), settings.size, Path(scratch), progress)
        )
        with progress.stage("Reading photos", len(capture.shots)) as tick:
            album = Album(capture.shots, settings.size, Path(scratch), device, tick)
        training, held_out = _divide(len(album.cameras), settings.hold_out, progress)
        steps, max_splats = _budget(settings, album.cameras[training])
        settings, seeds = replace(settings, steps=steps, max_splats=max_splats), Seeds(str(settings.seed))
        checkpoints = Checkpoints(None if checkpoint is None else Path(checkpoint), _identity(settings, album))
        state = checkpoints.resume(device, overwrite)
        with progress.stage("Seeding"):
            points, seen = _evidence(capture.points, album, training, seeds, progress)
            if state is None:
                some = _spread(training, _SEEDING_VIEWS)
                views = ((album.cameras[index], album[index].cpu(), seen[index]) for index in some)
                first = seed_splats(points, views, max_splats // 2, settings.degree, seeds.of("seeding").generator())
                state = State(Descent.of(first.to(device)), len(first))
        progress.note(
            f"Training on {len(training)} photos of {int(album.cameras.sizes.max())} px and {len(points):,} points: "
            f"{steps:,} steps, and up to {max_splats:,} splats."
        )
        if state.step:
            progress.note(f"Resuming from step {state.step:,} of {steps:,}.")
        trainer = Trainer(album, seen, steps, max_splats, settings.depth_weight, seeds)
        with progress.stage("Training", steps, state.step) as tick:
            while state.step < steps:
                trainer.advance(state)
                if state.step % -(-steps // _CHECKS) == 0:
                    _check(state, album, held_out, progress)
                checkpoints.keep(state, now=state.step == steps)
                tick()

        splats = state.descent.splats
        splats = splats[splats.drawable() & (splats.opacities >= 1 / 255)]
        with progress.stage("Scoring"):
            scores = _score(splats, album, held_out, settings.lpips, progress)
            samples = [_sample(splats, album, index) for index in _spread(held_out or training, _SAMPLES)]
    facts = {"device": str(device), "held_out": [album.cameras.names[index] for index in held_out], "scores": scores}
    facts |= {"curves": state.curves, "seconds": progress.seconds, "notes": progress.notes}
    return Trained(
        splats.to("cpu"), album.cameras, settings, samples, facts | {"peak_memory_bytes": peak_memory(device)}
    )


def _divide(count: int, every: int, progress: Progress) -> tuple[list[int], list[int]]:
    """The views to train on and those held out, which are the first and every Nth, as in the published benchmarks."""
    held_out = range(0, count, every) if every else range(0)
    if count - len(held_out) < FEWEST_VIEWS:
        progress.note("There are too few photos to hold any out.")
        held_out = range(0)
    return [index for index in range(count) if index not in held_out], list(held_out)


def _budget(settings: TrainSettings, cameras: Cameras) -> tuple[int, int]:
    splats = int(float(cameras.sizes.prod(1).float().mean()) * len(cameras) ** 0.5 / 5)
    steps = settings.steps or min(max(100 * len(cameras), 2000), 30_000)
    return steps, settings.max_splats or min(max(splats, 5000), 2_000_000)


def _evidence(
    points: Points | None, album: Album, views: list[int], seeds: Seeds, progress: Progress
) -> tuple[Points, dict[int, Keypoints]]:
    """The points to start from, and those that each view sees."""
    if points is not None and len(points) >= FEWEST_POINTS:
        seen = {index: keypoints(points, album.cameras[index], album[index].cpu()) for index in views}
        if any(map(len, seen.values())):
            return points, seen
    progress.warn("The photos show too few SfM points, so training starts from random ones and has no depth loss.")
    nothing = Keypoints(torch.zeros(0, 2), torch.zeros(0), torch.zeros(0))
    return scattered_points(album.cameras, seeds.of("scatter").generator()), dict.fromkeys(views, nothing)


def _identity(settings: TrainSettings, album: Album) -> dict[str, Any]:
    poses = album.cameras.world_to_camera.numpy().tobytes()
    capture = hashlib.sha256(album.digest.encode() + poses).hexdigest()
    return {name: value for name, value in asdict(settings).items() if name != "lpips"} | {"capture": capture}


def _spread(views: list[int], count: int) -> list[int]:
    return views[:: -(-len(views) // count)]


def _pairs(album: Album, views: Sequence[int]) -> Iterator[tuple[Cameras, Tensor]]:
    return ((album.cameras[index], album[index]) for index in views)


def _check(state: State, album: Album, held_out: list[int], progress: Progress) -> None:
    text = f"Step {state.step:,}: {len(state.descent.free):,} splats"
    if held_out:
        score = fidelity(state.descent.splats, _pairs(album, _spread(held_out, _SAMPLES)), {"psnr": psnr})["psnr"]
        state.record("held_out_psnr", score)
        text += f", {score:.2f} dB on a few held-out photos"
    progress.show(text)


def _score(splats: Splats, album: Album, held_out: list[int], lpips: bool, progress: Progress) -> dict[str, float]:
    if not held_out:
        return {}
    measures: dict[str, Measure] = {"psnr": psnr, "ssim": ssim}
    try:
        if lpips and album.cameras.sizes.min() >= 16:
            measures["lpips"] = load_lpips(album.device, "Check your connection, or pass --no-lpips.")
    except InputError as error:  # No reason to lose the scene.
        progress.warn(f"LPIPS is left out. {error}")
    scores = fidelity(splats, _pairs(album, held_out), measures)
    figures = ", ".join(f"{name.upper()} {value:.{2 if name == 'psnr' else 3}f}" for name, value in scores.items())
    progress.note(f"On the {len(held_out)} held-out photos: {figures}.")
    return scores


def _sample(splats: Splats, album: Album, index: int) -> Sample:
    camera = album.cameras[index]
    return Sample(camera.names[0], album[index][:3].cpu(), render(splats, camera).cpu())
