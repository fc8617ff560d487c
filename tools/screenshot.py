"""The picture of the viewer in the README.

python -m tools.screenshot
"""

import os
import tempfile
from pathlib import Path

from playwright.sync_api import expect

import gs_syncnoise as gs
from tests.browser import opened


def main() -> None:
    out = Path("docs/viewer.jpg").absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        gs.save(gs.sample_scene(), "rabbit.ply")
        with opened("rabbit.ply", "--model", "pocket", width=1400, height=1010) as viewer:
            viewer.field("Object").fill("the rabbit")
            viewer.press("Find")
            expect(viewer.page.get_by_role("definition")).to_contain_text("splats are selected", timeout=0)
            viewer.field("Prompt").fill("give it tiger stripes")
            viewer.press("Apply")
            expect(viewer.page.get_by_role("log")).to_be_visible(timeout=0)
            viewer.page.mouse.move(0, 0)
            viewer.page.wait_for_timeout(15_000)
            viewer.page.screenshot(path=out, quality=88, style="[role=status] { display: none }")


if __name__ == "__main__":
    main()
