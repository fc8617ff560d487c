"""An edit and a training run from file to file, as the commands and the batch runner do them."""

from pathlib import Path

from gs_syncnoise.formats.selections import save_selection
from gs_syncnoise.formats.splats.files import check_storable, load
from gs_syncnoise.pipeline.cameras import camera_source, given_cameras, naming
from gs_syncnoise.pipeline.edit import edit_scene
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.pipeline.train import train_scene
from gs_syncnoise.pipeline.train_settings import TrainSettings
from gs_syncnoise.report.outputs import Outputs
from gs_syncnoise.report.writing import write_run, write_training
from gs_syncnoise.support.progress import Progress


def edit_file(
    scene: Path,
    prompt: str,
    settings: EditSettings,
    outputs: Outputs,
    *,
    cameras: Path | None,
    trust_cameras: bool,
    selection_out: Path | None,
    overwrite: bool,
    device: str | None,
    progress: Progress,
) -> None:
    """A dry run if the outputs hold no scene."""
    splats = load(scene, progress)
    if outputs.scene:
        check_storable(splats, outputs.scene)
    source = camera_source(scene, cameras, settings, progress)
    with naming(scene, source):
        views = given_cameras(splats, source, scene, trust_cameras, progress)
        dry_run = outputs.scene is None
        edit = edit_scene(splats, prompt, settings, cameras=views, device=device, dry_run=dry_run, progress=progress)
    write_run(edit, scene, outputs, progress)
    if selection_out and edit.selection is not None:
        save_selection(edit.selection, splats, selection_out, overwrite)


def train_file(data: Path, settings: TrainSettings, outputs: Outputs, device: str | None, progress: Progress) -> None:
    trained = train_scene(
        data, settings, device=device, checkpoint=outputs.checkpoint, overwrite=outputs.overwrite, progress=progress
    )
    write_training(trained, data, outputs, progress)
    outputs.checkpoint.unlink(missing_ok=True)
