"""Captures of the sample scene, written as each tool lays them out."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pycolmap
import torch
import torch.nn.functional as F
from PIL import Image
from plyfile import PlyData, PlyElement

from gs_syncnoise.raster.render import render
from gs_syncnoise.scene.sample import trace
from gs_syncnoise.support.pictures import to_image
from tests.scenes import orbit


def shoot(count=9, size=(203, 149), degrees=100):
    """Cameras whose sizes do not divide evenly."""
    cameras = orbit(count, size[0], degrees=degrees, distance=2.3, height=1.7)
    intrinsics = cameras.intrinsics.clone()
    intrinsics[:, 3] = size[1] / 2
    return replace(cameras, intrinsics=intrinsics, sizes=torch.tensor([size] * count))


def lens_of(camera, model="PINHOLE", distortion=(), number=1):
    fx, fy, cx, cy = camera.intrinsics[0].tolist()
    focal = [fx] if model.startswith("SIMPLE") else [fx, fy]
    size = {"width": camera.width, "height": camera.height}
    return pycolmap.Camera(camera_id=number, model=model, params=[*focal, cx, cy, *distortion], **size)


def photograph(splats, camera, lens=None):
    """Through a COLMAP lens, if one is given."""
    if lens is None or lens.model_name == "PINHOLE":
        return to_image(render(splats, camera).rgb[0])
    wide = replace(camera, intrinsics=camera.intrinsics + F.pad(camera.sizes / 2, (2, 0)), sizes=2 * camera.sizes)
    pixels = torch.cartesian_prod(torch.arange(lens.height), torch.arange(lens.width)).flip(1) + 0.5
    places = (
        torch.tensor(lens.cam_from_img(pixels.double().numpy())).float() * wide.intrinsics[:, :2]
        + wide.intrinsics[:, 2:]
    )
    grid = (2 * places / wide.sizes - 1).view(1, lens.height, lens.width, 2)
    return to_image(F.grid_sample(render(splats, wide).rgb, grid, "bicubic", align_corners=False)[0])


def sees(camera, points):
    pixels = camera.project(points)[0][0]
    unhidden = trace(camera.positions, points - camera.positions)[0] > 0.99
    return unhidden & ((pixels > 0) & (pixels < camera.sizes)).all(1)


def some_points(splats):
    return splats[:: len(splats) // 1500]


def write_colmap(folder, splats, cameras, names, model="PINHOLE", distortion=(), place="sparse/0", binary=True):
    """Photos in `images`, and a model with true tracks."""
    points, built = some_points(splats), pycolmap.Reconstruction()
    tracks = [pycolmap.Track() for _ in range(len(points))]
    for number, (camera, name) in enumerate(zip(cameras, names, strict=True), 1):
        lens, rows = lens_of(camera, model, distortion, number), sees(camera, points.means).nonzero()[:, 0].tolist()
        (folder / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        photograph(splats, camera, lens).save(folder / "images" / name, quality=97, subsampling=0)
        built.add_camera_with_trivial_rig(lens)
        keypoints = camera.project(points.means[rows])[0][0].double().numpy()
        image = pycolmap.Image(name=name, keypoints=keypoints, camera_id=number, image_id=number)
        built.add_image_with_trivial_frame(image, pycolmap.Rigid3d(camera.world_to_camera[0, :3].double().numpy()))
        for index, row in enumerate(rows):
            tracks[row].add_element(number, index)
    for position, colour, track in zip(points.means, points.colours, tracks, strict=True):
        if track.length() > 1:
            built.points3D[
                built.add_point3D(position.double().numpy(), track, (255 * colour).byte().numpy())
            ].error = 0.5
    (folder / place).mkdir(parents=True)
    (built.write_binary if binary else built.write_text)(folder / place)
    for newer in [*(folder / place).glob("rigs.*"), *(folder / place).glob("frames.*")]:
        newer.unlink()


def write_reduced(folder, factors, rename=None):
    """As ImageMagick's percentage resize does, which rounds to the nearest pixel."""
    for factor in factors:
        (folder / f"images_{factor}").mkdir()
        for index, file in enumerate(sorted((folder / "images").iterdir())):
            with Image.open(file) as image:
                reduced = image.resize([int(side / factor + 0.5) for side in image.size], Image.Resampling.LANCZOS)
            reduced.save(folder / f"images_{factor}" / (rename or file.name).format(index), quality=97, subsampling=0)


