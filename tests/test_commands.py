import json
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from PIL import Image

import gs_syncnoise
from gs_syncnoise import edit, render
from gs_syncnoise.__main__ import COMMANDS
from gs_syncnoise.formats.cameras import camera_records
from gs_syncnoise.models.phrases import POCKET
from gs_syncnoise.scene.sample import true_depth
from tests.scenes import Move, orbit, red_share, unseen

QUICK = ["--model", "pocket", "--preset", "preview", "--size", "64", "--views", "3", "--together.steps", "3"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, rabbit_file):
    """Works in a folder that holds scene.ply and views.json."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(rabbit_file, "scene.ply")
    (tmp_path / "views.json").write_text(json.dumps(camera_records(orbit(4, 64))))
    return tmp_path


def run_edit(*flags, prompt="make it red"):
    return edit.main(["--ply", "scene.ply", "--prompt", prompt, *QUICK, *flags])


def names(folder):
    return {path.name for path in folder.iterdir()} - {"scene.ply", "views.json"}


def elements(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page.read_text("utf-8"))
    return found


def test_a_bare_file_gives_a_scene_a_record_and_a_page(folder, capsys):
    assert run_edit() == 0
    output = capsys.readouterr()
    assert output.out == "scene-make-it-red.ply\n"
    assert "Using the pocket editor" in output.err and "Denoising together" in output.err
    assert names(folder) == {f"scene-make-it-red.{suffix}" for suffix in ("ply", "json", "html")}
    assert red_share(gs_syncnoise.load("scene-make-it-red.ply"), unseen()) > 0.97

    record = json.loads((folder / "scene-make-it-red.json").read_text())
    assert record["unet_forwards"] == 3 * 3 * 3 and len(record["cameras"]) == record["settings"]["views"] == 3
    assert record["versions"]["torch"] in torch.__version__ and record["peak_memory_bytes"]["cpu"] > 10**8
    assert record["seconds"]["Denoising together"] > 0
    sources = [
        attributes["src"] for _, attributes in elements(folder / "scene-make-it-red.html") if "src" in attributes
    ]
    assert len(sources) == 3 * 2 + 3 * 3 and all(source.startswith("data:image/jpeg") for source in sources)


def test_a_second_run_takes_a_free_name_and_a_later_edit_reuses_the_cameras(folder, capsys):
    for _ in range(2):
        assert run_edit("--cameras", "views.json", "--quiet") == 0
    assert capsys.readouterr() == ("scene-make-it-red.ply\nscene-make-it-red-2.ply\n", "")
    assert run_edit("--ply", "scene-make-it-red.ply", "--dry-run") == 0
    assert "Using the cameras in scene-make-it-red.json" in capsys.readouterr().err


def test_a_trainers_cameras_are_used_and_that_is_said(folder, capsys):
    (folder / "point_cloud/iteration_7000").mkdir(parents=True)
    shutil.move("views.json", "cameras.json")
    assert run_edit("--ply", shutil.move("scene.ply", "point_cloud/iteration_7000/point_cloud.ply"), "--dry-run") == 0
    assert f"Using the cameras in {folder / 'cameras.json'}" in capsys.readouterr().err


def test_strength_zero_writes_the_input_again(folder):
    assert run_edit("--cameras", "views.json", "--strength", "0", "--out", "same.ply") == 0
    assert (folder / "same.ply").read_bytes() == (folder / "scene.ply").read_bytes()


def test_a_dry_run_loads_no_model_and_keeps_users_text_as_text(folder, capsys):
    prompt = "<script>alert(1)</script> ../{{ 7 * 7 }} 秋"
    assert run_edit("--dry-run", "--model", "./no/such/model", prompt=prompt) == 0
    page = folder / capsys.readouterr().out.strip()
    assert (
        names(folder) == {page.name, page.with_suffix(".json").name}
        and page.name == "scene-script-alert-1-script-7-7-秋.dry-run.html"
    )
    tags = [tag for tag, _ in elements(page)]
    assert "script" not in tags and tags.count("img") == 3 and "{{ 7 * 7 }} 秋" in page.read_text("utf-8")


def test_flags_override_the_file_which_overrides_the_preset(folder):
    (folder / "mine.toml").write_bytes(b"\xef\xbb\xbfviews = 9\r\ntext-guidance = 3\r\n[fit]\r\nsolve_steps = 5\r\n")
    assert run_edit("--config", "mine.toml", "--cameras", "views.json", "--dry-run", "--out", "a.ply") == 0
    settings = json.loads((folder / "a.dry-run.json").read_text())["settings"]
    assert (settings["views"], settings["text_guidance"], settings["fit"]["solve_steps"], settings["fit"]["split"]) == (
        3,
        3,
        5,
        0,
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--ply", "absent.ply"], "absent.ply does not exist"),
        (["--ply", "cut.ply"], "cut.ply is cut off"),
        (["--prompt", " "], "prompt is empty"),
        (["--prompt", "make it a panda"], "does not know"),
        (["--cameras", "absent.json"], "absent.json cannot be read"),
        (["--cameras", "far.json"], "scene.ply with far.json: the cameras see 0% of the detail"),
        (["--cameras", "far.json", "--trust-cameras"], "scene.ply with far.json: the cameras see nothing"),
        (["--model", "./no/such/model"], "editor ./no/such/model could not be loaded"),
        (["--config", "typo.toml"], "typo.toml: there is no setting fit.stepz. The nearest is fit.steps"),
        (["--config", "cut.ply"], "cut.ply is not TOML"),
        (["--strength", "2"], "strength cannot be 2.0"),
        (["--anchors.start", "-1"], "start cannot be -1"),
        (["--text-guidance", "nan"], "text_guidance cannot be nan"),
        (["--up", "0", "0", "0"], "direction cannot be 0 0 0"),
        (["--source-caption", "a rabbit"], "give both"),
        (["--device", "tpu"], "--device tpu is not supported"),
        (["--out", "cut.ply"], "cut.ply already exists"),
        (["--out", "far.ply"], "far.json already exists"),
        (["--out", "scene.ply", "--overwrite"], "scene.ply is an input"),
        (["--out", "views.ply", "--cameras", "views.json", "--overwrite"], "views.json is an input"),
        (["--out", "cut.ply/new.ply"], "cannot be written"),
        (["--out", "new.sog"], "written as .compressed.ply, .ply"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_gets_one_message_and_no_output(folder, capsys, flags, message):
    (folder / "cut.ply").write_bytes((folder / "scene.ply").read_bytes()[:5000])
    (folder / "typo.toml").write_text("[fit]\nstepz = 3")
    far = Move(0).cameras(orbit(3, 64))
    (folder / "far.json").write_text(json.dumps(camera_records(far)))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert run_edit("--cameras", "views.json", "--quiet", *flags) == 2
    output = capsys.readouterr()
    assert output.out == "" and output.err.startswith("error: ") and message in output.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_model_that_only_gives_nan_fails_with_no_output(folder, capsys, tmp_path_factory):
    model = shutil.copytree(POCKET, tmp_path_factory.mktemp("model") / "broken")
    config = json.loads((model / "vae/config.json").read_text())
    (model / "vae/config.json").write_text(json.dumps(config | {"scaling_factor": 0}))
    assert run_edit("--cameras", "views.json", "--model", str(model)) == 1
    assert "black or not finite" in capsys.readouterr().err and not names(folder)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_does_not_wait_for_torch(command):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "gs_syncnoise", command, "--help"], capture_output=True, text=True
    )
    assert result.returncode == 0 and "--overwrite" in result.stdout
    assert "| torch" not in result.stderr and "tyro" in result.stderr


def test_stills_and_depth(folder):
    flags = ["--ply", "scene.ply", "--out", "stills", "--cameras", "views.json", "--size", "128", "--depth"]
    assert render.main(flags) == 0
    assert len(names(folder / "stills")) == 12 and Image.open("stills/view_001.png").size == (128, 128)
    depth, true = np.load("stills/view_001.depth.npy"), true_depth(orbit(4, 128))[1, 0].numpy()
    assert np.median(np.abs(depth / true - 1)[np.isfinite(true)]) < 0.03 and depth[0, 0] == 0
    assert render.main(flags) == 2 and render.main([*flags, "--overwrite"]) == 0


def test_camera_names_cannot_leave_the_folder_or_collide(folder):
    records = camera_records(orbit(4, 64))
    for record, name in zip(records, ["../../up.jpg", "a.JPG", "A.png", ""], strict=True):
        record["img_name"] = name
    (folder / "views.json").write_text(json.dumps(records))
    assert render.main(["--ply", "scene.ply", "--out", "stills", "--cameras", "views.json", "--size", "32"]) == 0
    assert names(folder) == {"stills"} and len({name.lower() for name in names(folder / "stills")}) == 4


def test_a_turntable_video_goes_round_the_scene():
    assert render.main(["--ply", "scene.ply", "--out", "turn.mp4", "--size", "65", "--views", "12"]) == 0
    with av.open("turn.mp4") as video:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode()]).astype(float)
    assert frames.shape == (12, 64, 64, 3) and frames.mean((1, 2, 3)).min() > 15
    assert np.abs(frames[6] - frames[0]).mean() > np.abs(frames[11] - frames[0]).mean() > 1


def test_render_views_gives_a_turntable_or_the_cameras_views(rabbit):
    assert gs_syncnoise.render_views(rabbit, views=3, size=40).rgb.shape == (3, 3, 40, 40)
    assert gs_syncnoise.render_views(rabbit, orbit(2, 48)).depth.shape == (2, 1, 48, 48)


def test_the_example_in_the_python_manual_runs(folder, rabbit, monkeypatch, capsys):
    monkeypatch.setattr(gs_syncnoise, "sample_scene", lambda: rabbit)
    manual = (Path(__file__).parents[1] / "docs/python.md").read_text("utf-8")
    exec(manual.split("```python")[1].split("```")[0], {})
    assert names(folder) == {"lava.ply", "half-lava.ply"}
    assert capsys.readouterr().out == "torch.Size([8, 3, 128, 128]) 288\n"
