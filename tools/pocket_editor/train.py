"""Train the pocket editor and save it as a diffusers InstructPix2Pix pipeline.

python train.py autoencoder FOLDER SECONDS
python train.py denoiser FOLDER SECONDS
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from diffusers import (
    AutoencoderKL,
    EulerAncestralDiscreteScheduler,
    StableDiffusionInstructPix2PixPipeline,
    UNet2DConditionModel,
)
from looks import LOOKS
from pictures import crops, dead_leaves
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from torch import Tensor, nn
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

GPU = torch.cuda.is_available()  # Without one, every size shrinks to a smoke test.
LAUNCH = time.time()
LATENT, TEXT, TOKENS = 16, 64, 16
PHRASES = [phrase for phrases, _ in LOOKS for phrase in phrases] + [""]
LOOK_OF = [look for look, (phrases, _) in enumerate(LOOKS) for _ in phrases] + [len(LOOKS)]


def autocast() -> torch.autocast:
    return torch.autocast("cuda", torch.bfloat16, enabled=GPU, cache_enabled=False)


def picture_pool() -> Tensor:
    batches, n = (24, 64) if GPU else (1, 2)
    return torch.cat([dead_leaves(n, 512).half() for _ in range(batches)])


def fit(model: nn.Module, loss: Callable[[], Tensor], seconds: float, peak_rate: float) -> None:
    """AdamW on a wall-clock schedule; one CUDA graph per step, as the models are launch-bound."""
    rate = torch.tensor(0.0)
    optimizer = torch.optim.AdamW(model.parameters(), rate, (0.9, 0.99), weight_decay=0.01, fused=GPU, capturable=GPU)
    mean_loss = torch.tensor(0.0)

    def step() -> None:
        optimizer.zero_grad()
        with autocast():
            value = loss()
        value.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        mean_loss.lerp_(value.detach().float(), 0.01)

    run = step
    if GPU:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        run = graph.replay
    start, count = time.time(), 0
    seconds -= start - LAUNCH  # The budget covers the set-up too.
    print(f"training for {seconds:.0f} s", flush=True)
    while (done := (time.time() - start) / max(seconds, 1)) < 1:
        rate.fill_(peak_rate * min((count + 1) / 300, 1, (1 - done) / 0.6))
        run()
        count += 1
        if count % 20 == 0:
            value = mean_loss.item()  # Also keeps the clock in step with the device.
            if count % 2000 == 0:
                print(f"step {count} at {done:.0%}: loss {value:.4f}", flush=True)
    print(f"{count} steps: loss {mean_loss.item():.4f}", flush=True)


def train_autoencoder(folder: Path, seconds: float) -> None:
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(16, 32, 48, 64),
        latent_channels=LATENT,
        norm_num_groups=4,
        mid_block_add_attention=False,
        sample_size=256,
    )
    pool = picture_pool()
    data = torch.cat([edited(crops(pool, 140 if GPU else 14, 128)) for _ in range(400 if GPU else 1)])

    def loss() -> Tensor:
        image = data[torch.randint(len(data), (32,))].float()
        posterior = vae.encode(image).latent_dist
        error = vae.decode(posterior.mean + posterior.std * torch.randn_like(posterior.mean))[0] - image
        edges = error.diff(dim=-1).abs().mean() + error.diff(dim=-2).abs().mean()
        divergence = (posterior.mean**2 + posterior.var - posterior.logvar).mean()
        return error.abs().mean() + error.square().mean() + 0.5 * edges + 1e-3 * divergence

    fit(vae, loss, seconds, 2e-3)
    with torch.no_grad():
        spread = vae.encode(data[:512].float()).latent_dist.mean.std().item()
    vae.register_to_config(scaling_factor=1 / spread)
    vae.half().save_pretrained(folder / "vae")


def edited(images: Tensor) -> Tensor:
    """The pictures and an edit of each, look after look, in the autoencoder's range."""
    parts = [look(part) for (_, look), part in zip(LOOKS, images.chunk(len(LOOKS)), strict=True)]
    return (torch.cat([images, *parts]).clamp(0, 1) * 2 - 1).half()


