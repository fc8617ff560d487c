import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import gs_syncnoise
from gs_syncnoise import InputError, edit, edit_scene, load_selection, load_settings, save, save_selection
from gs_syncnoise.formats.cameras import camera_records, cameras_beside
from gs_syncnoise.pipeline.viewpoints import Viewpoints
from gs_syncnoise.raster.render import render
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.edges import either_side
from gs_syncnoise.selection.settings import LocalSettings
from gs_syncnoise.selection.text import Finder
from gs_syncnoise.selection.votes import overlap
from gs_syncnoise.support.progress import Progress, no_tick
from tests.editors import Scripted, hat_mask, hatter, shows_hat
from tests.scenes import leak_and_redness, orbit, random_splats, same_bits, shown, true_mask, true_rows, unseen

FOUR = orbit(4, 256)
BOX = (-0.5, -1.6, -0.55, 0.5, -0.03, 0.55)
RED = torch.tensor([1.0, 0.15, 0.1]).view(3, 1, 1)
STEPS = {"together": {"steps": 1}, "anchors": {"count": 2, "steps": 1}, "rounds": {"steps": 1, "fit_steps": 20}}
reddener = Scripted(lambda pictures: RED * (0.3 + 0.7 * pictures.mean(1, keepdim=True)))


def scripted(**values):
    return load_settings(**{"views": 8, "text_guidance": 1, "image_guidance": 1, **STEPS, **values})


def write_masks(folder, cameras=FOUR, names=("rabbit", "scarf")):
    folder.mkdir(exist_ok=True)
    for name, mask in zip(cameras.names, true_mask(cameras, names), strict=True):
        Image.fromarray(mask[0].numpy()).save(folder / f"{name}.png")
    return folder


def selected(splats, cameras=FOUR, **values):
    return edit_scene(splats, "x", load_settings(size=32, views=2, **values), cameras=cameras, dry_run=True).selection


def iou(splats, weights, names=("rabbit", "scarf")):
    return float(
        overlap(*(shown(splats, rows, unseen(256)) for rows in (weights > 0.5, true_rows(splats, names)))).mean()
    )


@pytest.fixture(scope="module")
def sample():
    return gs_syncnoise.sample_scene()


def test_masks_from_four_views_select_the_object(sample, tmp_path):
    weights = selected(sample, masks=write_masks(tmp_path))
    assert iou(sample, weights) >= 0.95 and (weights > 0.5)[true_rows(sample)].float().mean() > 0.97


def test_the_views_outvote_a_wrong_mask(sample, tmp_path, capsys):
    cameras = orbit(5, 256)
    write_masks(write_masks(tmp_path, cameras), cameras[2], ("lawn",))
    assert iou(sample, selected(sample, cameras, masks=tmp_path)) >= 0.95
    assert "outvote those of view_002" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "paint"),
    [
        ("{}.JPG.png", lambda mask: Image.fromarray(mask.astype("u1"))),
        ("{}_mask.png", lambda mask: Image.fromarray(mask * np.uint16(65535))),
        ("{}.png", lambda mask: Image.fromarray(np.dstack([~mask * 200] * 3 + [mask * 255]).astype("u1"))),
        ("{}.PNG", lambda mask: Image.fromarray(np.dstack([mask * 128, 0 * mask, 0 * mask]).astype("u1")).quantize()),
        ("{}.jpg", lambda mask: Image.fromarray(mask).convert("L").resize((700, 700))),
    ],
)
def test_masks_as_people_save_them(rabbit, tmp_path, name, paint):
    (tmp_path / "other").mkdir()
    for view, mask in zip(FOUR.names, true_mask(FOUR), strict=True):
        paint(mask[0].numpy()).save(tmp_path / "other" / name.format(view))
    clean, other = (
        selected(rabbit, masks=folder) > 0.5 for folder in (write_masks(tmp_path / "a"), tmp_path / "other")
    )
    assert (clean != other).float().mean() < 0.003


