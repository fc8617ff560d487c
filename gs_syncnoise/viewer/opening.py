"""From a splat file to a running viewer."""

from dataclasses import replace
from pathlib import Path

from gs_syncnoise import keep_models, load, load_editor
from gs_syncnoise.formats.names import scene_file
from gs_syncnoise.pipeline.cameras import camera_source, given_cameras, naming
from gs_syncnoise.pipeline.planning import check_inverting
from gs_syncnoise.pipeline.settings import SELECTING, EditSettings
from gs_syncnoise.pipeline.viewpoints import drawable_part, place_rig, seeing_given
from gs_syncnoise.report.outputs import home_and_stem
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.viewer.app import App
from gs_syncnoise.viewer.commands import flag
from gs_syncnoise.viewer.display import Stance
from gs_syncnoise.viewer.saving import Saver
from gs_syncnoise.viewer.server import Server, check_address, is_loopback
from gs_syncnoise.viewer.session import Session
from gs_syncnoise.views.probes import sketch


def open_viewer(
    path: Path,
    settings: EditSettings,
    *,
    host: str,
    port: int,
    prompt: str,
    out: Path | None,
    cameras: Path | None,
    trust_cameras: bool,
    most_shown: int,
    device: str | None,
    overwrite: bool,
    progress: Progress,
) -> App:
    check_address(host, port)
    check_inverting(settings)
    splats, source = load(path, progress), camera_source(path, cameras, settings, progress)
    with naming(path, source):
        given = given_cameras(splats, source, path, trust_cameras, progress)
        with progress.stage("Looking at the scene"):
            small, up = sketch(drawable_part(splats, progress)), settings.up
            if given is not None:
                seeing_given(small, given, 1)
                up = up or tuple(given.up.tolist())
            rig = place_rig(small, up, Progress())
            stance = Stance.of(rig, given)
        if up is None:
            # Stated, it keeps every try and every repeated command to the same views.
            settings = replace(settings, up=tuple(round(part, 3) + 0.0 for part in rig.up.tolist()))
        keep_models()
        with progress.stage("Loading the editor"):
            session = Session(path, splats, given, settings, load_editor(settings.model, device))
        session.select(progress, **{name: value for name in SELECTING if (value := getattr(settings, name))})
        if settings.invert:
            session.invert()

    flags = [*(flag("cameras", source) if source else ()), *(flag("device", device) if device else ())]
    flags += flag("trust_cameras", True) if trust_cameras else []
    folder = out.parent if out else home_and_stem(scene_file(path))[0]
    saver = Saver(scene_file(path), folder, [source, settings.selection], overwrite)
    if not is_loopback(host):
        progress.warn(f"Anyone who can reach {host} can see and edit this scene, and save into {folder}.")
    return App(Server(host, port), session, stance, saver, prompt, out.name if out else "", flags, most_shown)
