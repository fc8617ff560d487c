"""Compile the .cu sources with NVRTC and launch them on PyTorch's stream. Needs a driver, but no toolkit."""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

FOLDER = Path(__file__).parent
SOURCES = ("matches.cu", "transfer.cu", "photo_error.cu", "norms.cu")
BLOCK = 256

Argument = Tensor | int | float | None


def compile_kernels(architecture: int) -> bytes:
    """All kernels, for a card of this compute capability (90 for 9.0). Works without a GPU."""
    from cuda.bindings import nvrtc

    # A card that this NVRTC does not know gets PTX for the nearest older one, which the driver then finishes.
    known = _checked(nvrtc.nvrtcGetSupportedArchs())
    target = max((number for number in known if number <= architecture), default=architecture)
    native = target == architecture
    headers = [(FOLDER / name).read_bytes() for name in ("common.cuh", *SOURCES)]
    names = [name.encode() for name in ("common.cuh", *SOURCES)]
    text = "".join(f'#include "{name}"\n' for name in SOURCES).encode()
    program = _checked(nvrtc.nvrtcCreateProgram(text, b"kernels.cu", len(headers), headers, names))
    try:
        options = [f"--gpu-architecture={'sm' if native else 'compute'}_{target}".encode(), b"--std=c++17"]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = bytes(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
            _checked(nvrtc.nvrtcGetProgramLog(program, log))
            raise RuntimeError(f"NVRTC could not compile the kernels for sm_{architecture}:\n{log.decode()}")
        size, fetch = (
            (nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN) if native else (nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        )
        image = bytes(_checked(size(program)))
        _checked(fetch(program, image))
        return image
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def launch(name: str, device: torch.device, threads: int, *arguments: Argument) -> None:
    """Run a kernel on at least `threads` threads. It takes that count and then `arguments`.

    A tensor or None is passed as a pointer, an int as 64 bits and a float as 32.
    """
    if threads == 0:
        return
    values = [_c_value(argument, device) for argument in (threads, *arguments)]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    dispatch(name, device, -(-threads // BLOCK), ctypes.addressof(pointers))


def dispatch(name: str, device: torch.device, blocks: int, parameters: int) -> None:
    """The call into the driver. `parameters` is the address of an array of pointers to the arguments."""
    from cuda.bindings import driver

    kernel, stream = _kernel(device.index, name), driver.CUstream(torch.cuda.current_stream(device).cuda_stream)
    with _current(device.index):
        _checked(driver.cuLaunchKernel(kernel, blocks, 1, 1, BLOCK, 1, 1, 0, stream, parameters, 0))


def _c_value(argument: Argument, device: torch.device) -> Any:
    if isinstance(argument, Tensor):
        if argument.device != device:
            raise ValueError(f"a kernel on {device} was given a tensor on {argument.device}")
        return ctypes.c_void_p(argument.data_ptr())
    if argument is None:
        return ctypes.c_void_p()
    return ctypes.c_float(argument) if isinstance(argument, float) else ctypes.c_int64(argument)


@functools.cache
def _context(index: int) -> Any:
    from cuda.bindings import driver

    _checked(driver.cuInit(0))
    return _checked(driver.cuDevicePrimaryCtxRetain(_checked(driver.cuDeviceGet(index))))


@contextmanager
def _current(index: int) -> Iterator[None]:
    """PyTorch's context on this device, which a new thread or another device's caller does not have."""
    from cuda.bindings import driver

    _checked(driver.cuCtxPushCurrent(_context(index)))
    try:
        yield
    finally:
        driver.cuCtxPopCurrent()


@functools.cache
def _module(index: int) -> Any:
    from cuda.bindings import driver

    major, minor = torch.cuda.get_device_capability(index)
    with _current(index):
        return _checked(driver.cuModuleLoadData(compile_kernels(10 * major + minor)))


@functools.cache
def _kernel(index: int, name: str) -> Any:
    from cuda.bindings import driver

    with _current(index):
        return _checked(driver.cuModuleGetFunction(_module(index), name.encode()))


def _checked(result: tuple[Any, ...]) -> Any:
    """The bindings return a status, and then the value if there is one."""
    if result[0]:
        raise RuntimeError(f"CUDA reported {result[0].name}")
    return result[-1]
