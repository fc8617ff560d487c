"""Named streams of random numbers, so that a draw depends on the seed and its purpose, not on what was drawn before."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Seeds:
    path: str

    def of(self, purpose: str | int) -> Seeds:
        return Seeds(f"{self.path}/{purpose}")

    def generator(self) -> torch.Generator:
        """On the CPU, so that every device draws the same numbers."""
        return torch.Generator().manual_seed(int.from_bytes(hashlib.sha256(self.path.encode()).digest()[:7]))

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator())

    def normal_like(self, rows: Tensor) -> Tensor:
        """Noise in which each row has its own stream, and so stays the same when rows are added."""
        return torch.stack([self.of(index).normal(*row.shape) for index, row in enumerate(rows)]).to(rows)
