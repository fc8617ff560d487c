"""CLIP through open_clip, for judging the direction of an edit."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.models.loading import loading
from gs_syncnoise.support.pictures import Pictures, to_image


class Clip:
    def __init__(self, name: str, device: torch.device, flag: str) -> None:
        """`name` is a repository on the hub in open_clip's format, which `flag` chose."""
        import open_clip
        from huggingface_hub import hf_hub_download
        from transformers import PreTrainedConfig

        self.device = device
        repository = name.removeprefix("hf-hub:")
        with loading(f"The CLIP model {name}", f"Check your connection, or name another with {flag}."):
            # Without this file, open_clip would unpickle another, or go on with random weights.
            hf_hub_download(repository, "open_clip_model.safetensors")
            model, _, self.prepare = open_clip.create_model_and_transforms(f"hf-hub:{repository}", device=device)
            self.model = model.eval().requires_grad_(False)
            # These repositories have no config.json, which transformers' tokenizers would go looking for.
            from_transformers = "hf_tokenizer_name" in open_clip.get_model_config(f"hf-hub:{repository}")["text_cfg"]
            options = {"config": PreTrainedConfig()} if from_transformers else {}
            self.tokenize = open_clip.get_tokenizer(f"hf-hub:{repository}", **options)

    @torch.no_grad()
    def pictures(self, pictures: Pictures) -> Float[Tensor, "views width"]:
        batches = (torch.stack([self.prepare(to_image(picture)) for picture in part]) for part in pictures.split(16))
        return torch.cat([self.model.encode_image(batch.to(self.device), normalize=True) for batch in batches])

    @torch.no_grad()
    def texts(self, texts: list[str]) -> Float[Tensor, "texts width"]:
        return self.model.encode_text(self.tokenize(texts).to(self.device), normalize=True)

    def logits(self, features: Float[Tensor, "n width"], texts: list[str]) -> Float[Tensor, "n texts"]:
        """SigLIP's log odds that each text goes with each picture."""
        bias = getattr(self.model, "logit_bias", None) or 0
        return features @ self.texts(texts).T * float(self.model.logit_scale.exp()) + float(bias)

    def direction(self, before: Pictures, after: Pictures, source: str, target: str) -> Float[Tensor, " views"]:
        """The cosine between the change in each picture and the change from one caption to the other."""
        return F.cosine_similarity(
            self.pictures(after) - self.pictures(before), self.texts([source, target]).diff(dim=0)
        )
