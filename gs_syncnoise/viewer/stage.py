"""The 3D side of the page: the splats, the cameras and the box."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
import torch
import viser

from gs_syncnoise.report.media import HIGHLIGHT
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.selection.settings import Box, Click
from gs_syncnoise.viewer.display import RADIUS, Stance
from gs_syncnoise.views.survey import FIELD

_CORNERS = np.array(list(product((0, 1), repeat=3)))
_EDGES = [(a, b) for a in range(8) for b in range(a) if np.abs(_CORNERS[a] - _CORNERS[b]).sum() == 1]
_LINES = {"thickness": 2, "thickness_units": "screen"}


class Stage:
    def __init__(self, server: viser.ViserServer, stance: Stance) -> None:
        self._scene, self._stance = server.scene, stance
        self._splats: viser.GaussianSplatHandle | None = None
        eye = stance.to_page(stance.camera.positions[0].double().numpy())
        forward = stance.camera.axes[0, 2].double().numpy()
        server.scene.set_up_direction(tuple(stance.up))
        server.scene.set_background_image(np.full((2, 2, 3), 24, np.uint8), format="png")
        view = server.initial_camera
        view.position, view.look_at = eye, eye + forward * max(-eye @ forward, RADIUS / 2)
        view.fov, view.near, view.far = math.radians(FIELD), RADIUS / 100, RADIUS * 1000

    def draw(self, arrays: dict[str, np.ndarray]) -> None:
        if self._splats is None:
            self._splats = self._scene.add_gaussian_splats("/splats", **arrays)
        else:
            self._splats.set_gaussians(**arrays)

    def draw_cameras(self, cameras: Cameras | None) -> None:
        if cameras is None:
            if handle := self._scene.get_handle_by_name("/cameras"):
                handle.remove()
            return
        lens, corners = cameras.intrinsics[:, None], torch.tensor([[0, 0], [1, 0], [1, 1], [0, 1]])
        slopes = (corners * cameras.sizes[:, None] - lens[..., 2:]) / lens[..., :2]
        rays = (torch.nn.functional.pad(slopes, (0, 1), value=1) @ cameras.axes).numpy()
        eyes = self._stance.to_page(cameras.positions.numpy())[:, None].repeat(4, 1)
        ends = eyes + RADIUS / 6 * rays
        lines = np.stack([np.concatenate([eyes, np.roll(ends, 1, 1)]), np.concatenate([ends, ends])], 2)
        self._scene.add_line_segments("/cameras", lines.reshape(-1, 2, 3), (255, 200, 40), **_LINES)

    def click_of(self, event: viser.SceneClickEvent) -> Click:
        eye, direction = np.array(event.ray_origin), np.array(event.ray_direction)
        target = eye + direction / np.linalg.norm(direction) * max(float(np.linalg.norm(eye)), RADIUS / 2)
        return tuple(self._stance.to_scene(np.stack([eye, target])).flatten().tolist())


class BoxHandles:
    """A box with handles on its lid: one on each of two opposite corners, and one in the middle that moves it whole.

    The page draws splats over handles, so any lower down would be buried in the ground.
    """

    def __init__(self, scene: viser.SceneApi, stance: Stance, dropped: Callable[[Box], None]) -> None:
        self._stance, self._dropped = stance, dropped
        self._axis = int(np.abs(stance.up).argmax())
        self._up = np.eye(3)[self._axis] * np.sign(stance.up[self._axis])
        self._place(RADIUS * (np.array([[-0.4], [0.4]]) * (1 + 0.375 * np.abs(self._up)) + 0.1 * self._up))
        colour = tuple(round(255 * part) for part in HIGHLIGHT)
        self._lines = scene.add_line_segments("/box", self._edges(), colour, visible=False, **_LINES)
        self._handles = [
            scene.add_transform_controls(
                f"/handle{index}", RADIUS / size, disable_rotations=True, depth_test=False, visible=False
            )
            for index, size in enumerate((5, 5, 4))
        ]
        for handle in self._handles:
            if self._up.sum() < 0:  # A half turn, so that its arrow points out of the box.
                handle.wxyz = np.eye(4)[1 + (self._axis + 1) % 3]
            handle.on_update(self._dragged)

    @property
    def box(self) -> Box:
        return tuple(self._stance.to_scene(np.sort(self._corners, 0)).flatten().tolist())

    def show(self, box: Box | None) -> None:
        if box:
            self._place(self._stance.to_page(np.reshape(box, (2, 3))))
            self._follow(None)
        for part in (self._lines, *self._handles):
            part.visible = box is not None

    async def _dragged(self, event: viser.TransformControlsEvent) -> None:
        """A coroutine, as viser keeps only those in order."""
        index = self._handles.index(event.target)
        shift = event.target.position - self._grips()[index]
        if index == 2:
            self._corners += shift
        else:
            self._corners[index] += shift * (self._up == 0)
            self._corners[1, self._axis] += shift[self._axis]
        self._follow(event.target)
        if event.phase == "end":
            self._dropped(self.box)

    def _follow(self, held: viser.TransformControlsHandle | None) -> None:
        self._lines.points = self._edges()
        for handle, place in zip(self._handles, self._grips(), strict=True):
            if handle is not held:
                handle.position = place

    def _place(self, corners: np.ndarray) -> None:
        """The second corner is on the lid, and to the right in the first view, which keeps the handles apart."""
        onward = np.where(self._up == 0, self._stance.camera.axes[0, 0].numpy(), self._up)
        self._corners = np.where(onward < 0, np.sort(corners, 0)[::-1], np.sort(corners, 0))

    def _grips(self) -> np.ndarray:
        grips = np.stack([*self._corners, self._corners.mean(0)])
        grips[:, self._axis] = self._corners[1, self._axis]
        return grips

    def _edges(self) -> np.ndarray:
        return np.where(_CORNERS, self._corners[1], self._corners[0])[np.array(_EDGES)].astype(np.float32)
