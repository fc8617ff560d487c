"""What a batch does and reports. Its steps run in this process; test_workers.py has real workers."""

import json
import os
import shutil
from concurrent.futures import Future
from pathlib import Path
from statistics import mean, stdev

import pytest
from filelock import FileLock

import gs_syncnoise as gs
from gs_syncnoise import batch
from gs_syncnoise.jobs.plan import read_batch
from gs_syncnoise.jobs.steps import Steps
from gs_syncnoise.models import loading
from tests import captures
from tests.batches import QUICK, rows, scene, stamps
from tests.scenes import red_share, unseen
from tests.test_commands import elements

OUT = Path("out")


class Here:
    deaths = ()

    def slots(self):
        return 1

    def submit(self, task):
        (future := Future()).set_result(task())
        return future

    def close(self):
        pass


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, rabbit_file):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gs_syncnoise.jobs.runner.open_pool", lambda *_: Here())
    shutil.copy(rabbit_file, "rabbit.ply")
    return tmp_path


def run(text, *flags):
    Path("jobs.toml").write_text(text, "utf-8")
    return batch.main(["jobs.toml", "--quiet", *flags])


def test_it_trains_once_edits_and_scores_and_a_rerun_does_only_what_changed(folder, rabbit, monkeypatch, capsys):
    loads, load = [], loading._load
    monkeypatch.setattr(loading, "_load", lambda *what: loads.append(what) or load(*what))
    captures.write_llff(Path("capture"), rabbit, captures.shoot(5, (64, 48)))
    text = QUICK + scene("trained", "capture", "red", "blue") + scene("bare", "rabbit.ply", "red")
    assert run(text) == 0 and capsys.readouterr().out == f"{folder}/out/gallery.html\n"
    assert [row["status"] for row in rows(OUT)] == ["done"] * 3 and len(loads) == 1
    assert len(list(OUT.glob("trained/capture-*.ply"))) == 1
    bare = rows(OUT)[2]
    assert red_share(gs.load(OUT / bare["file"]), unseen()) > 0.9
    assert float(bare["detail_kept"]) == json.loads((OUT / bare["scores_file"]).read_text())["scores"]["detail_kept"]

    def redone(text, *flags):
        before = stamps(OUT)
        assert run(text, *flags) == 0 and before.items() <= stamps(OUT).items()
        return sorted(
            f"{file.parent.name}/{file.name.split('-')[0]}{file.suffix}" for file in stamps(OUT).keys() - before
        )

    os.utime("rabbit.ply")
    assert redone(text) == redone(text.replace("prompt = 'blue'", "prompt = 'blue'\nname = 'renamed'")) == []
    assert redone(text, "--only", "bare", "--set", "evaluate.views=5") == ["bare/red.json"]
    edited = ["red.json", "red.json", "red.ply"]
    assert redone(text, "--only", "trained/r*", "--set", "edit.strength=0.5") == [f"trained/{name}" for name in edited]
    gs.save(rabbit[::2], "rabbit.ply", overwrite=True)
    assert redone(text) == [f"bare/{name}" for name in edited]
    (OUT / rows(OUT)[2]["scores_file"]).unlink()
    assert redone(text) == ["bare/red.json"]
    next(Path("capture/images").iterdir()).write_bytes(b"")
    capsys.readouterr()
    assert run(text, "--dry-run") == 0
    assert [line[:8].strip() for line in capsys.readouterr().out.splitlines()] == ["not run", "not run", "done"]


def test_variants_and_seeds_make_the_rows_of_table_1():
    variants = "[[variant]]\nname = 'Aligned'\n[[variant]]\nname = 'Apart'\nalign = {noise = 'off', features = 'off'}\n"
    assert (
        run(
            "seeds = [0, 1]\n"
            + QUICK
            + variants
            + scene("a", "rabbit.ply", "red", extra="box = [-1, -2, -1, 1, -0.3, 1]")
        )
        == 0
    )
    assert [(row["variant"], row["seed"]) for row in rows(OUT)] == [(v, s) for v in ("Aligned", "Apart") for s in "01"]
    assert all(0 <= float(row["change_outside"]) < 1 for row in rows(OUT))
    table = (OUT / "results.md").read_text("utf-8")
    assert "| Aligned | GS | ✓ |  | missing |" in table and "| Apart | GS |  |  | missing |" in table
    values = [float(row["disagreement"]) for row in rows(OUT)[2:]]
    assert f"| Apart | {mean(values):.2f} ± {stdev(values):.2f} |" in table and values[0] != values[1]
    assert "say nothing about InstructPix2Pix" in table


