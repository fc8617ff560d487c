"""Where the work runs, and how much memory it took."""

import sys

import torch

from gs_syncnoise.support.errors import InputError


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device; without a name, the GPU if there is one."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda", "mps") or not (number or "0").isdecimal():
        raise InputError(f"--device {name} is not supported. Use cpu, cuda, cuda:N or mps.")
    if kind == "mps" and not torch.backends.mps.is_available():
        raise InputError("--device mps needs a Mac with a GPU that PyTorch supports. Use --device cpu.")
    if kind != "cuda":
        return torch.device(kind)
    if int(number or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name}: PyTorch sees {torch.cuda.device_count()} CUDA devices. Use --device cpu.")
    return torch.device("cuda", int(number) if number else torch.cuda.current_device())


def peak_memory(device: torch.device) -> dict[str, int]:
    """Bytes at the high-water mark of this process: main memory, and what PyTorch reserved on a GPU."""
    if sys.platform == "win32":
        import psutil

        peak = {"cpu": psutil.Process().memory_info().peak_wset}
    else:
        import resource

        peak = {"cpu": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)}
    if device.type == "cuda":
        peak["gpu"] = torch.cuda.max_memory_reserved(device)
    return peak
