"""Models that rate a picture with no other to compare it with: CLIP-IQA and MUSIQ."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout

import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.models.clip import Clip
from gs_syncnoise.models.keeping import kept
from gs_syncnoise.models.loading import loading
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.pictures import Pictures

Rater = Callable[[Pictures], Float[Tensor, " views"]]


def load_clip_iqa(name: str, device: torch.device) -> Rater:
    """Wang, Chan and Loy's measure: how much more a picture is a "Good photo." than a "Bad photo.", from 0 to 1.

    It is defined on CLIP's ResNet with the positional embedding taken out, so that pictures go in at their own size.
    The libraries that offer it fetch a pickle from outside the hub.
    """

    def load() -> Rater:
        clip = Clip(name, device, "--iqa-model")
        if not (pool := getattr(clip.model.visual, "attnpool", None)):
            raise InputError(f"CLIP-IQA is defined on a ResNet, which {name} is not. Name one with --iqa-model.")
        pool.positional_embedding = torch.nn.Parameter(torch.zeros(1, 1, device=device), requires_grad=False)
        verdicts, normalise = clip.texts(["Good photo.", "Bad photo."]), clip.prepare.transforms[-1]

        def rate(pictures: Pictures) -> Tensor:
            features = clip.model.encode_image(normalise(pictures.to(device)), normalize=True)
            return (100 * features @ verdicts.T).softmax(1)[:, 0]

        return rate

    return kept(("clip-iqa", name, device), load)


def load_musiq(device: torch.device) -> Rater:
    """Ke et al.'s measure as trained on KonIQ-10k, from about 0 to 100. It needs pyiqa."""

    def load() -> Rater:
        with loading("MUSIQ", "Check your connection, and that pyiqa works."), redirect_stdout(sys.stderr):
            import pyiqa

            metric = pyiqa.create_metric("musiq", device=device)
        return lambda pictures: metric(pictures).flatten()

    return kept(("musiq", device), load)
