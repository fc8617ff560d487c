import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import av
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import gs_syncnoise
from gs_syncnoise import InputError, TrainSettings, edit, load, load_cameras, train, train_scene
from gs_syncnoise.fitting.training import Trainer
from gs_syncnoise.formats.captures import read_capture
from gs_syncnoise.pipeline import resuming
from gs_syncnoise.raster.render import render
from gs_syncnoise.scene.sample import true_depth
from tests import captures
from tests.scenes import Move, psnr, random_splats, same_bits

CAMERAS = captures.shoot()
QUICK = TrainSettings(steps=60, size=48, max_splats=2000, lpips=False)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("gs_syncnoise.views.sfm.user_cache_path", lambda *_, **__: tmp_path / "cache")


@pytest.fixture(scope="module")
def capture(tmp_path_factory, rabbit):
    folder = tmp_path_factory.mktemp("capture")
    captures.write_llff(folder, rabbit, CAMERAS)
    return folder


@pytest.fixture(scope="module")
def textured():
    return gs_syncnoise.sample_scene()


def run_train(data, out, *flags):
    sizes = ["--steps", "60", "--size", "48", "--max-splats", "2000", "--no-lpips"]
    return train.main(["--data", str(data), "--out", str(out), *sizes, *flags])


def test_the_command_writes_a_scene_in_the_captures_frame_whose_cameras_edit_finds(capture, rabbit, tmp_path, capsys):
    assert run_train(capture, tmp_path / "my scene.ply", "--steps", "200") == 0
    output = capsys.readouterr()
    assert output.out == f"{tmp_path / 'my scene.ply'}\n" and "On the 2 held-out photos: PSNR" in output.err
    assert {path.name for path in tmp_path.iterdir()} == {"my scene.ply", "my scene.json", "my scene.html"}
    splats, views = load(tmp_path / "my scene.ply"), CAMERAS.resized(48)
    assert 1500 < len(splats) <= 2000 and splats.degree == 3 and splats.sh_rest.any()
    assert (
        psnr(render(splats, views).rgb, torch.nn.functional.adaptive_avg_pool2d(render(rabbit, CAMERAS).rgb, (35, 48)))
        > 26
    )
    torch.testing.assert_close(load_cameras(tmp_path / "my scene.json").world_to_camera, CAMERAS.world_to_camera)

    record, page = ((tmp_path / f"my scene.{suffix}").read_text("utf-8") for suffix in ("json", "html"))
    assert str(tmp_path.parent) not in record + page
    record = json.loads(record)
    assert record["held_out"] == ["IMG_4026.JPG", "IMG_4034.JPG"] and record["scores"]["psnr"] > 25
    assert record["curves"]["photo_loss"][-1][1] < record["curves"]["photo_loss"][0][1] / 4
    assert page.count("<polyline") == 4 and page.count("<img") == 6
    assert edit.main(["--ply", str(tmp_path / "my scene.ply"), "--prompt", "x", "--size", "32", "--dry-run"]) == 0
    assert "Using the cameras in" in capsys.readouterr().err


def test_held_out_photos_play_no_part(capture, tmp_path):
    shutil.copytree(capture, tmp_path / "copy")
    Image.new("RGB", (51, 37), "blue").save(tmp_path / "copy/images_4/image008.png")
    first, second = (train_scene(folder, QUICK) for folder in (capture, tmp_path / "copy"))
    assert same_bits(first.splats, second.splats) and first.facts["scores"]["psnr"] > second.facts["scores"]["psnr"] + 5


def test_the_depth_loss_brings_depth_nearer_the_truth(capture):
    errors, views = [], CAMERAS.resized(48)
    for weight in (0, QUICK.depth_weight):
        splats = train_scene(capture, replace(QUICK, steps=200, depth_weight=weight)).splats
        truth = true_depth(views)
        errors.append((render(splats, views).depth / truth - 1).abs()[truth.isfinite()].median())
    assert errors[1] < 0.8 * errors[0]


def test_the_result_does_not_depend_on_the_captures_unit_or_frame(capture):
    given, move = read_capture(capture, 48), Move(2)
    shots = [
        replace(
            shot,
            rotation=move.rotation.as_matrix() @ shot.rotation,
            position=move.points(torch.tensor(shot.position).float()).numpy(),
        )
        for shot in given.shots
    ]
    moved = replace(given, shots=shots, points=replace(given.points, positions=move.points(given.points.positions)))
    own, other = (train_scene(version, QUICK).facts["scores"]["psnr"] for version in (given, moved))
    assert other == pytest.approx(own, abs=0.5)


