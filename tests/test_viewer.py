"""The viewer without a browser: its session, its commands, what it draws, and its server."""

import shlex
import shutil
import socket
import threading
import urllib.request
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from urllib.error import HTTPError

import hypothesis
import numpy as np
import pytest
import torch
import viser
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from viser._messages import ShareUrlRequest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import gs_syncnoise as gs
from gs_syncnoise import edit, view
from gs_syncnoise.pipeline.presets import previewed, settings_in
from gs_syncnoise.pipeline.viewpoints import place_rig
from gs_syncnoise.raster.render import render
from gs_syncnoise.support import command
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.viewer.commands import as_typed, edit_commands
from gs_syncnoise.viewer.display import Display, Stance
from gs_syncnoise.viewer.saving import Saver
from gs_syncnoise.viewer.server import Server
from gs_syncnoise.viewer.session import Choice, Layer, Session
from gs_syncnoise.viewer.tasks import Tasks
from gs_syncnoise.views.probes import sketch
from tests.scenes import orbit, psnr, same_bits, true_rows, unseen

QUICK = gs.load_settings(
    model="pocket",
    size=32,
    views=3,
    up=(0, -1, 0),
    together={"steps": 2},
    anchors={"count": 1, "steps": 2},
    rounds={"count": 0},
)
HEAD = (-1.0, -2.0, -1.0, 1.0, -0.8, 1.0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, rabbit_file):
    monkeypatch.chdir(tmp_path)
    shutil.copy(rabbit_file, "my scene.ply")


@pytest.fixture
def session(pocket):
    return Session(Path("my scene.ply"), gs.load("my scene.ply"), None, QUICK, pocket)


def test_the_commands_repeat_a_stack_of_edits_bit_for_bit(pocket, capsys):
    """The scene is coarse, so that the first edit adds splats."""
    gs.keep_models()
    gs.save(coarse := gs.sample_scene(0.1), "my scene.ply", overwrite=True)
    session = Session(Path("my scene.ply"), coarse, None, replace(QUICK, size=96), pocket)
    session.select(Progress(), box=HEAD)
    session.edit("make it gold", True, Progress())
    session.set_strength(0.6)
    session.edit("tiger stripes", False, Progress(), seed=4)
    assert session.top.settings.strength == 0.6
    session.invert()
    session.edit("make it blue", False, Progress(), text_guidance=6.25)
    session.select(Progress())
    session.edit("make it night", True, Progress())
    commands = [shlex.split(as_typed(words)) for words in edit_commands(session.path, session.layers, ["--quiet"])]
    assert [words[5] for words in commands] == ["tiger stripes", "make it blue", "make it night"]
    assert [edit.main(words[2:]) for words in commands] == [0, 0, 0]
    assert same_bits(gs.load(capsys.readouterr().out.splitlines()[-1]), session.scene)
    assert len(session.layers[0].result) > len(coarse)


@hypothesis.settings(max_examples=15)
@hypothesis.given(
    prompt=st.text(st.sampled_from("-= '\"$`\\a秋<"), min_size=1),
    select=st.sampled_from([None, "--help", "it's"]),
    box=st.none() | st.tuples(*[st.floats(-1e20, 1e20)] * 6),
    clicks=st.lists(st.just((0.0, -1e-7, 0.0, 1.5, -2.0, 3.0)), max_size=2),
    preset=st.sampled_from(["default", "preview", "paper"]),
    switch=st.booleans(),
)
def test_a_command_parses_back_to_its_settings(prompt, select, box, clicks, preset, switch):
    values = {"select": select, "box": box, "clicks": clicks, "seed": -3, "local": {"freeze": switch}}
    settings = gs.load_settings(preset, soft_mask=switch, align={"layers": [8] * switch}, **values)
    (words,) = edit_commands(Path("-a.ply"), [Layer(prompt, settings, Choice(), None, False)], [])
    argv = shlex.split(as_typed(words))[2:]
    flags = command.parse(edit.Flags, "edit", argv, edit.Flags(Path(), "", settings_in(argv)))
    assert (flags.ply, flags.prompt, flags.settings) == (Path("-a.ply"), prompt, settings)


