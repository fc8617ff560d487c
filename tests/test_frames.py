"""Scenes that a trainer wrote in another frame than their cameras."""

import json
import math

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from gs_syncnoise import InputError, cameras_for, edit, load, load_cameras, save
from gs_syncnoise.formats.captures import read_capture
from gs_syncnoise.raster.render import render
from tests import captures
from tests.scenes import Move, psnr

CAMERAS = captures.shoot(8, (64, 48), 250)


def moving(matrix, origin, scale):
    """The move to `scale * matrix @ (point - origin)`."""
    move = Move(0)
    move.rotation, move.matrix = Rotation.from_matrix(matrix), torch.tensor(matrix).float()
    move.scale, move.shift = float(scale), -move.matrix @ torch.as_tensor(origin).float()
    return move


def as_nerfstudio(cameras):
    up, middle = torch.nn.functional.normalize(-cameras.axes[:, 1].mean(0), dim=0).numpy(), cameras.positions.mean(0)
    axis = np.cross(up, [0, 0, 1])
    matrix = Rotation.from_rotvec(axis / np.linalg.norm(axis) * math.acos(up[2])).as_matrix()
    return moving(matrix, middle, 1 / np.abs((cameras.positions - middle).numpy() @ matrix.T).max())


def assert_matched(rabbit, move, source, scene=None, least=45):
    cameras = cameras_for(move.splats(rabbit), source, scene)
    assert psnr(render(move.splats(rabbit), cameras).rgb, render(rabbit, CAMERAS).rgb) > least


@pytest.mark.parametrize("with_points", [True, False])
def test_nerfstudios_default_frame_is_worked_out_again(tmp_path, rabbit, with_points):
    captures.write_nerfstudio(tmp_path, rabbit, CAMERAS)
    if not with_points:
        (tmp_path / "sparse_pc.ply").unlink()
    assert_matched(rabbit, as_nerfstudio(CAMERAS), tmp_path)
    assert torch.equal(cameras_for(rabbit, tmp_path).world_to_camera, load_cameras(tmp_path).world_to_camera)


@pytest.mark.parametrize("source", ["transforms.json", "sparse/0"])
def test_a_saved_transform_is_found_and_the_applied_one_is_not_counted_twice(tmp_path, rabbit, source):
    applied, move = moving(np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]), [0, 0, 0], 1), Move(5)
    captures.write_nerfstudio(tmp_path / "data", applied.splats(rabbit), applied.cameras(CAMERAS))
    file = tmp_path / "data/transforms.json"
    file.write_text(
        json.dumps(
            json.loads(file.read_text()) | {"applied_transform": np.pad(applied.matrix, ((0, 0), (0, 1))).tolist()}
        )
    )
    captures.write_colmap(tmp_path / "data", rabbit, CAMERAS, [f"{index}.png" for index in range(8)])
    (run := tmp_path / "outputs/data/splatfacto/2026-01-01").mkdir(parents=True)
    saved = {"transform": torch.cat([move.matrix, move.shift[:, None]], 1).tolist(), "scale": move.scale}
    (run / "dataparser_transforms.json").write_text(json.dumps(saved))
    assert_matched(rabbit, move, tmp_path / "data" / source, tmp_path / "exports/splat/splat.ply")


@pytest.mark.parametrize("flip", [1, -1])
def test_gsplats_normalisation_is_worked_out_again(tmp_path, rabbit, flip):
    captures.write_mipnerf360(tmp_path, rabbit, CAMERAS)
    points = read_capture(tmp_path, 64).points.positions.numpy()
    longest, middle, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)[2].astype(float)
    axes = np.stack([longest, flip * middle, np.cross(longest, flip * middle)])
    eyes, forward = CAMERAS.positions.numpy(), CAMERAS.axes[:, 2].numpy()
    level = Rotation.align_vectors([0, 1, 0], CAMERAS.axes[:, 1].mean(0))[0]
    focus = level.inv().apply(np.median(level.apply(eyes - (eyes * forward).sum(1, keepdims=True) * forward), 0))
    centre = level.inv().apply(np.median(level.apply(points), 0))
    assert_matched(rabbit, moving(axes, centre, 1 / np.median(np.linalg.norm(eyes - focus, axis=1))), tmp_path)


def test_an_edit_stops_at_cameras_in_an_unknown_frame_unless_told_to_trust_them(tmp_path, rabbit, capsys):
    captures.write_nerfstudio(tmp_path, rabbit, CAMERAS)
    save(
        moving(Rotation.from_euler("x", 70, degrees=True).as_matrix(), [0, 0.3, 0], 0.7).splats(rabbit),
        tmp_path / "a.ply",
    )
    flags = ["--ply", str(tmp_path / "a.ply"), "--prompt", "x", "--cameras", str(tmp_path), "--dry-run", "--size", "32"]
    assert edit.main(flags) == 2 and "SfM points do not lie on the splats" in capsys.readouterr().err
    assert edit.main([*flags, "--trust-cameras"]) == 0


def test_real_scenes(data):
    bear, garden = (load(data / f"scenes/{name}.ply") for name in ("bear", "garden"))
    for name in ("bear", "garden", "fern"):
        folder = data / "captures" / name
        assert torch.equal(
            cameras_for(load(data / f"scenes/{name}.ply"), folder).positions, load_cameras(folder).positions
        )
    cameras = load_cameras(data / "captures/garden")
    found = cameras_for(as_nerfstudio(cameras).splats(garden), data / "captures/garden")
    torch.testing.assert_close(found.positions, as_nerfstudio(cameras).cameras(cameras).positions, atol=1e-4, rtol=0)
    for wrong in ("captures/garden", "splats/inria-cameras.json"):
        with pytest.raises(InputError, match="another frame"):
            cameras_for(bear, data / wrong)
