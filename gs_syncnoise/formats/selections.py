"""A saved selection: a safetensors file with a weight for each row of its scene."""

import hashlib
from os import PathLike
from pathlib import Path

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from gs_syncnoise.formats.tensors import read_tensors, write_tensors
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import InputError

FORMAT, VERSION = "gs-syncnoise selection", 1
_CURE = "Give a file that --save-selection wrote."


def save_selection(
    weights: Float[Tensor, " n"], splats: Splats, path: str | PathLike[str], overwrite: bool = False
) -> None:
    """Store a selection, with what it takes to know its scene again."""
    weights = weights.float().cpu()
    digests = {"unselected": _digest(splats, weights == 0), "selected": _digest(splats, weights == 1)}
    write_tensors(Path(path), FORMAT, VERSION, {"weights": weights}, digests, overwrite)


def load_selection(path: str | PathLike[str], splats: Splats) -> Float[Tensor, " n"]:
    """The weights for `splats`: the scene that it was made for, or an edit of the selection, or one of the rest."""
    tensors, digests = read_tensors(Path(path), FORMAT, VERSION, _CURE)
    weights = tensors["weights"]
    if (added := len(splats) - len(weights)) >= 0:
        # An edit keeps the side that it froze, and all that it adds belongs to the other.
        for side, frozen in (("unselected", 0), ("selected", 1)):
            kept = weights == frozen
            if kept.any() and digests[side] == _digest(splats, kept):
                return torch.cat([weights, torch.full((added,), 1.0 - frozen)])
    raise InputError(
        f"{path} was made for another scene, of {len(weights):,} splats, where this one has {len(splats):,}"
        f"{'' if added else ' in other places'}. Select again."
    )


def _digest(splats: Splats, rows: Bool[Tensor, " n"]) -> str:
    return hashlib.sha256(splats.means[: len(rows)].float().cpu()[rows].numpy().tobytes()).hexdigest()