def test_a_preview_of_the_default_is_the_preview_preset():
    assert previewed(gs.load_settings(seed=3)) == gs.load_settings("preview", seed=3)


def test_strength_reruns_nothing_and_undo_brings_back_the_scene_and_its_selection(session):
    session.select(Progress(), box=HEAD)
    session.edit("make it red", False, Progress())
    first, inside = session.scene, session.chosen(len(session.original))
    assert same_bits(first[: len(inside)][~inside], session.original[~inside]) and 0 < inside.float().mean() < 0.5
    session.edit("make it blue", False, Progress())
    assert session.chosen(len(first) + 2)[-1]
    blend = session.top.blend
    session.set_strength(0.3)
    assert session.top.blend is blend and same_bits(session.scene, blend.at(0.3))
    session.undo()
    assert session.scene is first
    session.undo()
    assert session.scene is session.original and session.choice.settings == {"box": HEAD}


def test_a_cancelled_or_failed_edit_leaves_everything_as_it_was(session):
    class Watcher:
        def __init__(self):
            self.ends, self.done = [], threading.Semaphore(0)

        def began(self):
            pass

        def advanced(self, stage, share):
            if stage == "Denoising together" and share and not self.ends:
                tasks.cancel()

        def ended(self, message, warnings, failed):
            self.ends.append((message, failed, session.layers))
            self.done.release()

    session.edit("red", True, Progress())
    layers = session.layers
    with closing(tasks := Tasks(watcher := Watcher())):
        for prompt, values in [("blue", {}), ("a panda", {}), ("blue", {"text_guidance": -1}), ("red", {})]:
            tasks.add(lambda progress, prompt=prompt, values=values: session.edit(prompt, True, progress, **values))
            watcher.done.acquire()
    for (message, failed, seen), cause in zip(
        watcher.ends, ["Cancelled", "does not know", "cannot be -1"], strict=False
    ):
        assert cause in message and failed == (cause != "Cancelled") and seen is layers
    assert session.layers is not layers and same_bits(session.scene, layers[0].result)


@pytest.mark.hub
@pytest.mark.slow
def test_a_click_selects_the_whole_object(session, monkeypatch):
    monkeypatch.setattr("gs_syncnoise.pipeline.selecting._OUTLINED_VIEWS", 3)
    with pytest.raises(gs.InputError, match="hit nothing"):
        session.select(Progress(), clicks=[(0, -1.6, -3, 0, -5, 0)])
    session.select(Progress(), clicks=[(0, -1.6, -3, 0, -0.4, 0)])
    chosen, truth = session.chosen(len(session.original)), true_rows(session.original)
    assert (chosen & truth).sum() / (chosen | truth).sum() > 0.8


def test_an_added_click_gives_what_both_would_and_is_the_only_one_looked_for(session, monkeypatch):
    def near(scene, click, *_):
        asked.append(click)
        return (1 - (scene.means - torch.tensor(click[3:])).norm(dim=1)).clamp(min=0)

    asked, clicks = [], ((0, 0, -3, 0, -1, 0), (0, 0, -3, 0.8, 0, 0))
    monkeypatch.setattr("gs_syncnoise.pipeline.selecting._from_click", near)
    for click in clicks:
        session.add_click(click, Progress())
    assert tuple(asked) == clicks
    added = session.choice
    session.select(Progress(), clicks=clicks)
    assert added.settings == session.choice.settings and torch.equal(added.weights, session.choice.weights)


