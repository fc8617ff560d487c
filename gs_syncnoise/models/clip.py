"""CLIP through open_clip, for judging the direction of an edit."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.models.keeping import kept
from gs_syncnoise.models.loading import loading
from gs_syncnoise.models.phrases import local_folder
from gs_syncnoise.support.pictures import Pictures, to_image
from gs_syncnoise.support.progress import Tick, no_tick

_WEIGHTS = "open_clip_model.safetensors"


class Clip:
    def __init__(self, name: str, device: torch.device, flag: str) -> None:
        """`name` is a folder or a repository on the hub in open_clip's format, which `flag` chose."""
        import open_clip
        from huggingface_hub import hf_hub_download
        from transformers import PreTrainedConfig

        self.device = device
        with loading(f"The CLIP model {name}", f"Check your connection, or name another with {flag}."):
            # Without this file, open_clip would unpickle another, or go on with random weights.
            if folder := local_folder(name):
                (folder / _WEIGHTS).stat()
                source = f"local-dir:{folder}"
            else:
                hf_hub_download(repository := name.removeprefix("hf-hub:"), _WEIGHTS)
                source = f"hf-hub:{repository}"
            model, _, self.prepare = open_clip.create_model_and_transforms(source, device=device)
            self.model = model.eval().requires_grad_(False)
            # These repositories have no config.json, which transformers' tokenizers would go looking for.
            from_transformers = "hf_tokenizer_name" in open_clip.get_model_config(source)["text_cfg"]
            options = {"config": PreTrainedConfig()} if from_transformers else {}
            self.tokenize = open_clip.get_tokenizer(source, **options)

    @torch.no_grad()
    def pictures(self, pictures: Pictures, tick: Tick = no_tick) -> Float[Tensor, "views width"]:
        features = []
        for part in pictures.split(16):
            batch = torch.stack([self.prepare(to_image(picture)) for picture in part])
            features.append(self.model.encode_image(batch.to(self.device), normalize=True))
            for _ in part:
                tick()
        return torch.cat(features)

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


def load_clip(name: str, device: torch.device, flag: str) -> Clip:
    return kept(("clip", name, device), lambda: Clip(name, device, flag))