@pytest.mark.parametrize("write", [captures.write_mipnerf360, captures.write_nerfstudio])
def test_other_layouts_train_and_missing_photos_are_counted(tmp_path, rabbit, write, capsys):
    write(tmp_path, rabbit, CAMERAS)
    for folder in tmp_path.glob("images*"):
        sorted(folder.iterdir())[3].unlink()
    trained = train_scene(tmp_path, QUICK)
    assert "1 of 9 photos are missing" in capsys.readouterr().err
    assert len(trained.cameras) == 8 and trained.facts["scores"]["psnr"] > 21


def test_a_stopped_run_goes_on_to_the_same_bits(capture, tmp_path, monkeypatch):
    whole, advance, file, taken = train_scene(capture, QUICK), Trainer.advance, tmp_path / "run.checkpoint", []

    def until_stopped(self, state):
        taken.append(state.step)
        if len(taken) == 26:
            raise KeyboardInterrupt
        advance(self, state)

    monkeypatch.setattr(Trainer, "advance", until_stopped)
    monkeypatch.setattr(resuming, "INTERVAL", 0)
    monkeypatch.setattr(resuming, "_SHARE", 1e9)
    with pytest.raises(KeyboardInterrupt):
        train_scene(capture, QUICK, checkpoint=file)
    kept = file.read_bytes()
    with pytest.raises(InputError, match=r"differs from this one \(steps was 60\)"):
        train_scene(capture, replace(QUICK, steps=70), checkpoint=file)
    assert file.read_bytes() == kept
    resumed = train_scene(capture, QUICK, checkpoint=file)
    assert taken[26:] == list(range(25, 60)) and same_bits(resumed.splats, whole.splats)
    assert train_scene(capture, replace(QUICK, steps=3), checkpoint=file, overwrite=True).settings.steps == 3
    file.write_bytes(kept[:1000])
    with pytest.raises(InputError, match=r"run\.checkpoint cannot be read as a gs-syncnoise checkpoint"):
        train_scene(capture, QUICK, checkpoint=file)


def test_a_version_1_checkpoint_opens(tmp_path):
    names, splats = ("means", "wxyz", "log_scales", "logit_opacities", "sh_dc", "sh_rest"), random_splats(4)
    tensors = {
        f"{group}.{name}": getattr(splats, name).clone() for group in ("free", "slopes", "squares") for name in names
    }
    tensors |= {"origins": torch.ones(4, 3), "units": torch.full((4, 1), 2.0), "steps": torch.full((6,), 7.0)}
    facts = {"identity": {"steps": 60}, "seeds": 3, "step": 7, "curves": {"splats": [[1, 3]]}}
    save_file(
        tensors, tmp_path / "a", {"format": "gs-syncnoise checkpoint", "version": "1", "facts": json.dumps(facts)}
    )
    state = resuming.Checkpoints(tmp_path / "a", {"steps": 60}).resume(torch.device("cpu"), overwrite=False)
    assert state.step == 7 and same_bits(state.descent.splats, replace(splats, means=1 + 2 * splats.means))


@pytest.mark.slow
def test_a_killed_command_resumes(capture, tmp_path, capsys):
    flags = ["--data", str(capture), "--out", str(tmp_path / "a.ply"), "--size", "32", "--max-splats", "300"]
    flags += ["--steps", "300", "--no-lpips"]
    eager = (
        "from gs_syncnoise import train; from gs_syncnoise.pipeline import resuming as r; r.INTERVAL = 0; train.main()"
    )
    with subprocess.Popen([sys.executable, "-c", eager, *flags]) as process:
        while process.poll() is None and not (tmp_path / "a.checkpoint").exists():
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "a.ply").exists()
    assert train.main(flags) == 0 and "Resuming from step" in capsys.readouterr().err
    assert len(load(tmp_path / "a.ply")) <= 300 and not (tmp_path / "a.checkpoint").exists()


def test_poses_without_points_are_triangulated_and_alpha_is_learnt(tmp_path, textured):
    cameras = captures.shoot(6, (400, 300), 40)
    captures.write_blender(tmp_path, textured, cameras)
    trained, views = train_scene(tmp_path, replace(QUICK, steps=150)), cameras.resized(48)
    assert "triangulated" in trained.facts["notes"][0] and len(trained.facts["notes"]) == 3
    frames, truth = render(trained.splats, views), true_depth(views)
    assert (frames.depth / truth - 1).abs()[truth.isfinite()].median() < 0.02
    assert (frames.alpha - truth.isfinite().float()).abs().mean() < 0.04