def test_ways_of_selecting_combine_and_invert(rabbit, tmp_path):
    head = (-1, -2, -1, 1, -0.7, 1)
    by_mask, by_box = selected(rabbit, masks=write_masks(tmp_path)), selected(rabbit, box=head)
    assert torch.equal(by_box == 1, rabbit.means[:, 1] <= -0.7) and set(by_box.tolist()) == {0, 1}
    assert torch.equal(selected(rabbit, box=head[3:] + head[:3]), by_box)
    assert torch.equal(selected(rabbit, masks=tmp_path, box=head, invert=True), 1 - by_mask.minimum(by_box))


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("invert", [False, True])
def test_every_row_outside_a_box_keeps_its_bits_and_its_place(rabbit, preset, invert, monkeypatch):
    class Clip:
        def __init__(self, *_):
            self.direction = lambda before, after, *_: (after - before).mean((1, 2, 3))

    monkeypatch.setattr("gs_syncnoise.pipeline.edit.load_clip", Clip)
    scene = replace(
        rabbit, sh_rest=0.2 * random_splats(len(rabbit)).sh_rest, extras=np.arange(len(rabbit)).astype([("id", "i4")])
    )
    scene = Splats.join(replace(scene[:1], means=torch.full((1, 3), torch.nan)), scene)
    quick = {"fit": {"steps": 5, "lpips_weight": 0}, "rounds": {"count": 1, "steps": 1, "fit_steps": 5}, "views": 4}
    settings = scripted(preset=preset, box=BOX, invert=invert, strength=0.9, size=48, **quick)
    result = edit_scene(scene, "red", settings, editor=reddener, cameras=orbit(8, 48)).splats
    inside = ((scene.means >= torch.tensor(BOX[:3])) & (scene.means <= torch.tensor(BOX[3:]))).all(1)
    frozen, kept = inside if invert else ~inside, result[: len(scene)]
    assert same_bits(kept[frozen], scene[frozen]) and np.array_equal(kept.extras, scene.extras)
    assert (kept.sh_dc != scene.sh_dc).any(1)[~frozen].float().mean() > 0.95 and len(result.extras) == len(result)


@pytest.mark.slow
def test_a_local_edit_is_complete_inside_and_leaves_no_trace_outside(sample, pocket, tmp_path):
    cameras, quick = orbit(16, 256), {"anchors": {"count": 3}, "rounds": {"fit_steps": 40}}
    settings = load_settings(masks=write_masks(tmp_path, cameras[::4]), views=8, size=128, **quick)
    result = edit_scene(sample, "make it red", settings, editor=pocket, cameras=cameras)
    untouched = result.selection == 0
    assert untouched.float().mean() > 0.5 and same_bits(result.splats[: len(sample)][untouched], sample[untouched])
    leak, red = leak_and_redness(sample, result.splats, shown(sample, true_rows(sample), unseen(256)), unseen(256))
    assert leak >= 45 and red >= 0.97


def test_large_splats_across_the_edge_leave_neither_a_halo_nor_a_rim(tmp_path):
    """A wall of fine splats under a veil of large ones, of which the left half is selected."""

    def sheet(step, z, opacity):
        points = torch.cartesian_prod(*[torch.arange(-1.2, 1.21, step)] * 2, torch.tensor([z])) - torch.tensor(
            [0, 0.6, 0]
        )
        sizes = torch.tensor([0.7 * step, 0.7 * step, 0.002]).expand_as(points)
        return Splats.plain(
            points, torch.eye(4)[0].repeat(len(points), 1), sizes, opacity, torch.full_like(points, 0.6)
        )

    wall = Splats.join(sheet(0.03, 0.0, 0.9), sheet(0.24, -0.05, 0.4))
    cameras = orbit(6, 128, degrees=30, height=0.6, start=-0.25)
    points = cameras.unproject(render(wall, cameras).depth)
    left = ((points[..., 0] < 0) & (render(wall, cameras).alpha[:, 0] > 0.5))[:, None]
    for name, mask in zip(cameras.names, left, strict=True):
        Image.fromarray(mask[0].numpy()).save(tmp_path / f"{name}.png")
    weights, settings = selected(wall, cameras, masks=tmp_path), scripted(size=128, local={"frame": False})
    treated, whole = (
        leak_and_redness(
            wall,
            edit_scene(wall, "red", settings, editor=reddener, cameras=cameras, selection=given).splats,
            left,
            cameras,
        )
        for given in (weights, weights.round())
    )
    assert treated[0] > whole[0] + 3 and treated[1] >= 0.97


