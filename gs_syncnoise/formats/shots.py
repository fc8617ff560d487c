"""What camera files say of each photo, and of the points that the photos show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from gs_syncnoise.scene.cameras import Cameras, world_to_camera
from gs_syncnoise.support.errors import InputError, first_line


@dataclass(frozen=True, eq=False)
class Shot:
    name: str
    rotation: Any
    """Camera to world, OpenCV axes."""
    position: Any
    intrinsics: tuple[float, float, float, float]
    size: tuple[float, float]
    lens: str = "PINHOLE"
    """The name of a COLMAP camera model."""
    distortion: tuple[float, ...] = ()
    """That model's parameters after the focal length and the principal point."""
    photo: Path | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Points:
    """The keypoints that structure from motion found."""

    positions: Float[Tensor, "n 3"]
    colours: Float[Tensor, "n 3"] | None = None
    errors: Float[Tensor, " n"] | None = None
    """Mean reprojection errors in pixels."""
    tracks: dict[str, Int[Tensor, " seen"]] | None = None
    """The points seen in each shot, by its name."""

    def __len__(self) -> int:
        return len(self.positions)

    def finite(self) -> Points:
        return self.where(self.positions.isfinite().all(1))

    def where(self, kept: Tensor) -> Points:
        renumbered = kept.cumsum(0) - 1
        tracks = self.tracks and {name: renumbered[rows[kept[rows]]] for name, rows in self.tracks.items()}
        colours, errors = (None if column is None else column[kept] for column in (self.colours, self.errors))
        return replace(self, positions=self.positions[kept], colours=colours, errors=errors, tracks=tracks)


@contextmanager
def reading(source: Path, cure: str) -> Iterator[None]:
    """Whatever is wrong with a camera file, say so in one message."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        cause = error.strerror or first_line(error)
        raise InputError(f"{error.filename or source} cannot be read: {cause}. {cure}") from error
    except KeyError as error:
        raise InputError(f"{source} has no {error} entry. {cure}") from error
    except (ValueError, TypeError, AttributeError, IndexError, ArithmeticError, RuntimeError, EOFError) as error:
        raise InputError(f"{source} holds no usable cameras: {first_line(error)}. {cure}") from error


def pinholes(shots: Sequence[Shot]) -> Cameras:
    """The shots' cameras in the same order, without their distortion."""
    if not shots:
        raise ValueError("the list is empty")
    names = tuple(shot.name for shot in shots)
    rotations, positions, intrinsics, sizes = (
        torch.from_numpy(np.array([getattr(shot, field) for shot in shots], float))
        for field in ("rotation", "position", "intrinsics", "size")
    )
    axes = torch.nn.functional.normalize(rotations.mT, dim=2)  # Some exporters leave the scene's scale in the pose.
    rigid = ((axes @ axes.mT - torch.eye(3)).abs().amax((1, 2)) < 0.01) & (axes.det() > 0)
    finite = torch.cat([positions, intrinsics, sizes], 1).isfinite().all(1)
    sound = rigid & finite & (intrinsics[:, :2] > 0).all(1) & (sizes >= 1).all(1)
    if not sound.all():
        raise ValueError(f"camera {names[int(sound.int().argmin())]} has an impossible pose, focal length or size")
    near = 0.002 * float(positions.std(0, correction=0).norm()) or Cameras.near  # Scenes have no unit.
    return Cameras(world_to_camera(axes, positions), intrinsics.float(), sizes.round().long(), names, near)