def test_photos_with_no_texture_start_from_random_points(tmp_path, capsys):
    captures.write_blender(tmp_path, gs_syncnoise.sample_scene(0.15), captures.shoot(9, (48, 36), 360))
    assert train_scene(tmp_path, replace(QUICK, steps=150)).facts["scores"]["psnr"] > 20
    assert "starts from random ones" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("filmed", [False, True])
def test_photos_or_a_video_get_poses_which_are_kept_for_next_time(tmp_path, textured, filmed, capsys):
    cameras, data = captures.shoot(7, (480, 360), 45), tmp_path / "data"
    photos = [captures.photograph(textured, camera) for camera in cameras]
    data.mkdir()
    if filmed:
        with av.open(data / "My Walk.MOV", "w", format="mov") as container:
            stream = container.add_stream("libx264", 3, width=480, height=360, options={"crf": "10"})
            for frame in [*map(av.VideoFrame.from_image, photos), None]:
                container.mux(stream.encode(frame))
    else:
        for index, photo in enumerate([*photos, Image.new("RGB", (480, 360))]):
            photo.save(data / f"my photo {index}.PNG")
    before = set(data.iterdir())
    for name in ("a", "b"):
        assert run_train(data, tmp_path / f"{name}.ply") == 0
        messages = capsys.readouterr().err
        assert ("registered 7 of 7 frames" if filmed else "registered 7 of 8 photos") in messages
        assert ("Finding features" in messages) == (name == "a")
    assert set(data.iterdir()) == before and same_bits(load(tmp_path / "a.ply"), load(tmp_path / "b.ply"))
    found, true = (torch.pdist(views.positions) for views in (load_cameras(tmp_path / "a.json"), cameras))
    torch.testing.assert_close(found / found.max(), true / true.max(), atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (None, "does not exist"),
        (["notes.txt", "a.heic"], "no poses and no JPEG"),
        (["a.jpg", "b.jpg"], "2 photos, which is too few views"),
        (["a.jpg", "b.jpg", "c.jpg"], "registered 0 of 3 photos"),
        (["walk.mp4"], "walk.mp4 is not a video, or is damaged"),
    ],
)
def test_what_cannot_be_trained_is_refused_with_its_cause(tmp_path, files, cause, capsys):
    for name in files or ():
        (tmp_path / "data").mkdir(exist_ok=True)
        Image.new("RGB", (64, 48)).save(tmp_path / "data" / name, "JPEG" if name.endswith("jpg") else "BMP")
    if files == ["walk.mp4"]:
        (tmp_path / "data/walk.mp4").write_text("not a video")
    assert run_train(tmp_path / "data", tmp_path / "out/scene.ply") == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_captures_own_files_are_never_replaced(tmp_path, rabbit, capsys):
    captures.write_nerfstudio(tmp_path, rabbit, CAMERAS[:3])
    for name in ("transforms.ply", "sparse_pc.ply"):
        assert run_train(tmp_path, tmp_path / name, "--overwrite") == 2
        assert "is an input" in capsys.readouterr().err
    assert run_train(tmp_path, tmp_path / "scene.ply", "--hold-out", "1") == 2


@pytest.mark.hub
def test_lpips_is_scored(capture):
    rough, fair = (train_scene(capture, replace(QUICK, steps=steps, lpips=True)).facts["scores"] for steps in (1, 60))
    assert 0 < fair["lpips"] < rough["lpips"] and rough["ssim"] < fair["ssim"] < 1


@pytest.mark.parametrize(
    ("name", "least"), [("bear", 15), ("garden", 16.5), ("fern", 24), ("door", 28), ("figurine", 15)]
)
def test_real_captures(data, name, least):
    assert train_scene(data / "captures" / name, replace(QUICK, steps=100)).facts["scores"]["psnr"] > least


@pytest.mark.gpu
def test_a_gpu_trains_as_well_as_the_cpu(capture):
    on_cpu, on_gpu = (train_scene(capture, QUICK, device=name).facts["scores"]["psnr"] for name in ("cpu", "cuda"))
    assert on_gpu == pytest.approx(on_cpu, abs=0.5)
