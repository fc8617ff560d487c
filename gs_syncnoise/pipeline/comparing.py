"""The same views of an original and of its edit, whether each is a scene or a folder of pictures."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from gs_syncnoise.fitting.canvas import Canvas
from gs_syncnoise.formats.cameras import Run, cameras_beside, load_cameras, run_beside
from gs_syncnoise.formats.names import is_stills, still_stems
from gs_syncnoise.formats.photos import same_shape
from gs_syncnoise.formats.selections import load_selection
from gs_syncnoise.formats.splats.files import load
from gs_syncnoise.formats.stills import list_stills, natural_order, pair_names, read_stills, shape_of
from gs_syncnoise.pipeline.cameras import cameras_for, given_cameras, naming
from gs_syncnoise.pipeline.score_settings import ScoreSettings
from gs_syncnoise.pipeline.selecting import checked_weights
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.pipeline.viewpoints import drawable_part, place_rig, seeing_given
from gs_syncnoise.raster.surface import surface_depth
from gs_syncnoise.scene.cameras import Cameras, spread
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.edges import outline
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.pictures import Pictures
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.views.matches import Surfaces
from gs_syncnoise.views.paths import views_between
from gs_syncnoise.views.probes import sketch
from gs_syncnoise.views.settings import MatchSettings

Source = Splats | str | PathLike[str]
Selection = Float[Tensor, " n"] | str | PathLike[str]


@dataclass(frozen=True, eq=False)
class Side:
    """The original or the edit: either a scene or stills."""

    path: Path | None
    splats: Splats | None
    stills: list[Path]

    @staticmethod
    def of(source: Source, progress: Progress) -> "Side":
        if isinstance(source, Splats):
            return Side(None, source, [])
        path = Path(source)
        return Side(path, None, list_stills(path)) if is_stills(path) else Side(path, load(path, progress), [])

    def drawable(self, device: torch.device, progress: Progress) -> Splats | None:
        with naming(self.path, None):
            return None if self.splats is None else drawable_part(self.splats, progress).to(device)

    @cached_property
    def run(self) -> Run | None:
        """The run file of the edit that made this scene."""
        return run_beside(self.path, "edit") if self.path and self.splats is not None else None


@dataclass(frozen=True, eq=False)
class Comparison:
    before: Pictures
    after: Pictures
    names: list[str]
    origin: str
    """How the views were chosen, in words."""
    cameras: Cameras | None = None
    surfaces: tuple[Surfaces, Surfaces] | None = None
    """Of the original and of the edit, within the selection. Stills borrow those of the other side."""
    masks: Bool[Tensor, "views 1 h w"] | None = None


def compare(
    original: Side,
    edited: Side,
    cameras: Cameras | str | PathLike[str] | None,
    trust_cameras: bool,
    selection: Selection | None,
    settings: ScoreSettings,
    device: torch.device,
    progress: Progress,
) -> Comparison:
    drawn = original if original.splats is not None else edited
    if drawn.splats is None:
        return _two_folders(original, edited, settings, progress)
    if not (cameras is None or isinstance(cameras, Cameras)):
        cameras = given_cameras(drawn.splats, Path(cameras), drawn.path, trust_cameras, progress, any_views=True)
    scenes = [side.drawable(device, progress) for side in (original, edited)]
    scene = next(filter(None, scenes))
    if cameras is not None:
        keys = [natural_order(name) for name in cameras.names]
        cameras = cameras[sorted(range(len(keys)), key=keys.__getitem__)]
        seeing_given(sketch(scene), cameras, 1)

    stills = None
    if folder := next((side for side in (original, edited) if side.stills), None):
        views, stills = _views_of_stills(folder, cameras, settings, progress)
        origin = "the cameras that the pictures are named after"
    else:
        views, origin = _held_out(original, edited, scene, cameras, settings, progress)
        views = views.uniform(settings.size)

    chosen = None if selection is None else _chosen(selection, drawn.splats).to(device)
    pictures, depths, outlines = [], list[Tensor](), []
    with progress.stage("Rendering views", 2 * len(views)) as tick:
        for splats in scenes:
            if splats is None:
                assert stills is not None
                pictures.append(stills.to(device))
                continue
            frames, depth = [], []
            for view in views:
                canvas = Canvas(splats, view)
                frames.append((canvas.render(splats).over(0) * 255).round() / 255)  # As a saved picture has it.
                depth.append(surface_depth(splats, view, canvas.footprints))
                if chosen is not None and not depths:  # The selection is of the first scene.
                    outlines.append(outline(canvas, chosen))
                tick()
            pictures.append(torch.cat(frames))
            depths.append(torch.cat(depth))
        masks = torch.cat(outlines) if outlines else None
        wholes = (Surfaces(depth, views, MatchSettings()) for depth in depths)
        surfaces = [whole if masks is None else whole.within(masks) for whole in wholes]
    return Comparison(pictures[0], pictures[1], list(views.names), origin, views, (surfaces[0], surfaces[-1]), masks)


def _held_out(
    original: Side, edited: Side, scene: Splats, given: Cameras | None, settings: ScoreSettings, progress: Progress
) -> tuple[Cameras, str]:
    """Views that the edit did not use. Unless cameras are given, they are the same for every edit of a scene."""
    if given is not None:
        unused = _unused(given, edited.run)
        if len(given) > 1 and (settings.between or len(unused) < 2):
            return views_between(given, settings.views), "between the given cameras"
        if len(unused) == len(given):
            return given.spread(settings.views), "the given cameras"
        if len(unused):
            return unused.spread(settings.views), f"the given cameras, less {len(given) - len(unused)} the edit used"
    elif original.path and settings.up is None and (source := cameras_beside(original.path, EditSettings().views)):
        assert original.splats
        if len(beside := cameras_for(original.splats, source, original.path, progress=progress)) > 1:
            return views_between(beside, settings.views), f"between the cameras in {source.name}"
    return place_rig(sketch(scene), settings.up, progress).turntable(settings.views), "a turntable"


def _unused(cameras: Cameras, run: Run | None) -> Cameras:
    """By where they stand, as an edit may have turned and zoomed them."""
    if run is None:
        return cameras
    eyes, used = cameras.positions.double(), load_cameras(run.path).positions.double()
    return cameras[torch.cdist(eyes, used).amin(1) > 1e-4 * torch.cat([eyes, used]).std(0).norm()]


def _views_of_stills(
    folder: Side, cameras: Cameras | None, settings: ScoreSettings, progress: Progress
) -> tuple[Cameras, Pictures]:
    if cameras is None:
        raise InputError(f"To compare a scene with the pictures in {folder.path}, give the --cameras that drew them.")
    stems = [f"{stem}.png" for stem in still_stems(cameras.names)]
    pairs = pair_names([file.name for file in folder.stills], stems, (folder.path, "the cameras"), progress)
    pairs = [pairs[index] for index in spread(len(pairs), settings.views)]
    files, views = [folder.stills[index] for index, _ in pairs], cameras[[index for _, index in pairs]]
    longest = _checked_size(files, [(view.width, view.height) for view in views], list(views.names), settings)
    views = views.uniform(longest)
    return views, read_stills(files, (views.width, views.height))


def _two_folders(original: Side, edited: Side, settings: ScoreSettings, progress: Progress) -> Comparison:
    names = [[file.name for file in side.stills] for side in (original, edited)]
    pairs = pair_names(names[0], names[1], (original.path, edited.path), progress)
    pairs = [pairs[index] for index in spread(len(pairs), settings.views)]
    firsts, seconds = [original.stills[index] for index, _ in pairs], [edited.stills[index] for _, index in pairs]
    shapes = [shape_of(file) for file in firsts]
    longest = min(_checked_size(seconds, shapes, [str(file) for file in firsts], settings), *map(max, shapes))
    shape = sorted(shapes, key=lambda size: size[0] / size[1])[len(shapes) // 2]
    width, height = (round(side * longest / max(shape)) for side in shape)
    if min(width, height) < 1:
        raise InputError(f"The pictures in {original.path} are too narrow to score. Render them wider.")
    before, after = (read_stills(files, (width, height)) for files in (firsts, seconds))
    return Comparison(before, after, [file.name for file in seconds], "the pictures")


def _checked_size(files: list[Path], shapes: list[tuple[int, int]], others: list[str], settings: ScoreSettings) -> int:
    """The longer side to score at, once each picture is known to have the shape of its counterpart."""
    longest = settings.size
    for file, shape, other in zip(files, shapes, others, strict=True):
        # Editors round a picture's sides to a multiple of 8 or more.
        if not same_shape(size := shape_of(file), shape, 0.03):
            raise InputError(
                f"{file} is {size[0]} x {size[1]}, which is not the shape of {other} ({shape[0]} x {shape[1]}). "
                "Give whole, uncropped views."
            )
        longest = min(longest, max(size))
    return longest


def _chosen(selection: Selection, splats: Splats) -> Bool[Tensor, " drawable"]:
    weights = checked_weights(selection, splats) if isinstance(selection, Tensor) else load_selection(selection, splats)
    return weights[splats.drawable().cpu()] > 0.5
