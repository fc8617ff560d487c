"""Edit 3D Gaussian Splatting scenes from a text prompt."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gs_syncnoise.formats.cameras import load_cameras as load_cameras
    from gs_syncnoise.formats.selections import load_selection as load_selection
    from gs_syncnoise.formats.selections import save_selection as save_selection
    from gs_syncnoise.formats.splats.files import load as load
    from gs_syncnoise.formats.splats.files import save as save
    from gs_syncnoise.models.keeping import keep_models as keep_models
    from gs_syncnoise.models.loading import load_editor as load_editor
    from gs_syncnoise.pipeline.cameras import cameras_for as cameras_for
    from gs_syncnoise.pipeline.edit import edit_scene as edit_scene
    from gs_syncnoise.pipeline.presets import load_settings as load_settings
    from gs_syncnoise.pipeline.render import render_views as render_views
    from gs_syncnoise.pipeline.score import score_edit as score_edit
    from gs_syncnoise.pipeline.score_settings import ScoreSettings as ScoreSettings
    from gs_syncnoise.pipeline.train import train_scene as train_scene
    from gs_syncnoise.pipeline.train_settings import TrainSettings as TrainSettings
    from gs_syncnoise.scene.sample import sample_scene as sample_scene
    from gs_syncnoise.support.errors import InputError as InputError

# `cuda_ext` and `configs` lie inside the package in a wheel, and beside it in a checkout.
if not Path(__file__).with_name("configs").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

# Imported on first use, so that `--help` does not wait for torch.
_HOMES = {
    "InputError": "support.errors",
    "ScoreSettings": "pipeline.score_settings",
    "TrainSettings": "pipeline.train_settings",
    "cameras_for": "pipeline.cameras",
    "edit_scene": "pipeline.edit",
    "keep_models": "models.keeping",
    "load": "formats.splats.files",
    "load_cameras": "formats.cameras",
    "load_editor": "models.loading",
    "load_selection": "formats.selections",
    "load_settings": "pipeline.presets",
    "render_views": "pipeline.render",
    "sample_scene": "scene.sample",
    "save": "formats.splats.files",
    "save_selection": "formats.selections",
    "score_edit": "pipeline.score",
    "train_scene": "pipeline.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