def test_a_bad_scene_or_variant_stops_nothing_else_and_is_listed_with_its_cause(folder, capsys):
    Path("cut.ply").write_bytes(Path("rabbit.ply").read_bytes()[:5000])
    Path("empty").mkdir()
    scenes = scene("cut", "cut.ply", "red") + scene("empty", "empty", "red", "blue") + scene("gone", "gone.ply", "red")
    assert run(QUICK + scenes + scene("good", "rabbit.ply", "red")) == 1
    assert [row["status"] for row in rows(OUT)] == ["failed", "failed", "failed", "absent", "done"]
    error = capsys.readouterr().err
    for text in (error, *((OUT / name).read_text("utf-8") for name in ("results.csv", "results.md", "gallery.html"))):
        assert all(cause in text for cause in ("cut.ply is cut off", "no poses", "gone.ply does not exist"))
        assert (str(folder) in text) == (text is error)

    good = scene("good", "rabbit.ply", "red")
    assert run(QUICK + scene("gone", "gone.ply", "red") + good) == 1
    assert run("skip_absent = true\n" + QUICK + scene("gone", "gone.ply", "red") + good) == 0
    assert run(QUICK + "[[variant]]\nname = 'A'\n[[variant]]\nname = 'B'\nbox = [7, 7, 7, 8, 8, 8]\n" + good) == 1
    assert "| A | GS |" not in (OUT / "results.md").read_text("utf-8")


def test_a_step_that_kills_its_worker_is_tried_three_times_and_takes_no_other_along(monkeypatch, capsys):
    class Dying(Here):
        deaths = (ChildProcessError,)

        def submit(self, task):
            if "blue" not in str(task.args[0]):
                return super().submit(task)
            (future := Future()).set_exception(ChildProcessError())
            return future

    monkeypatch.setattr("gs_syncnoise.jobs.runner.open_pool", lambda *_: Dying())
    assert run(QUICK + scene("a", "rabbit.ply", "blue", "red")) == 1
    assert [row["status"] for row in rows(OUT)] == ["failed", "done"] and "died 3 times" in rows(OUT)[0]["cause"]
    assert capsys.readouterr().err.count("A worker died while editing a: blue") == 2


def test_users_text_stays_text():
    name = "=1+1 | <script>alert(1)</script> ../秋"
    assert run(QUICK + scene(name, "rabbit.ply", "red") + "name = '@SUM(A1) [x](y)'") == 0
    assert (rows(OUT)[0]["scene"], rows(OUT)[0]["edit"]) == (f"'{name}", "'@SUM(A1) [x](y)")
    assert r"| =1+1 \| \<script\>alert(1)\</script\> ../秋 | @SUM(A1) \[x\](y) |" in (OUT / "results.md").read_text(
        "utf-8"
    )
    found = elements(OUT / "gallery.html")
    assert "script" not in dict(found) and dict(found)["img"]["src"].startswith("data:image/jpeg")
    assert [path.name for path in OUT.iterdir() if path.is_dir()] == ["1-1-script-alert-1-script-秋"]


def test_scores_whose_model_did_not_load_are_tried_again():
    text = QUICK.replace('clip_model = "off"', 'clip_model = "no-clip"') + scene("a", "rabbit.ply", "red")
    Path("no-clip").mkdir()
    assert run(text) == 0
    before = stamps(OUT)
    assert run(text) == 0
    assert [file.name.endswith(".scores.json") for file, _ in stamps(OUT).items() - before.items()] == [True]


GOOD = scene("a", "rabbit.ply", "red")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            GOOD + scene("b", "rabbit.ply", "red") + "veiws = 3",
            "scene b: edit 1: there is no setting veiws. The nearest is views",
        ),
        (GOOD + scene("b", "rabbit.ply", "a panda"), "scene b: The pocket editor does not know"),
        (GOOD + scene("A", "rabbit.ply", "red"), "would mix with those of a"),
        (scene("a", "rabbit.ply", "red", "red"), "a: red, seed 0 is there twice"),
        (scene("a", "rabbit.ply"), "has no [[scene.edit]]"),
        (scene("a", "rabbit.ply") + "[[scene.edit]]\nseed = 2", "prompt is missing"),
        (GOOD.replace("[[scene.edit]]", "[scene.edit]"), "needs double brackets"),
        (GOOD + "cameras = 'absent.json'", "absent.json does not exist"),
        (GOOD + "evaluate.size = 5", "[evaluate]: size cannot be 5"),
        (GOOD + "model = 'rabbit.ply/none/such'", "could not be loaded"),
        (GOOD + "[[variant]]\nviews = 2", "has no name"),
        (GOOD + "[[scenes]]", "there is no setting scenes"),
        (GOOD.replace("ply =", "data = 'x'\nply ="), "either data"),
        (GOOD.replace("'rabbit.ply'", r'"data\fern.ply"'), "control character"),
        (scene("a", "absent.ply", "red"), "none of its scenes is there"),
        ("", "has no [[scene]]"),
    ],
    ids=lambda value: value[-30:],
)
def test_the_whole_file_is_checked_before_any_work(capsys, text, message):
    assert run(QUICK + text) == 2 and message in capsys.readouterr().err
    assert not list(OUT.glob("*/*")) and not (OUT / "results.csv").exists()