def test_with_nothing_frozen_the_soft_mask_only_weakens_the_edit_outside(rabbit):
    changes = []
    for local in ({"freeze": False, "soft_mask": False}, {"freeze": False}, {}):
        settings = scripted(
            preset="preview", box=BOX, size=48, local=local, anchors={"mode": "off"}, rounds={"count": 0}
        )
        result = edit_scene(rabbit, "red", settings, editor=reddener, cameras=orbit(8, 48))
        changes.append((result.splats.colours[: len(rabbit)] - rabbit.colours).abs()[result.selection == 0].mean())
    assert changes[0] > 1.5 * changes[1] > 0.01 and changes[2] == 0


def test_a_new_shape_may_cover_the_background_within_its_margin(rabbit):
    cameras, hats = orbit(12, 96), []
    for margin in (0.2, 0):
        local = {"frame": False, "soft_mask": False}
        settings = scripted(box=BOX, views=12, size=96, local=local, shape={"margin": margin}, anchors={"mode": "off"})
        views = edit_scene(rabbit, "a hat", settings, cameras=cameras, dry_run=True)
        result = edit_scene(rabbit, "a hat", settings, cameras=cameras, editor=hatter(views.cameras, views.before))
        beyond = hat_mask(unseen()) & (either_side(true_mask(unseen()), 2)[:, 1:] > 0)
        hats.append(shows_hat(render(result.splats, unseen()).rgb)[beyond].float().mean())
    assert hats[0] > 0.6 and hats[1] < 0.05


@pytest.mark.parametrize("cameras", [None, orbit(12, 64)])
def test_views_frame_a_small_selection(rabbit, cameras):
    mushroom = (0.55, -0.4, -0.5, 0.95, -0.02, -0.12)
    close, wide = (
        edit_scene(
            rabbit,
            "x",
            load_settings(box=mushroom, views=4, size=64, local={"frame": frame}),
            cameras=cameras,
            dry_run=True,
        ).masks
        for frame in (True, False)
    )
    assert close.float().mean((1, 2, 3)).min() > 0.15 > 5 * wide.float().mean()
    assert not close[..., [0, -1], :].any() and not close[..., [0, -1]].any()


def test_a_saved_selection_serves_its_scene_and_local_edits_of_it(rabbit, tmp_path):
    weights, file = selected(rabbit, masks=write_masks(tmp_path)), tmp_path / "rabbit.selection"
    save_selection(weights, rabbit, file)
    assert torch.equal(selected(rabbit, selection=file), weights)
    for moved, side in ((weights > 0, 1), (weights < 1, 0)):
        edited = Splats.join(replace(rabbit, means=rabbit.means + 0.01 * moved[:, None]), rabbit[:3])
        assert load_selection(file, edited).tolist() == [*weights.tolist(), side, side, side]
    for other in (rabbit[1:], replace(rabbit, means=rabbit.means.flip(0))):
        with pytest.raises(InputError, match="made for another scene"):
            load_selection(file, other)