def test_saving_takes_a_free_or_plain_name_and_never_the_inputs(rabbit):
    saver = Saver(Path("my scene.ply"), Path(), [], overwrite=True)

    def save(name, ending=".ply"):
        return saver.save(rabbit[::2], name, ending, "Make it red", Progress()).name

    assert [save(""), save(" ")] == ["my scene-make-it-red.ply", "my scene-make-it-red-2.ply"]
    assert [save("v1.2", ".spz"), save("a.SPLAT")] == ["v1.2.spz", "a.SPLAT"]
    for name, cause in [("my scene", "is an input"), ("../up", "plain file name"), ("C:\\a", "plain file name")]:
        with pytest.raises(gs.InputError, match=cause):
            save(name)
    assert same_bits(gs.load("my scene.ply"), rabbit)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_covariances_survive_half_precision_in_any_unit(rabbit, unit):
    splats = replace(rabbit, means=rabbit.means * unit, log_scales=rabbit.log_scales + float(np.log(unit)))
    stance = Stance.of(place_rig(sketch(splats), (0, -1, 0), Progress()), None)
    found = Display(splats, splats, stance, 10**6).arrays(0, None)["covariances"].astype(np.float16)
    axes = Rotation.from_quat(splats.wxyz, scalar_first=True).as_matrix() * splats.scales.numpy()[:, None]
    true = axes @ axes.transpose(0, 2, 1) * stance.scale**2
    assert (np.abs(found - true).max((1, 2)) / np.abs(true).max((1, 2))).max() < 2e-3


def test_a_thinned_scene_has_no_holes():
    dense = gs.sample_scene(0.015)
    stance = Stance(np.array([0, -0.5, 0]), 1.4, np.array([0, -1, 0]), orbit(1, 64))
    display = Display(dense, dense, stance, len(dense) // 6)
    kept, sizes = dense[display.rows], np.linalg.eigvalsh(display.arrays(0, None)["covariances"])[:, 2] ** 0.5
    growth = torch.from_numpy(sizes) / stance.scale / kept.scales.amax(1)
    whole, thinned = (
        render(splats, unseen())
        for splats in (dense, replace(kept, log_scales=kept.log_scales + growth.log()[:, None]))
    )
    assert len(kept) == len(dense) // 6 and (thinned.alpha[whole.alpha > 0.99] > 0.8).float().mean() > 0.98
    assert psnr(whole.rgb, thinned.rgb) > psnr(whole.rgb, render(kept, unseen()).rgb)


def test_the_server_answers_only_its_own_page_and_cannot_be_shared():
    server = Server(view.Flags.host, 0)
    port = server.get_port()

    def accepts(host, origin):
        with socket.create_connection(("127.0.0.1", port)) as link, suppress(InvalidStatus):
            connect(f"ws://{host}", sock=link, origin=origin, subprotocols=[f"viser-v{viser.__version__}"]).close()
            return True
        return False

    try:
        assert server.url == f"http://127.0.0.1:{port}"
        assert accepts(f"127.0.0.1:{port}", server.url) and accepts("localhost:9000", "http://localhost:9000")
        assert not accepts(f"127.0.0.1:{port}", "http://other.example")
        assert not accepts(f"127.0.0.1:{port}", "http://127.0.0.1:1")
        assert not accepts(f"other.example:{port}", f"http://other.example:{port}")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(server.url) as page:
            assert "default-src 'self'" in page.headers["Content-Security-Policy"]
        with pytest.raises(HTTPError, match="403"):
            direct.open(urllib.request.Request(server.url, headers={"Host": "other.example"}))
        assert ShareUrlRequest not in server._websock_server._incoming_handlers
    finally:
        server.stop()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["absent.ply"], "absent.ply cannot be read"),
        (["my scene.ply", "--out", "my scene.ply", "--overwrite"], "is an input"),
        (["my scene.ply", "--port", "70000"], "out of range"),
        (["my scene.ply", "--model", "./no/such/model"], "could not be loaded"),
        (["my scene.ply", "--invert"], "needs something to invert"),
    ],
)
def test_bad_input_stops_it_before_it_listens(capsys, flags, message):
    assert view.main(["--model", "pocket", "--quiet", *flags]) == 2
    assert message in capsys.readouterr().err