def test_anothers_files_and_a_running_batch_are_left_alone(capsys):
    OUT.mkdir()
    (OUT / "results.csv").write_text("mine")
    assert run(QUICK + GOOD) == 2 and (OUT / "results.csv").read_text() == "mine"
    with FileLock(OUT / ".batch.lock"):
        assert run(QUICK + GOOD, "--overwrite") == 2 and "Another batch" in capsys.readouterr().err


def test_later_layers_override_earlier_ones_and_paths_start_from_the_root(folder):
    (folder / "files").mkdir()
    text = "seeds = [1, 2]\n[edit]\nviews = 5\ntext-guidance = 3\n[[variant]]\nname = 'v'\nfit.steps = 7\n"
    text += (
        scene("a", "rabbit.ply", "x", extra="views = 6\nup = [0, 1, 0]")
        + "seed = 9\nfit.split = 0\n[[scene.edit]]\nprompt = 'y'\nviews = 7"
    )
    (folder / "files/b.toml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    found = read_batch(Path("files/b.toml"), folder, over={"edit": {"size": 64}})
    assert found.out == folder / "runs/b" and found.jobs[0].source == folder / "rabbit.ply"
    assert [(job.settings.seed, job.settings.views) for job in found.jobs] == [(9, 6), (1, 7), (2, 7)]
    assert found.jobs[0].settings == gs.load_settings(
        seed=9, views=6, size=64, up=(0, 1, 0), text_guidance=3, fit={"steps": 7, "split": 0}
    )


def test_the_names_of_version_1_results_stay_the_same():
    """If these change, every user's finished work is done again."""
    Path("photos").mkdir()
    Path("photos/a.jpg").write_text("a")
    Path("s.ply").write_text("s")
    Path("b.toml").write_text(scene("A", "s.ply", "Make it red!", extra="views = 5") + scene("B", "photos", "x"))
    names = [Steps(OUT).next_of(job).target.as_posix() for job in read_batch(Path("b.toml")).jobs]
    assert names == ["out/a/make-it-red-seed0-29f226610f36.ply", "out/trained/photos-2cba2ecf3d9e.ply"]


@pytest.mark.parametrize(("name", "scenes", "jobs"), [("llff", 8, 16), ("mipnerf360", 9, 18), ("paper", 4, 30)])
def test_the_shipped_files_are_whole(name, scenes, jobs):
    for place in ("nerf_llff_data/fern", "360_v2/garden", "in2n/bear"):
        Path(place).mkdir(parents=True)
    found = read_batch(Path(name)).jobs
    assert (len({job.scene for job in found}), len(found)) == (scenes, jobs)
    assert all(job.settings.source_caption != job.settings.target_caption for job in found)
    assert any(job.settings.select for job in found)


@pytest.mark.parametrize(
    ("name", "place", "absent"), [("llff", "nerf_llff_data/fern", 7), ("mipnerf360", "360_v2/garden", 8)]
)
def test_the_shipped_files_run_the_real_captures_and_report_the_rest_as_absent(data, capsys, name, place, absent):
    Path(place).parent.mkdir()
    Path(place).symlink_to(data / "captures" / Path(place).name)
    settings = (
        "train.lpips=false",
        "edit.views=3",
        "evaluate.views=6",
        "evaluate.clip_model=off",
        "evaluate.iqa_model=off",
    )
    flags = ["--model", "pocket", "--preset", "preview", "--size", "48", "--steps", "40"]
    # All but the garden's table, as finding an object takes a minute.
    assert batch.main([name, *flags, "--only=[!g]*", "--only=*/snow", *(f"--set={line}" for line in settings)]) == 0
    results = rows(Path("runs", name))
    assert {row["scene"] for row in results if row["status"] == "done"} == {Path(place).name}
    assert len({row["scene"] for row in results if row["status"] == "absent"}) == absent
    assert capsys.readouterr().err.count("is absent") == absent