@pytest.fixture
def run(tmp_path, rabbit, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(rabbit, "scene.ply")
    (tmp_path / "views.json").write_text(json.dumps(camera_records(FOUR)))
    return lambda *flags: edit.main(
        ["--ply", "scene.ply", "--prompt", "x", "--size", "32", "--views", "3", "--dry-run", *flags]
    )


def test_a_dry_run_shows_and_saves_the_selection(run, tmp_path, rabbit):
    masks = str(write_masks(tmp_path / "my masks"))
    assert run("--masks", masks, "--cameras", "views.json", "--save-selection", "keep.sel", "--out", "a.ply") == 0
    page, record = ((tmp_path / f"a.dry-run.{suffix}").read_text("utf-8") for suffix in ("html", "json"))
    assert page.count('alt="Selection"') == 3 and str(tmp_path) not in page + record
    assert json.loads(record)["selected"] == (load_selection("keep.sel", rabbit) > 0.5).sum()
    assert cameras_beside(tmp_path / "a.dry-run.ply", 1) is None, "close-ups are no views for a later edit"
    assert run("--selection", "keep.sel", "--invert", "--out", "b.ply") == 0
    assert (
        json.loads((tmp_path / "b.dry-run.json").read_text())["selected"]
        == len(rabbit) - json.loads(record)["selected"]
    )


def test_masks_can_be_drawn_on_the_views_that_were_placed(run, tmp_path, sample):
    save(sample, "scene.ply", overwrite=True)
    assert run("--out", "a.ply", "--views", "5") == 0
    placed = gs_syncnoise.load_cameras("a.dry-run.json").resized(256)
    assert run("--masks", str(write_masks(tmp_path / "masks", placed)), "--save-selection", "s") == 0
    assert iou(sample, load_selection("s", sample)) > 0.95


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--box 5 5 5 6 6 6", "no splat's centre lies in the box. Most of the scene lies in --box -1"),
        ("--box -9 -9 -9 9 9 9 --invert", "leaves none"),
        ("--invert", "needs something to invert"),
        ("--masks black --cameras views.json", "selection is empty"),
        ("--masks photos --cameras views.json", "many shades"),
        ("--masks cropped --cameras views.json", "not the shape of its view"),
        ("--masks black", "is named like a view"),
        ("--masks nowhere", "not a folder with pictures"),
        ("--selection scene.ply", "cannot be read as a gs-syncnoise selection"),
        ("--save-selection s", "nothing to save"),
        ("--box -9 -9 -9 9 9 9 --save-selection scene.ply --overwrite", "another file of this run"),
    ],
)
def test_a_bad_selection_stops_and_never_falls_back_to_the_whole_scene(run, tmp_path, flags, cause, capsys):
    pictures = {
        "black": Image.new("L", (9, 9)),
        "photos": Image.linear_gradient("L"),
        "cropped": Image.new("L", (9, 20)),
    }
    for name, picture in pictures.items():
        (tmp_path / name).mkdir()
        picture.save(tmp_path / name / "view_000.png")
    assert run(*flags.split()) == 2 and cause in capsys.readouterr().err
    assert not list(tmp_path.glob("*.html"))


@pytest.mark.hub
@pytest.mark.slow
def test_text_finds_its_object_with_real_models_and_refuses_what_is_not_there(sample):
    viewpoints, settings = Viewpoints(sample, None, 24, None, Progress()), LocalSettings()
    with torch.no_grad():
        finder = Finder(sample, viewpoints.of_scene(3), settings, Progress())
        rough, _ = finder.find("the rabbit")
        assert iou(sample, finder.refine(rough, viewpoints.of_part(rough > 0.5, 3, True), no_tick)) > 0.9
        with pytest.raises(InputError, match="nothing in the scene looks like 'a giraffe'"):
            finder.find("a giraffe")


def test_a_version_1_selection_opens_and_a_later_one_is_refused(tmp_path):
    splats = random_splats(3)
    digests = {
        side: hashlib.sha256(splats.means[row].numpy().tobytes()).hexdigest()
        for side, row in (("unselected", 0), ("selected", 2))
    }
    for version in "12":
        metadata = {"format": "gs-syncnoise selection", "version": version, "facts": json.dumps(digests)}
        save_file({"weights": torch.tensor([0, 0.25, 1])}, tmp_path / version, metadata)
    assert load_selection(tmp_path / "1", splats).tolist() == [0, 0.25, 1]
    with pytest.raises(InputError, match="upgrade"):
        load_selection(tmp_path / "2", splats)