def write_poses_bounds(folder, cameras):
    right, down, forward = cameras.axes.unbind(1)
    lens = torch.cat([cameras.sizes.flip(1), cameras.intrinsics[:, :1]], 1)
    matrices = torch.stack([down, right, -forward, cameras.positions, lens], 2).flatten(1)
    np.save(folder / "poses_bounds.npy", F.pad(matrices, (0, 2), value=1).double().numpy())


def write_llff(folder, splats, cameras):
    """The official download of an LLFF scene."""
    names = [f"IMG_{4026 + index}.JPG" for index in range(len(cameras))]
    write_colmap(folder, splats, cameras[range(len(names))[::-1]], names[::-1], "SIMPLE_RADIAL", (0.02,))
    write_reduced(folder, (4, 8), "image{:03d}.png")
    write_poses_bounds(folder, cameras)
    for name in ("database.db", "sparse/0/project.ini", "simplices.npy", "trimesh.png"):
        (folder / name).touch()


def write_mipnerf360(folder, splats, cameras):
    """The official download of a Mip-NeRF 360 scene."""
    write_colmap(folder, splats, cameras, [f"DSC0{7956 + index}.JPG" for index in range(len(cameras))])
    write_reduced(folder, (2, 4, 8))
    write_poses_bounds(folder, cameras)


def frames_of(cameras, names):
    poses = cameras.world_to_camera.inverse() * torch.tensor([1, -1, -1, 1])
    return [{"file_path": name, "transform_matrix": pose.tolist()} for name, pose in zip(names, poses, strict=True)]


def write_nerfstudio(folder, splats, cameras, model="OPENCV", **terms):
    names = [f"frame_{index + 1:05d}.png" for index in range(len(cameras))]
    order = ("k1", "k2", "k3", "k4") if "FISHEYE" in model else ("k1", "k2", "p1", "p2")
    write_colmap(folder, splats, cameras, names, model, [terms.get(term, 0) for term in order])
    shutil.rmtree(folder / "sparse")
    points = some_points(splats)
    columns = [*points.means.T.numpy(), *(255 * points.colours).byte().T.numpy()]
    rows = np.rec.fromarrays(columns, names="x,y,z,red,green,blue")
    PlyData([PlyElement.describe(rows, "vertex")], text=True).write(folder / "sparse_pc.ply")
    lens = dict(zip(("fl_x", "fl_y", "cx", "cy"), cameras.intrinsics[0].tolist(), strict=True))
    content = {"w": cameras.width, "h": cameras.height, **lens, **terms, "camera_model": model}
    content |= {"ply_file_path": "sparse_pc.ply", "frames": frames_of(cameras, [f"images/{name}" for name in names])}
    (folder / "transforms.json").write_text(json.dumps(content))


def write_blender(folder, splats, cameras):
    """RGBA, with a garish colour under the transparent parts, and no points."""
    (folder / "train").mkdir(parents=True)
    frames = render(splats, cameras)
    colours = (frames.rgb / frames.alpha).where(frames.alpha > 0.01, torch.tensor([1.0, 0, 1]).view(3, 1, 1))
    for index, picture in enumerate(torch.cat([colours, frames.alpha], 1)):
        to_image(picture).save(folder / f"train/r_{index}.png")
    angle = 2 * float((cameras.width / 2 / cameras.intrinsics[0, 0]).atan())
    names = [f"./train/r_{index}" for index in range(len(cameras))]
    (folder / "transforms_train.json").write_text(
        json.dumps({"camera_angle_x": angle, "frames": frames_of(cameras, names)})
    )
