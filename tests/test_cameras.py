import json
from dataclasses import replace

import pycolmap
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from gs_syncnoise import InputError, load, load_cameras
from gs_syncnoise.formats.cameras import camera_records, cameras_beside
from gs_syncnoise.raster.render import render
from gs_syncnoise.support.pictures import to_image
from tests.scenes import orbit

CAMERAS = replace(orbit(3, 64), intrinsics=torch.tensor([[70.0, 72, 40, 30]] * 3), sizes=torch.tensor([[80, 60]] * 3))


def assert_same(cameras):
    torch.testing.assert_close(cameras.world_to_camera, CAMERAS.world_to_camera)
    torch.testing.assert_close(cameras.intrinsics, CAMERAS.intrinsics)
    assert torch.equal(cameras.sizes, CAMERAS.sizes)


def transforms():
    poses = CAMERAS.world_to_camera.inverse() * torch.tensor([1, -1, -1, 1])
    frames = [{"file_path": f"images/{index}", "transform_matrix": pose.tolist()} for index, pose in enumerate(poses)]
    return {"w": 80, "h": 60, "fl_x": 70, "fl_y": 72, "cx": 40, "cy": 30, "frames": frames[::-1]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_inria_cameras(tmp_path, encoding):
    entries = [
        {"img_name": f"é{index}", "width": 80, "height": 60, "fx": 70, "fy": 72}
        | {"position": pose[:3, 3].tolist(), "rotation": pose[:3, :3].tolist()}
        for index, pose in enumerate(CAMERAS.world_to_camera.inverse())
    ]
    (tmp_path / "cameras.json").write_text(json.dumps(entries, ensure_ascii=False), encoding)
    assert_same(load_cameras(tmp_path))


def test_transforms_with_intrinsics_at_the_top_or_in_each_frame(tmp_path):
    top = transforms()
    each = {"frames": [frame | {key: top[key] for key in top if key != "frames"} for frame in top["frames"]]}
    for content in (top, each):
        (tmp_path / "transforms.json").write_text(json.dumps(content))
        assert_same(load_cameras(tmp_path / "transforms.json"))


def test_blender_transforms_take_their_size_from_the_pictures(tmp_path):
    (tmp_path / "images").mkdir()
    for index in range(3):
        Image.new("RGB", (80, 60)).save(tmp_path / f"images/{index}.png")
    content = {"camera_angle_x": torch.pi / 2, "frames": transforms()["frames"]}
    (tmp_path / "transforms_train.json").write_text(json.dumps(content))
    assert load_cameras(tmp_path).intrinsics[0].tolist() == pytest.approx([40, 40, 40, 30])


@pytest.mark.parametrize("binary", [False, True])
def test_a_colmap_folder(tmp_path, binary):
    model = tmp_path / "sparse/0"
    model.mkdir(parents=True)
    (model / "cameras.txt").write_text("7 OPENCV 80 60 70 72 40 30 0.1 0 0 0\n")
    (model / "points3D.txt").touch()
    with (model / "images.txt").open("w") as file:
        for index, pose in enumerate(CAMERAS.world_to_camera):
            wxyz = Rotation.from_matrix(pose[:3, :3]).as_quat(scalar_first=True)
            print(9 - index, *wxyz, *pose[:3, 3].tolist(), 7, f"{index}.jpg\n", file=file)
    if binary:
        pycolmap.Reconstruction(model).write_binary(model)
        for text in model.glob("*.txt"):
            text.unlink()
    assert_same(load_cameras(tmp_path))
    assert_same(load_cameras(model))


def test_a_version_1_run_file_gives_its_cameras_and_a_later_one_is_refused(tmp_path):
    record = {"format": "gs-syncnoise run", "version": 1, "cameras": camera_records(CAMERAS)}
    (tmp_path / "scene.json").write_text(json.dumps(record))
    assert_same(load_cameras(cameras_beside(tmp_path / "scene.ply", 3)))
    assert cameras_beside(tmp_path / "scene.ply", 4) is None
    (tmp_path / "scene.json").write_text(json.dumps(record | {"version": 2}))
    with pytest.raises(InputError, match="upgrade"):
        load_cameras(tmp_path / "scene.json")


def test_only_a_trainers_own_cameras_are_picked_up(tmp_path):
    for name in ("cameras.json", "scene.json"):
        (tmp_path / name).write_text("[]")
    assert cameras_beside(tmp_path / "point_cloud/iteration_7000/point_cloud.ply", 24) == tmp_path / "cameras.json"
    assert cameras_beside(tmp_path / "scene.ply", 24) is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "Expecting value"),
        ("[]", "empty"),
        ("3", "no usable cameras"),
        ('{"a": 1}', "no 'frames' entry"),
        (json.dumps(transforms() | {"fl_x": 0}), "camera 0 has an impossible"),
        (json.dumps(transforms() | {"transform_matrix": [[1] * 4] * 4}), "impossible pose"),
        (json.dumps(transforms() | {"transform_matrix": [1, 2]}), "no usable cameras"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "mine.json").write_text(content)
    with pytest.raises(InputError, match=f"mine.json.*{cause}"):
        load_cameras(tmp_path / "mine.json")


def test_views_of_mixed_shapes_are_cropped_to_the_commonest_without_stretching():
    mixed = replace(CAMERAS, sizes=torch.tensor([[80, 60], [80, 60], [60, 80]])).uniform(100, 8)
    assert (mixed.width, mixed.height) == (96, 72)
    torch.testing.assert_close(mixed.intrinsics[:, 0] / mixed.intrinsics[:, 1], torch.full((3,), 70 / 72))
    assert mixed.intrinsics[0].tolist() == pytest.approx([84, 86.4, 48, 36])


def test_real_cameras(data):
    counts = {"captures/door": 12, "captures/figurine": 23, "captures/garden": 185}
    assert {name: len(load_cameras(data / name)) for name in counts} == counts
    assert load_cameras(data / "splats/inria-cameras.json").width == 3958
    camera = load_cameras(data / "captures/bear")[5]
    drawn = to_image(render(load(data / "scenes/bear.ply"), camera).rgb[0]).resize((32, 32))
    photo = Image.open(data / "captures/bear/images" / camera.names[0]).resize((32, 32))
    assert sum(abs(a - b) for a, b in zip(drawn.tobytes(), photo.tobytes(), strict=True)) / 32**2 / 3 < 12