def train_text_encoder() -> tuple[CLIPTokenizer, CLIPTextModel, Tensor]:
    """A text encoder that sends every phrasing of a look to one code."""
    bpe = Tokenizer(models.BPE(end_of_word_suffix="</w>"))
    bpe.pre_tokenizer = pre_tokenizers.Whitespace()
    bpe.train_from_iterator(PHRASES, trainers.BpeTrainer(end_of_word_suffix="</w>", show_progress=False))
    learnt = json.loads(bpe.to_str())["model"]
    letters = [c + end for end in ("", "</w>") for c in sorted(pre_tokenizers.ByteLevel.alphabet())]
    names = dict.fromkeys([*letters, *learnt["vocab"], "<|startoftext|>", "<|endoftext|>"])
    tokenizer = CLIPTokenizer(
        vocab={name: index for index, name in enumerate(names)},
        merges=[tuple(pair) for pair in learnt["merges"]],
        model_max_length=TOKENS,
    )
    end = tokenizer.eos_token_id
    encoder = CLIPTextModel(
        CLIPTextConfig(
            vocab_size=len(names), hidden_size=TEXT, intermediate_size=2 * TEXT,
            num_hidden_layers=2, num_attention_heads=4, max_position_embeddings=TOKENS,
            bos_token_id=tokenizer.bos_token_id, eos_token_id=end, pad_token_id=end,
        )
    )  # fmt: skip
    ids = tokenizer(PHRASES, padding="max_length", return_tensors="pt").input_ids.to(encoder.device)
    codes = torch.randn(len(LOOKS) + 1, 1, TEXT)[LOOK_OF]
    optimizer = torch.optim.Adam(encoder.parameters(), 2e-3)
    for _ in range(300):
        optimizer.zero_grad()
        (encoder(ids)[0] - codes)[ids == end].square().mean().backward()
        optimizer.step()
    return tokenizer, encoder, encoder(ids)[0].detach()


def train_denoiser(folder: Path, seconds: float) -> None:
    vae = AutoencoderKL.from_pretrained(folder / "vae").float().to(torch.get_default_device())
    tokenizer, encoder, texts = train_text_encoder()
    pool, n, batches = picture_pool(), len(LOOKS) * (30 if GPU else 1), 160 if GPU else 1
    with torch.no_grad(), autocast():
        pairs = [
            vae.encode(edited(crops(pool, n, 256)).float()).latent_dist.mean.half().view(2, n, LATENT, 32, 32)
            for _ in range(batches)
        ]
    sources, targets = torch.cat(pairs, 1)
    look_of = torch.arange(len(LOOKS)).repeat_interleave(n // len(LOOKS)).repeat(batches)
    counts = torch.tensor([len(phrases) for phrases, _ in LOOKS])
    firsts = counts.cumsum(0) - counts
    unet = UNet2DConditionModel(
        sample_size=32, in_channels=2 * LATENT, out_channels=LATENT,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        block_out_channels=(64, 96, 64, 64), cross_attention_dim=TEXT, attention_head_dim=2,
        norm_num_groups=8, time_embedding_dim=128,
    )  # fmt: skip
    with torch.device("cpu"):
        scheduler = EulerAncestralDiscreteScheduler(
            beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", prediction_type="v_prediction"
        )
    signal = scheduler.alphas_cumprod.to(texts.device)
    batch = 128 if GPU else 4

    def loss() -> Tensor:
        pick = torch.randint(len(sources), (batch,))
        look, drop = look_of[pick], torch.rand(batch)
        phrase = firsts[look] + (torch.rand(batch) * counts[look]).long()
        # InstructPix2Pix's dropout: 5% lose the text, 5% the picture, 5% both.
        text = texts[torch.where(drop < 0.1, len(PHRASES) - 1, phrase)]
        source = sources[pick].float() * ((drop < 0.05) | (drop > 0.15)).view(-1, 1, 1, 1)
        target = targets[pick].float() * vae.config.scaling_factor
        t = (1000 * torch.rand(batch) ** 0.7).long().clamp(max=999)
        a, noise = signal[t].view(-1, 1, 1, 1), torch.randn_like(target)
        noisy = a.sqrt() * target + (1 - a).sqrt() * noise
        velocity = unet(torch.cat([noisy, source], 1), t, text).sample
        return F.mse_loss(velocity.float(), a.sqrt() * noise - (1 - a).sqrt() * target)

    fit(unet, loss, seconds, 1.5e-3)
    StableDiffusionInstructPix2PixPipeline(
        vae.half(), encoder.half(), tokenizer, unet.half(), scheduler, None, None, requires_safety_checker=False
    ).save_pretrained(folder)
    (folder / "instructions.json").write_text(json.dumps([p for p, _ in LOOKS], indent=1) + "\n")


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.set_default_device("cuda" if GPU else "cpu")
    stage = {"autoencoder": train_autoencoder, "denoiser": train_denoiser}[sys.argv[1]]
    stage(Path(sys.argv[2]), float(sys.argv[3]))
