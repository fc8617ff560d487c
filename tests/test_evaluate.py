"""The `evaluate` command: which views it scores, and what it says."""

import json
import shutil
from pathlib import Path

import open_clip
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import gs_syncnoise as gs
from gs_syncnoise import edit, evaluate, render
from gs_syncnoise.formats.cameras import camera_records
from gs_syncnoise.metrics.measures import MEASURES
from gs_syncnoise.views.paths import views_between
from tests.scenes import orbit, tinted, true_rows

QUICK = ["--size", "64", "--views", "8", "--clip-model", "off", "--iqa-model", "off", "--quiet"]
EDIT = "--ply scene.ply --model pocket --preset preview --size 32 --together.steps 1 --quiet --prompt red"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, rabbit, rabbit_file):
    monkeypatch.chdir(tmp_path)
    shutil.copy(rabbit_file, "scene.ply")
    gs.save(tinted(rabbit, (1.5, 0.2, 0.2), true_rows(rabbit)), "red.ply")
    gs.save_selection(true_rows(rabbit).float(), rabbit, "rabbit.sel")
    Path("views.json").write_text(json.dumps(camera_records(orbit(12, 64, degrees=150))))
    return tmp_path


def scored(original="scene.ply", edited="red.ply", *flags):
    flags = ["--original", original, "--edited", edited, *QUICK, "--out", "out.json", "--overwrite", *flags]
    assert evaluate.main(flags) == 0
    return json.loads(Path("out.json").read_text())


def stills(scene, out, *flags):
    assert render.main(["--ply", scene, "--out", out, "--cameras", "views.json", "--size", "64", *flags]) == 0
    return sorted(Path(out).glob("view_???.png"))


def eyes(record):
    return torch.tensor([camera["position"] for camera in record["cameras"]])


