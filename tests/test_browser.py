"""A whole visit to the viewer, in real Chromium."""

import os
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import torch
from playwright.sync_api import expect
from scipy import ndimage

import gs_syncnoise as gs
from gs_syncnoise import edit
from gs_syncnoise.pipeline.selecting import in_box
from gs_syncnoise.pipeline.viewpoints import place_rig
from gs_syncnoise.raster.render import render
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.viewer.display import Stance
from gs_syncnoise.views.probes import sketch
from gs_syncnoise.views.survey import FIELD
from tests.browser import CHROMIUM, opened
from tests.scenes import leak_and_redness, same_bits, shown, unseen

QUICK = "--model pocket --size 64 --views 4 --together.steps 4 --anchors.count 2 --anchors.steps 5 --rounds.count 0"


def lens(camera, pixels):
    """The page's camera, which is FIELD degrees high, at the size of these pixels."""
    height, width = pixels.shape[:2]
    focal = height / 2 / np.tan(np.radians(FIELD / 2))
    intrinsics = torch.tensor([[focal, focal, width / 2, height / 2]], dtype=torch.float32)
    return replace(camera, intrinsics=intrinsics, sizes=torch.tensor([[width, height]]))


def like(splats, camera):
    """Whether the page shows these splats as our own renderer draws them."""

    def condition(pixels):
        frame = render(replace(splats, sh_rest=splats.sh_rest[:, :0]), lens(camera, pixels))
        solid = (frame.alpha[0, 0] > 0.95).numpy()
        wrong = np.abs(pixels - frame.over(0)[0].permute(1, 2, 0).numpy()).max(2) > 0.12
        return wrong[solid].mean() < 0.02

    return condition


def share(pixels, mask, colour):
    red, green, blue = pixels[mask].T
    return {"red": red > 1.5 * np.maximum(green, blue), "pink": np.minimum(red, blue) > 1.1 * green}[colour].mean()


@pytest.mark.slow
@pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="needs Chromium on the PATH, or in CHROMIUM")
def test_open_select_preview_apply_undo_and_save(tmp_path, monkeypatch, rabbit, rabbit_file, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(rabbit_file, "scene.ply")
    camera = Stance.of(place_rig(sketch(rabbit), None, Progress()), None).camera
    with opened("scene.ply", *QUICK.split(), width=900, height=420) as viewer:
        page = viewer.page
        pixels = viewer.shows(like(rabbit, camera))
        view = lens(camera, pixels)
        assert camera.axes[0, 1, 1] > 0.8 and 0.2 < render(rabbit, view).alpha.mean() < 0.8

        def box():
            return tuple(float(viewer.field(label, i).input_value()) for label in ("From", "To") for i in (1, 2, 3))

        # Lift the box off the lawn by the arrow in the middle of its lid.
        page.get_by_label("By a box").click()
        expect(page.get_by_role("definition")).to_contain_text("splats are selected")
        expect(viewer.field("From")).to_be_visible()
        first = box()
        lid = torch.tensor([(first[0] + first[3]) / 2, first[1], (first[2] + first[5]) / 2])
        grip, raised = view.project(lid + torch.tensor([[0, -0.15, 0], [0, -0.35, 0]]))[0][0].tolist()
        viewer.shows(lambda pixels: pixels[round(grip[1]), round(grip[0]) - 2 : round(grip[0]) + 3, 1].max() > 0.35)
        viewer.drag(grip, raised)
        expect(viewer.field("From", 2)).not_to_have_value(re.compile(f"^{first[1]}"))
        assert np.subtract(box(), first) == pytest.approx([0, -0.2, 0] * 2, abs=0.03)
        rows = in_box(rabbit, box()) > 0
        expect(page.get_by_role("definition")).to_have_text(f"{int(rows.sum()):,} splats are selected.")
        inside = ndimage.binary_erosion(shown(rabbit, rows, view)[0, 0].numpy(), iterations=3)
        lawn = ndimage.binary_erosion(shown(rabbit, rabbit.means[:, 1] > -0.02, view)[0, 0].numpy(), iterations=3)
        viewer.shows(lambda pixels: share(pixels, inside, "pink") > 0.9 and share(pixels, lawn, "pink") < 0.1)

        viewer.field("Prompt").fill(markup := "<img src=x> **panda**")
        viewer.press("Preview")
        viewer.says(f"does not know {markup!r}", "alert")

        viewer.field("Prompt").fill("make it red")
        viewer.press("Preview")
        viewer.says("Previewed")
        viewer.shows(lambda pixels: share(pixels, inside, "red") > 0.9 and share(pixels, lawn, "red") < 0.05)
        page.get_by_label("Show before").click()
        viewer.shows(lambda pixels: share(pixels, inside, "red") < 0.3)

        viewer.press("Apply")
        viewer.says("Applied")
        viewer.field("Prompt").fill("make it blue")
        viewer.press("Apply")
        expect(page.get_by_role("log")).to_have_text("1. make it red\n2. make it blue")
        viewer.shows(lambda pixels: pixels[inside].mean(0).argmax() == 2)
        viewer.press("Undo")
        expect(page.get_by_role("log")).to_have_text("1. make it red")

        viewer.field("File name").fill("scene")
        viewer.press("Save")
        viewer.says("is an input", "alert")
        viewer.field("File name").fill("red")
        viewer.press("Save")
        viewer.says("Saved red.ply")
        viewer.shows(like(saved := gs.load("red.ply"), camera))
        typed = page.get_by_role("code").inner_text()

        viewer.field("Strength", 2).fill("0")
        viewer.shows(like(rabbit, camera))
        with page.expect_download() as download:
            viewer.press("Download")
        assert download.value.suggested_filename == "red.ply" and same_bits(gs.load(download.value.path()), rabbit)

        assert page.get_by_role("button", name=re.compile("share", re.I)).count() == 0
        assert page.locator(".tabler-icon-share, img[src=x]").count() == 0
        hosts = {urlsplit(url).netloc for url in viewer.requests if not url.startswith(("blob:", "data:"))}
        assert hosts == {urlsplit(viewer.url).netloc}

    assert same_bits(saved[: len(rabbit)][~rows], rabbit[~rows]) and same_bits(gs.load("scene.ply"), rabbit)
    assert leak_and_redness(rabbit, saved, shown(rabbit, rows, unseen()), unseen())[1] > 0.9
    assert edit.main(shlex.split(typed)[2:]) == 0
    assert same_bits(gs.load(Path(capsys.readouterr().out.strip())), saved)
