"""The viewer as a process of its own, and its page in headless Chromium."""

import io
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

CHROMIUM = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
_PATIENCE = 120_000
_FLAGS = ["--disable-quic", "--enable-unsafe-swiftshader", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def opened(*flags, width, height):
    command = [sys.executable, "-m", "gs_syncnoise.view", "--port", "0", "--no-browser", "--quiet", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process, sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
            page = browser.new_page(viewport={"width": width, "height": height}, reduced_motion="reduce")
            yield Viewer(page, process.stdout.readline().strip())
        finally:
            process.kill()


class Viewer:
    def __init__(self, page, url):
        self.page, self.url, self.requests = page, url, []
        expect.set_options(timeout=_PATIENCE)
        page.set_default_timeout(_PATIENCE)
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("websocket", lambda socket: self.requests.append(socket.url))
        page.goto(url)
        # viser's notice that there is no GPU would cover the scene.
        page.add_style_tag(content=".mantine-Notification-root { display: none }")
        expect(page.get_by_role("banner")).to_contain_text("splats")

    def field(self, label, index=1):
        return self.page.locator(f"xpath=//p[normalize-space()='{label}']/following::input[{index}]")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def says(self, text, role="status"):
        expect(self.page.get_by_role(role).filter(has_text=text)).to_be_visible()

    @property
    def canvas(self):
        return self.page.locator("canvas").first

    def pixels(self):
        """Of the scene, from 0 to 1."""
        shot = self.page.screenshot(clip=self.canvas.bounding_box(), style="[role=status] { display: none }")
        return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB")) / 255

    def shows(self, condition):
        """The page draws in its own time."""
        for _ in range(40):
            if condition(pixels := self.pixels()):
                return pixels
            self.page.wait_for_timeout(300)
        self.page.screenshot(path="page.png")
        raise AssertionError(f"The page never showed it. See {Path('page.png').absolute()}.")

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()