def test_a_table_and_a_record_with_a_reason_for_each_missing_measure(folder, capsys):
    for _ in range(2):
        assert evaluate.main(["--original", str(folder / "scene.ply"), "--edited", "red.ply", *QUICK]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert (lines[len(MEASURES)], lines[-1]) == ("red.scores.json", "red-2.scores.json")
    record = json.loads(text := Path("red.scores.json").read_text())
    assert (record["format"], record["version"], record["size"]) == ("gs-syncnoise scores", 1, [64, 64])
    assert record["views"] == [camera["img_name"] for camera in record["cameras"]] and len(record["views"]) == 8
    assert list(record["scores"]) == list(MEASURES) and str(folder) not in text
    assert {name for name, value in record["scores"].items() if value is None} == set(record["missing"])
    assert "--selection" in record["missing"]["change_outside"] and "pyiqa" in record["missing"]["musiq"]
    for line, (name, measure) in zip(lines, MEASURES.items(), strict=False):
        assert line.startswith(measure.title) and measure.text(record["scores"][name]) in line
        assert record["missing"].get(name, "") in line


def test_a_model_in_a_folder_is_used_and_one_that_will_not_load_costs_only_its_measures(folder):
    config = {
        "embed_dim": 8,
        "vision_cfg": {"image_size": 32, "patch_size": 16, "layers": 1, "width": 64},
        "text_cfg": {"layers": 1, "width": 8, "heads": 1},
    }
    (model := folder / "tiny").mkdir()
    (model / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    record = scored("scene.ply", "red.ply", "--clip-model", "tiny")
    assert "tiny could not be loaded" in record["missing"]["clip_score"] and record["scores"]["detail_kept"] > 0.5

    save_file(open_clip.CLIP(**config).state_dict(), model / "open_clip_model.safetensors")
    record = scored("scene.ply", "red.ply", "--clip-model", str(model), "--iqa-model", "tiny", "--target-caption", "a")
    assert record["models"] == {"clip": "tiny"} and -1 < record["scores"]["clip_score"] < 1
    assert "--source-caption" in record["missing"]["clip_direction"] and "ResNet" in record["missing"]["clip_iqa"]
    assert "No two views in a row changed" in str(scored("scene.ply", "scene.ply", "--clip-model", "tiny")["missing"])


def test_the_views_that_an_edit_used_are_never_scored():
    def gap(record, run):
        return float(torch.cdist(eyes(record), eyes(json.loads(Path(run).read_text()))).min())

    captions = "--source-caption before --target-caption after"
    assert edit.main(f"{EDIT} --cameras views.json --views 5 --out some.ply {captions}".split()) == 0
    record = scored("scene.ply", "some.ply", "--cameras", "views.json")
    assert len(record["views"]) == 7 and gap(record, "some.json") > 0.5
    assert record["settings"]["target_caption"] == "after"

    assert edit.main(f"{EDIT} --cameras views.json --views 12 --out all.ply".split()) == 0
    record = scored("scene.ply", "all.ply", "--cameras", "views.json")
    assert len(record["views"]) == 8 and gap(record, "all.json") > 0.1
    assert scored("scene.ply", "some.ply", "--cameras", "views.json", "--between")["cameras"] == record["cameras"]

    assert edit.main(f"{EDIT} --out placed.ply".split()) == 0
    assert gap(scored("scene.ply", "placed.ply"), "placed.json") > 0.01


def test_views_between_follow_a_shuffled_capture_and_skip_its_jumps():
    arcs = orbit(36, 64)[[*range(8), *range(18, 26)]]
    views = views_between(arcs[[0, *(torch.randperm(15, generator=torch.Generator().manual_seed(0)) + 1).tolist()]], 28)
    nearest = torch.cdist(views.positions, arcs.positions).amin(1)
    assert nearest.min() > 0.1 and nearest.max() < 0.27
    assert int((views.positions.diff(dim=0).norm(dim=1) > 0.4).sum()) == 1
    assert (views.project(torch.tensor([[0, -0.6, 0]]))[0] - 32).abs().max() < 0.5


def test_pictures_score_as_the_files_that_they_were_drawn_from():
    stills("scene.ply", "before", "--depth"), stills("red.ply", "after")
    given = ("--cameras", "views.json", "--selection", "rabbit.sel")
    files, mixed = scored("scene.ply", "red.ply", *given), scored("scene.ply", "after", *given)
    assert mixed["scores"] == pytest.approx(files["scores"], abs=1e-4) and files["scores"]["change_outside"] < 0.1

    folders = scored("before", "after")
    assert folders["scores"]["detail_kept"] == pytest.approx(
        scored("scene.ply", "red.ply", *given[:2])["scores"]["detail_kept"]
    )
    assert "no geometry" in folders["missing"]["disagreement"] and folders["cameras"] is None


def test_pictures_are_paired_and_ordered_as_a_person_would(capsys):
    pairs = list(zip(stills("scene.ply", "before"), stills("red.ply", "after"), strict=True))
    clean = scored("before", "after", "--views", "12")
    for number, (old, new) in enumerate(pairs, 1):
        old.rename(f"before/Frame {number}.PNG")
        Image.open(new).convert("RGBA").save(f"after/frame {number}.tiff")
        new.unlink()
    Path("after/._frame 1.png").write_bytes(b"\0")
    record = scored("before", "after", "--views", "12")
    assert record["scores"] == clean["scores"] and record["views"][8:10] == ["frame 9.tiff", "frame 10.tiff"]
    for number in range(1, 13):
        Path(f"after/frame {number}.tiff").rename(f"after/{number:05d}.tiff")
    assert scored("before", "after", "--views", "12")["scores"] == clean["scores"]
    assert "paired in order" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--edited absent.ply", "absent.ply does not exist"),
        ("--edited empty", "empty holds no pictures"),
        ("--edited from0", "give the --cameras that drew them"),
        ("--original from0 --edited from1", "only the first has 0.png, and only the second has 3.png"),
        ("--original from0 --edited wide", "is 80 x 40, which is not the shape of"),
        ("--original from0 --edited twice", "name one view"),
        ("--selection views.json", "views.json"),
        ("--source-caption rabbit", "needs a --target-caption"),
        ("--size 2048 --views 1000", "can be 64 at most"),
        ("--out views.json", "already exists"),
        ("--out views.json --cameras views.json --overwrite", "is an input"),
        ("--out red.ply --overwrite", "written as JSON"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(folder, capsys, flags, message):
    sets = {"empty": [], "from0": "012", "from1": "123", "wide": "012", "twice": ["0", "0.jpg", "1"]}
    for name, stems in sets.items():
        Path(name).mkdir()
        for stem in stems:
            Image.new("RGB", (80 if name == "wide" else 40, 40)).save(f"{name}/{stem}.png")
    before = set(folder.rglob("*"))
    assert evaluate.main(["--original", "scene.ply", "--edited", "red.ply", *QUICK, *flags.split()]) == 2
    output = capsys.readouterr()
    assert output.out == "" and message in output.err and set(folder.rglob("*")) == before
