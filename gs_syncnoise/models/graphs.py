"""CUDA graphs. A small batch takes longer to launch than to compute, and a graph launches it all at once."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from gs_syncnoise.support.errors import first_line

_REPEATS = 3
"""Calls in a row with the same shapes before they are recorded. They also load the kernels, which recording cannot."""


class Replayed:
    """A function of CUDA tensors, recorded once its shapes repeat. Only one recording is kept, as each holds memory."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function, self._works = function, True
        self.forget()

    def forget(self) -> None:
        self._shapes: list[torch.Size] = []
        self._calls = 0
        self._recording: tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor] | None = None

    def __call__(self, *inputs: Tensor) -> Tensor:
        if (shapes := [tensor.shape for tensor in inputs]) != self._shapes:
            self.forget()
            self._shapes = shapes
        self._calls += 1
        if self._works and self._calls == _REPEATS:
            self._record([tensor.clone() for tensor in inputs])
        if self._recording is None:
            return self._function(*inputs)
        graph, slots, output = self._recording
        for slot, tensor in zip(slots, inputs, strict=True):
            slot.copy_(tensor)
        graph.replay()
        return output.clone()

    def _record(self, slots: list[Tensor]) -> None:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(slots[0].device)
        stream.wait_stream(torch.cuda.current_stream(slots[0].device))
        try:
            with torch.cuda.stream(stream):
                self._function(*slots)  # The libraries set up their workspaces for each stream.
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    self._recording = (graph, slots, self._function(*slots))
        except RuntimeError as error:
            self._recording, self._works = None, False
            warnings.warn(f"Going on without CUDA graphs: {first_line(error)}.", stacklevel=2)
