"""Batch sizes that follow the free memory, and back off when it runs out."""

from collections.abc import Callable
from typing import TypeVar

import torch

from gs_syncnoise.support.errors import RunError

Result = TypeVar("Result")


class Batches:
    def __init__(self, device: torch.device, most_cells: int, bytes_per_cell: int) -> None:
        """A cell is a pixel or a latent's place. Past `most_cells`, a larger batch is no faster."""
        self._device, self._most, self._cost = device, most_cells, bytes_per_cell

    def run(self, work: Callable[[int], Result], items: int, cells_each: int) -> Result:
        """Call `work` with a batch size, and again with half of it for as long as memory runs out."""
        while True:
            size = min(max(self._affordable() // cells_each, 1), items)
            size = -(-items // -(-items // size))  # Equal batches, with no small one left over.
            try:
                return work(size)
            except torch.OutOfMemoryError:
                if size == 1:
                    raise RunError(
                        f"The {self._device.type} device ran out of memory, even for one view at a time. "
                        "Close other programs that use it, or lower --size or --views."
                    ) from None
                self._most = (size + 1) // 2 * cells_each  # Remembered, so that the next call does not fail first.

    def _affordable(self) -> int:
        if self._device.type != "cuda":
            return self._most
        unused = torch.cuda.memory_reserved(self._device) - torch.cuda.memory_allocated(self._device)
        return min(self._most, (torch.cuda.mem_get_info(self._device)[0] + unused) * 2 // 3 // self._cost)
