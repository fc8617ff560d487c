"""A scene of 3D Gaussians, holding the values that a splat file stores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from gs_syncnoise.scene.harmonics import DC, REST_COUNTS

_TENSORS = ("means", "wxyz", "log_scales", "logit_opacities", "sh_dc", "sh_rest")


@dataclass(frozen=True, eq=False, repr=False)
class Splats:
    means: Float[Tensor, "n 3"]
    wxyz: Float[Tensor, "n 4"]
    """Rotations, not necessarily of unit length."""
    log_scales: Float[Tensor, "n 3"]
    logit_opacities: Float[Tensor, " n"]
    sh_dc: Float[Tensor, "n 3"]
    sh_rest: Float[Tensor, "n k 3"]
    """View-dependent colour: 0, 3, 8 or 15 coefficients for each channel."""
    antialiased: bool = False
    """Whether it was trained, and so is drawn, with each splat dimmed by as much as the pixel filter widens it."""
    comments: tuple[str, ...] = ()
    """From its file's header."""
    extras: np.ndarray | None = None
    """A structured row for each splat, of its file's properties that are not part of 3DGS. They stay on the CPU."""

    @staticmethod
    def plain(means: Tensor, wxyz: Tensor, scales: Tensor, opacity: float, colours: Tensor, degree: int = 0) -> Splats:
        """Splats with no view-dependent colour, from sizes, opacity and colours as one would state them."""
        logits = torch.full_like(means[:, 0], opacity).logit()
        rest = means.new_zeros(len(means), REST_COUNTS[degree], 3)
        return Splats(means, wxyz, scales.log(), logits, (colours - 0.5) / DC, rest)

    @staticmethod
    def join(*parts: Splats) -> Splats:
        """The rows of all the parts, with the first one's tags. Extras are kept if all have the same ones."""
        tensors = {name: torch.cat([getattr(part, name) for part in parts]) for name in _TENSORS}
        tables = [part.extras for part in parts if part.extras is not None]
        alike = len(tables) == len(parts) and len({table.dtype for table in tables}) == 1
        return replace(parts[0].with_tensors(tensors), extras=np.concatenate(tables) if alike else None)

    def __len__(self) -> int:
        return len(self.means)

    def __repr__(self) -> str:
        return f"Splats({len(self):,} of degree {self.degree} on {self.device})"

    def __getitem__(self, rows: Tensor | slice) -> Splats:
        part = self.map(lambda values: values[rows])
        if self.extras is None:
            return part
        return replace(part, extras=self.extras[rows.cpu().numpy() if isinstance(rows, Tensor) else rows])

    def tensors(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in _TENSORS}

    def with_tensors(self, tensors: dict[str, Any]) -> Splats:
        return replace(self, **tensors)

    def map(self, function: Callable[[Tensor], Tensor]) -> Splats:
        return self.with_tensors({name: function(values) for name, values in self.tensors().items()})

    def to(self, device: torch.device | str) -> Splats:
        return self.map(lambda values: values.to(device))

    def with_rows(self, rows: Tensor, others: Splats) -> Splats:
        """A copy in which `others` stand at `rows`."""
        theirs = others.tensors()
        return self.with_tensors({name: mine.index_put((rows,), theirs[name]) for name, mine in self.tensors().items()})

    def with_colours(self, colours: Float[Tensor, "n 3"]) -> Splats:
        """A copy with these base colours. A colour that is unchanged keeps its stored bits."""
        return replace(self, sh_dc=torch.where(colours == self.colours, self.sh_dc, (colours - 0.5) / DC))

    @property
    def device(self) -> torch.device:
        return self.means.device

    @property
    def degree(self) -> int:
        return REST_COUNTS.index(self.sh_rest.shape[1])

    @property
    def scales(self) -> Float[Tensor, "n 3"]:
        return self.log_scales.exp()

    @property
    def opacities(self) -> Float[Tensor, " n"]:
        return self.logit_opacities.sigmoid()

    @property
    def colours(self) -> Float[Tensor, "n 3"]:
        """Base colours. Trainers leave some outside 0 to 1."""
        return 0.5 + DC * self.sh_dc

    def drawable(self) -> Bool[Tensor, " n"]:
        """Rows whose numbers make sense. Infinite opacity and a scale of minus infinity do."""
        values = (self.means, self.wxyz, self.scales, self.opacities[:, None], self.sh_dc, self.sh_rest.flatten(1))
        return torch.stack([part.sum(1) for part in values]).isfinite().all(0)
