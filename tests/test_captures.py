"""Whatever the layout, each photo must come out as the scene looks through the camera that comes with it."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from gs_syncnoise import InputError, load_cameras
from gs_syncnoise.formats import album
from gs_syncnoise.formats.captures import read_capture
from gs_syncnoise.formats.photos import develop
from gs_syncnoise.formats.shots import Points, pinholes
from gs_syncnoise.raster.render import render
from gs_syncnoise.scene.sample import trace
from gs_syncnoise.support.progress import no_tick
from gs_syncnoise.views.keypoints import keypoints
from tests import captures
from tests.scenes import psnr

CAMERAS = captures.shoot(4)
NAMES = [f"{index}.png" for index in range(4)]


def developed(folder, size=1600):
    shots, photos = zip(*(develop(shot, size) for shot in read_capture(folder, size).shots), strict=True)
    return pinholes(shots), [photo / 255 for photo in photos]


def assert_shows(rabbit, folder, size=1600, least=33, count=4):
    cameras, photos = developed(folder, size)
    assert len(cameras) == count
    for camera, photo in zip(cameras, photos, strict=True):
        finer = render(
            rabbit,
            replace(
                camera,
                intrinsics=camera.intrinsics * (zoom := round(203 / max(photo.shape))),
                sizes=camera.sizes * zoom,
            ),
        )
        assert psnr(torch.nn.functional.avg_pool2d(finer.rgb[0], zoom), photo[:3]) > least
    return cameras


@pytest.mark.parametrize(("binary", "place"), [(True, "sparse/0"), (False, "sparse"), (False, "colmap/sparse/0")])
def test_colmap_with_awkward_names_and_sizes(tmp_path, rabbit, binary, place):
    cameras = replace(CAMERAS, sizes=torch.tensor([[203, 149], [190, 160], [149, 203], [203, 149]]))
    names = ["a photo 1.JPG", "b/ph.oto.PNG", "c é 写真.jpeg", "d.tif"]
    captures.write_colmap(tmp_path / "my capture", rabbit, cameras, names, place=place, binary=binary)
    (tmp_path / "my capture/images/._d.tif").write_bytes(b"left by macOS")
    found = assert_shows(rabbit, tmp_path / "my capture")
    assert found.names == tuple(names) and torch.equal(found.sizes, cameras.sizes)
    assert set(read_capture(tmp_path / "my capture", 64).points.tracks) == set(names)


@pytest.mark.parametrize("binary", [True, False])
def test_the_fragment_with_the_most_photos_is_taken(tmp_path, rabbit, binary):
    for place, count in (("sparse/0", 2), ("sparse/1", 4), ("sparse/2", 3)):
        captures.write_colmap(tmp_path, rabbit, CAMERAS[:count], NAMES[:count], place=place, binary=binary)
    assert len(read_capture(tmp_path, 64).shots) == len(load_cameras(tmp_path)) == 4


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("SIMPLE_RADIAL", (0.3,)),
        ("SIMPLE_RADIAL", (-0.25,)),
        ("OPENCV", (-0.2, 0.1, 0.01, -0.02)),
        ("OPENCV_FISHEYE", (0, 0, 0, 0)),
    ],
)
def test_lenses_are_undistorted(tmp_path, rabbit, model, distortion):
    captures.write_colmap(tmp_path, rabbit, CAMERAS, NAMES, model, distortion)
    assert assert_shows(rabbit, tmp_path).intrinsics[0, 0] < 1.1 * CAMERAS.intrinsics[0, 0], "little is cropped"
    assert (
        psnr(
            render(rabbit, CAMERAS[0]).rgb[0],
            torch.tensor(np.array(Image.open(tmp_path / "images/0.png"))).permute(2, 0, 1) / 255,
        )
        < 33
    )


@pytest.mark.parametrize("lens", [{"k1": -0.2, "p1": 0.02}, {"model": "OPENCV_FISHEYE", "k1": 0.1}])
def test_nerfstudio(tmp_path, rabbit, lens):
    captures.write_nerfstudio(tmp_path, rabbit, CAMERAS, **lens)
    assert_shows(rabbit, tmp_path)
    points = read_capture(tmp_path, 64).points
    torch.testing.assert_close(points.colours, captures.some_points(rabbit).colours, atol=0.005, rtol=0)
    captures.write_reduced(tmp_path, [2])
    assert read_capture(tmp_path, 100).shots[0].photo.parent.name == "images_2"
    shutil.rmtree(tmp_path / "images")
    assert_shows(rabbit, tmp_path)


def test_blender_keeps_alpha_and_hides_the_colour_under_it(tmp_path, rabbit):
    captures.write_blender(tmp_path, rabbit, CAMERAS)
    (tmp_path / "train/r_0.png").unlink()
    assert_shows(rabbit, tmp_path, 102, count=3)
    assert psnr(developed(tmp_path)[1][0][3], render(rabbit, CAMERAS[1]).alpha[0, 0]) > 50


@pytest.mark.parametrize("write", [captures.write_llff, captures.write_mipnerf360])
def test_the_official_downloads_use_their_smallest_photos_that_are_large_enough(tmp_path, rabbit, write):
    write(tmp_path, rabbit, CAMERAS)
    used = {size: read_capture(tmp_path, size).shots[0].photo.parent.name for size in (20, 51, 150, 4000)}
    assert used == {20: "images_8", 51: "images_4", 150: "images", 4000: "images"}
    assert_shows(rabbit, tmp_path, 51)
    shutil.rmtree(tmp_path / "images")
    assert_shows(rabbit, tmp_path, 51)


def test_llff_without_its_list_of_images(tmp_path, rabbit):
    captures.write_llff(tmp_path, rabbit, CAMERAS)
    points = read_capture(tmp_path, 51).points
    (tmp_path / "sparse/0/images.bin").unlink()
    assert_shows(rabbit, tmp_path, 51)
    loose = read_capture(tmp_path, 51).points
    assert loose.tracks is None and torch.equal(loose.positions.sort(0).values, points.positions.sort(0).values)
    torch.testing.assert_close(load_cameras(tmp_path).world_to_camera, CAMERAS.world_to_camera)


def test_renamed_photos_are_never_paired_by_a_guess(tmp_path, rabbit):
    captures.write_llff(tmp_path, rabbit, CAMERAS)
    (tmp_path / "images_4/image001.png").unlink()
    assert read_capture(tmp_path, 51).shots[0].photo.parent.name == "images"
    for name in ("images", "images_8"):
        shutil.rmtree(tmp_path / name)
    with pytest.raises(InputError, match=r"poses for 4 photos.*3 in images_4"):
        read_capture(tmp_path, 51)


@pytest.mark.parametrize(
    ("orientation", "degrees", "posed_as_stored"),
    [(6, 90, True), (3, 180, True), (8, 270, True), (6, 90, False), (8, 270, False)],
)
def test_photos_taken_sideways_come_out_upright(tmp_path, rabbit, orientation, degrees, posed_as_stored):
    upright = replace(CAMERAS, intrinsics=CAMERAS.intrinsics + torch.tensor([0, 9, 12, -7]))
    stored = upright
    for _ in range(degrees // 90 * posed_as_stored):
        fx, fy, cx, cy = stored.intrinsics.T
        poses = stored.world_to_camera[:, [1, 0, 2, 3]] * torch.tensor([1, -1, 1, 1])[:, None]
        lens = torch.stack([fy, fx, cy, stored.width - cx], 1)
        stored = replace(stored, world_to_camera=poses, intrinsics=lens, sizes=stored.sizes.flip(1))
    captures.write_colmap(tmp_path, rabbit, stored, NAMES)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    for camera, name in zip(upright, NAMES, strict=True):
        captures.photograph(rabbit, camera).rotate(degrees, expand=True).save(tmp_path / "images" / name, exif=exif)
    torch.testing.assert_close(assert_shows(rabbit, tmp_path).world_to_camera, upright.world_to_camera)


def test_sixteen_bit_grey_is_not_clipped(tmp_path, rabbit):
    captures.write_colmap(tmp_path, rabbit, CAMERAS, NAMES)
    Image.fromarray(np.full((149, 203), 100 * 257, np.uint16)).save(tmp_path / "images/0.png")
    assert (developed(tmp_path, 64)[1][0] == 100 / 255).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda folder: Image.new("RGB", (100, 100)).save(folder / "images/frame_00002.png"), "00002.png is 100 x 100"),
        (lambda folder: (folder / "images/frame_00002.png").write_text("version git-lfs"), "00002.png cannot be read"),
        (lambda folder: (folder / "sparse_pc.ply").write_text("ply\n"), "sparse_pc.ply is not a point cloud"),
        ({"camera_model": "EQUIRECTANGULAR"}, "lens that is not supported: EQUIRECTANGULAR"),
        ({"k4": 0.1}, "lens that is not supported: OPENCV with k4"),
        ({"fl_x": 0}, "impossible pose, focal length"),
    ],
)
def test_what_cannot_be_used_is_named(tmp_path, rabbit, change, cause):
    captures.write_nerfstudio(tmp_path, rabbit, CAMERAS)
    if callable(change):
        change(tmp_path)
    else:
        file = tmp_path / "transforms.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        developed(tmp_path)


def test_photos_beyond_the_memory_bound_are_read_back_from_disk(tmp_path, rabbit, monkeypatch):
    captures.write_colmap(tmp_path, rabbit, CAMERAS, NAMES)
    monkeypatch.setattr(album, "HELD_BYTES", 3 * 203 * 149)
    photos = album.Album(read_capture(tmp_path, 203).shots, 203, tmp_path, torch.device("cpu"), no_tick)
    assert len(list(tmp_path.glob("*.npy"))) == 3
    assert all(torch.equal(photos[index], photo) for index, photo in enumerate(developed(tmp_path)[1]))


def test_without_tracks_hidden_points_are_filtered_out(rabbit):
    camera, points = CAMERAS[0], captures.some_points(rabbit)
    seen = keypoints(Points(points.means, points.colours), camera, render(rabbit, camera).rgb[0])
    visible = captures.sees(camera, points.means)
    kept = torch.isin(camera.project(points.means)[1][0], seen.depths)
    far_behind = trace(camera.positions, points.means - camera.positions)[0] < 0.9
    assert far_behind.float().mean() > 0.25 and far_behind[kept].float().mean() < 0.1
    assert kept[visible].float().mean() > 0.7


def test_keypoints_count_for_less_the_worse_they_reproject():
    points = Points(torch.zeros(2, 3), errors=torch.tensor([0.5, 1.5]), tracks={"view_000": torch.arange(2)})
    weights = keypoints(points, CAMERAS[0], torch.zeros(3, 1, 1)).weights
    torch.testing.assert_close(weights, torch.tensor([-0.25, -2.25]).softmax(0))


def test_photos_of_one_name_in_several_folders_stay_apart(tmp_path, rabbit):
    names = ["left/0.png", "left/1.png", "right/0.png", "right/1.png"]
    captures.write_colmap(tmp_path, rabbit, CAMERAS, names)
    frames = captures.frames_of(CAMERAS, [f"images\\{name}" for name in names])
    (tmp_path / "transforms.json").write_text(json.dumps({"fl_x": float(CAMERAS.intrinsics[0, 0]), "frames": frames}))
    assert assert_shows(rabbit, tmp_path).names == tuple(names)


def test_a_dense_cloud_gives_a_view_a_bounded_number_of_keypoints():
    cloud = Points(0.01 * torch.randn(500_000, 3, generator=torch.Generator().manual_seed(0)))
    assert 20_000 < len(keypoints(cloud, CAMERAS[0], torch.zeros(3, 1, 1))) <= 40_000
