"""Load an InstructPix2Pix checkpoint from the hub, a folder or this package. Safetensors only, no remote code."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from gs_syncnoise.models.editor import Pix2Pix
from gs_syncnoise.models.fusing import fuse
from gs_syncnoise.models.keeping import kept
from gs_syncnoise.models.phrases import DEFAULT_EDITOR, local_folder
from gs_syncnoise.support.devices import choose_device
from gs_syncnoise.support.errors import InputError, first_line


@contextmanager
def loading(what: str, cure: str) -> Iterator[None]:
    """Whichever way a library fails to load a model, say so in one message."""
    try:
        yield
    except (torch.OutOfMemoryError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{what} could not be loaded: {first_line(error)}. {cure}") from error


def load_editor(model: str = DEFAULT_EDITOR, device: str | torch.device | None = None) -> Pix2Pix:
    """Load `model` (a hub name, a folder or "pocket"), in half precision on a GPU.

    The checkpoint's safety checker is not loaded: it answers with black pictures, which would be fitted as an edit.
    """
    chosen = choose_device(device)
    return kept(("editor", model, chosen), lambda: _load(model, chosen))


def _load(model: str, device: torch.device) -> Pix2Pix:
    from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
    from transformers import CLIPTextModel, CLIPTokenizer

    dtype = torch.float16 if device.type != "cpu" else torch.float32
    cure = (
        "Check the name and your connection, give --model a folder that holds a diffusers InstructPix2Pix "
        "checkpoint, or try the small built-in editor with --model pocket."
    )
    with loading(f"The editor {model}", cure):
        folder = local_folder(model) or _download(model)

        def component(kind: Any, name: str) -> Any:
            variant = "fp16" if any((folder / name).glob("*.fp16.safetensors")) else None
            network, report = kind.from_pretrained(
                folder / name, variant=variant, dtype=dtype, use_safetensors=True, output_loading_info=True
            )
            if report["missing_keys"]:
                raise ValueError(f"its {name} lacks {len(report['missing_keys'])} of its tensors")
            return network.to(device, memory_format=torch.channels_last).eval().requires_grad_(False)

        for name in ("scheduler", "tokenizer", "text_encoder", "vae", "unet"):
            if not (folder / name).is_dir():
                raise ValueError(f"it has no {name} folder")
        with hushed():
            scheduler = DDIMScheduler.from_pretrained(folder / "scheduler")
            tokenizer = CLIPTokenizer.from_pretrained(folder / "tokenizer")
            text_encoder, vae = component(CLIPTextModel, "text_encoder"), component(AutoencoderKL, "vae")
            unet = component(UNet2DConditionModel, "unet")
        if unet.config.in_channels != 2 * vae.config.latent_channels or unet.config.addition_embed_type:
            raise ValueError("it is not built like InstructPix2Pix, whose U-Net takes a picture and one text")
        if (predicts := scheduler.config.prediction_type) not in ("epsilon", "v_prediction"):
            raise ValueError(f"it predicts {predicts}, not noise or velocity")
    if device.type == "cuda":
        fuse(unet)
        fuse(vae)
    return Pix2Pix(model, unet, vae, text_encoder, tokenizer, scheduler.alphas_cumprod, predicts == "v_prediction")


def _download(name: str) -> Path:
    """Fetch only what is used: the published repository also holds several other copies of the weights."""
    from huggingface_hub import snapshot_download

    weights = ("unet", "vae", "text_encoder")
    patterns = [
        "scheduler/*",
        "tokenizer/*",
        *(f"{part}/*{end}" for part in weights for end in ("config.json", ".fp16.safetensors")),
    ]
    folder = Path(snapshot_download(name, allow_patterns=patterns))
    if lacking := [part for part in weights if not any((folder / part).glob("*.safetensors"))]:
        folder = Path(snapshot_download(name, allow_patterns=[f"{part}/*.safetensors" for part in lacking]))
    return folder


@contextmanager
def hushed() -> Iterator[None]:
    """The libraries draw bars and log failures of their own while they read a model. Ours is the one message."""
    from diffusers.utils import logging as diffusers_log
    from transformers.utils import logging as transformers_log

    with ExitStack() as restore:
        for log in (diffusers_log, transformers_log):
            restore.callback(log.set_verbosity, log.get_verbosity())
            if log.is_progress_bar_enabled():
                restore.callback(log.enable_progress_bar)
            log.set_verbosity(log.CRITICAL)
            log.disable_progress_bar()
        yield
