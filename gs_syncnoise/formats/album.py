"""The photos of a training run, at its size, in memory of a fixed bound however many there are."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.formats.photos import Photo, develop
from gs_syncnoise.formats.shots import Shot, pinholes
from gs_syncnoise.support.progress import Tick

HELD_BYTES = 1 << 29
"""So much stays on the device. The rest is read back from disk when its turn comes."""


class Album:
    def __init__(self, shots: Sequence[Shot], size: int, scratch: Path, device: torch.device, tick: Tick) -> None:
        self.device, self._scratch = device, scratch
        self._held: dict[int, Photo] = {}
        digest, developed, room, workers = hashlib.sha256(), [], HELD_BYTES, min(os.cpu_count() or 1, 4)
        with ThreadPoolExecutor(workers) as pool:
            for first in range(0, len(shots), 4 * workers):  # In batches, so that results do not pile up.
                batch = pool.map(lambda shot: develop(shot, size), shots[first : first + 4 * workers])
                for index, (shot, photo) in enumerate(batch, first):
                    developed.append(shot)
                    digest.update(photo.numpy().data)
                    if (room := room - photo.numel()) >= 0:
                        self._held[index] = photo.to(device)
                    else:
                        np.save(scratch / f"{index}.npy", photo.numpy())
                    tick()
        self.cameras = pinholes(developed)
        self.digest = digest.hexdigest()

    def __getitem__(self, index: int) -> Float[Tensor, "channels h w"]:
        if index in self._held:
            return self._held[index] / 255
        return torch.from_numpy(np.load(self._scratch / f"{index}.npy")).to(self.device) / 255
