"""Segment Anything through transformers, run at the size of our views."""

from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.models.keeping import kept
from gs_syncnoise.models.loading import hushed, loading

SIZE = 512
"""Half of what it was trained at. A view holds no more, and this takes a fifth of the time."""
_MEAN, _SPREAD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
_BATCH = 16


class Sam:
    def __init__(self, name: str, device: torch.device) -> None:
        from transformers import SamModel

        with loading(f"The SAM model {name}", "Check your connection, or select with --box or --masks."), hushed():
            model, report = SamModel.from_pretrained(name, use_safetensors=True, output_loading_info=True)
            if report["missing_keys"]:
                raise ValueError(f"it lacks {len(report['missing_keys'])} of its tensors")
        encoder, prompts, cells = (
            model.vision_encoder,
            model.prompt_encoder,
            SIZE // model.config.vision_config.patch_size,
        )
        places = F.interpolate(encoder.pos_embed.permute(0, 3, 1, 2), (cells, cells), mode="bicubic")
        encoder.pos_embed, encoder.patch_embed.image_size = torch.nn.Parameter(places.permute(0, 2, 3, 1)), (SIZE, SIZE)
        prompts.image_embedding_size, prompts.input_image_size = (cells, cells), SIZE
        model.config.prompt_encoder_config.image_embedding_size = cells
        self.model, self.device = model.to(device).eval().requires_grad_(False), device

    def embed(self, picture: Float[Tensor, "3 h w"]) -> Tensor:
        """Of a picture at most SIZE pixels on a side."""
        normal = (picture - _MEAN.to(picture).view(3, 1, 1)) / _SPREAD.to(picture).view(3, 1, 1)
        return self.model.get_image_embeddings(
            F.pad(normal, (0, SIZE - normal.shape[2], 0, SIZE - normal.shape[1]))[None]
        )

    def at_points(self, embedding: Tensor, points: Float[Tensor, "n 2"]) -> tuple[Tensor, Tensor]:
        """Three masks for each point, as logits at a quarter of SIZE, and the quality that it expects of each."""
        parts = [
            self._masks(embedding, input_points=part[None, :, None]) for part in points.to(embedding).split(_BATCH)
        ]
        return torch.cat([logits for logits, _ in parts]), torch.cat([quality for _, quality in parts])

    def in_box(
        self, embedding: Tensor, box: Float[Tensor, " 4"], points: Float[Tensor, "n 2"]
    ) -> tuple[Tensor, Tensor]:
        """The same for what fills the box and holds the points."""
        prompts = {"input_boxes": box.to(embedding)[None, None], "input_points": points.to(embedding)[None, None]}
        return self._masks(embedding, **prompts)

    def _masks(self, embedding: Tensor, **prompts: Any) -> tuple[Tensor, Tensor]:
        output = self.model(image_embeddings=embedding, **prompts)
        return output.pred_masks[0].flatten(0, 1), output.iou_scores.flatten()


def load_sam(name: str, device: torch.device) -> Sam:
    return kept(("sam", name, device), lambda: Sam(name, device))
