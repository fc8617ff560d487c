"""Our CUDA kernels and their PyTorch twins, as operators that pick by the device of their input."""

import torch

from . import kernels, twins


def _register(name: str) -> torch.library.CustomOpDef:
    operator = torch.library.custom_op(f"gs_syncnoise::{name}", getattr(twins, name), mutates_args=())
    operator.register_kernel("cuda", getattr(kernels, name))
    return operator


match, gather, scatter = _register("match"), _register("gather"), _register("scatter")
photo_error, group_norm, gated_gelu = _register("photo_error"), _register("group_norm"), _register("gated_gelu")
