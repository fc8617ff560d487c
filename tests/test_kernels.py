"""Each CUDA kernel against its twin: built for the host everywhere, and launched for real where there is a GPU."""

import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from gs_syncnoise.cuda_ext import kernels, loader, twins
from torchmetrics.functional.image import structural_similarity_index_measure

from gs_syncnoise import cuda_ext
from gs_syncnoise.views.matches import _transfers, nearest_views


@pytest.fixture(scope="module")
def host_library(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("needs g++ 12 or later")
    library = tmp_path_factory.mktemp("host") / "kernels.so"
    source = Path(__file__).with_name("host") / "cuda_on_host.cpp"
    flags = ["-std=c++17", "-O1", "-Wall", "-Werror", "-shared", "-fPIC", f"-I{loader.FOLDER}"]
    subprocess.run(["g++", *flags, source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


@pytest.fixture(params=["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def run(request, monkeypatch):
    """Runs an operator's CUDA implementation on CPU tensors. On the host, only the call into the driver differs."""
    if request.param == "cuda":

        def on_gpu(name, *arguments):
            result = getattr(cuda_ext, name)(*(item.cuda() if torch.is_tensor(item) else item for item in arguments))
            return result.cpu() if torch.is_tensor(result) else [part.cpu() for part in result]

        return on_gpu
    library = request.getfixturevalue("host_library")

    def dispatch(name, device, blocks, parameters):
        assert library.launch(name.encode(), blocks, loader.BLOCK, ctypes.c_void_p(parameters)) == 0

    monkeypatch.setattr(loader, "dispatch", dispatch)
    return lambda name, *arguments: getattr(kernels, name)(*arguments)


@pytest.mark.skipif(sys.platform == "darwin", reason="NVRTC does not exist on macOS")
@pytest.mark.parametrize("architecture", [75, 86, 90, 120, 990])
def test_nvrtc_compiles_every_kernel(architecture):
    image = loader.compile_kernels(architecture)
    assert image.startswith(b"\x7fELF") == (architecture != 990), "a card newer than NVRTC gets PTX"
    for name in ("match_cells", "gather_float16_8", "gather_float32_4", "scatter_float16_1", "gradient_down"):
        assert name.encode() in image


def as_matrix(starts, sources, weights):
    cells = len(starts) - 1
    places = torch.stack([torch.repeat_interleave(starts.diff()), sources.long()])
    return torch.sparse_coo_tensor(places, weights, (cells, cells), check_invariants=True).coalesce()


@pytest.mark.parametrize("grid", [(100, 128), (16, 16), (5, 9)])
def test_matches(run, arc, grid):
    surfaces = arc[1]
    partners = nearest_views(surfaces.cameras)
    partners[2, 1:] = partners[4] = -1
    transfers = _transfers(surfaces.cameras, partners).float()
    arguments = (surfaces.depth[:, :100], partners.int(), transfers, *grid, 0.03, 1.0, 50.0)
    ours, expected = run("match", *arguments), twins.match(*arguments)
    cells = 6 * grid[0] * grid[1]
    assert len(expected[1]) > 1.5 * cells
    assert torch.equal(ours[1][ours[0][:-1]], torch.arange(cells).int())
    # Rounding may tip a point that lies on a threshold or on the border of a cell.
    assert (as_matrix(*ours) - as_matrix(*expected)).coalesce().values().abs().sum() < 1e-3 * cells


def random_rows(rows, sources):
    generator = torch.Generator().manual_seed(0)
    starts = torch.cat([torch.zeros(1), torch.randint(6, (rows,), generator=generator)]).cumsum(0).long()
    count = int(starts[-1])
    return starts, torch.randint(sources, (count,), generator=generator).int(), torch.rand(count, generator=generator)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("channels", [1, 3, 4, 64])
def test_gather_and_scatter(run, dtype, channels):
    rows = random_rows(301, 77)
    values = torch.randn(channels, 77).to(dtype).T  # Not contiguous.
    gathered = run("gather", values, *rows)
    torch.testing.assert_close(gathered, twins.gather(values, *rows), atol=2e-3, rtol=2e-3)
    torch.testing.assert_close(
        run("scatter", gathered, *rows, 77), twins.scatter(gathered, *rows, 77), atol=1e-2, rtol=2e-3
    )


def test_gather_takes_values_that_start_off_alignment(run):
    rows, values = random_rows(20, 10), torch.randn(81)[1:].view(10, 8)
    torch.testing.assert_close(run("gather", values, *rows), twins.gather(values, *rows))


def test_the_twins_multiply_by_the_matrix_of_matches():
    rows, values = random_rows(50, 50), torch.randn(50, 3)
    matrix = as_matrix(*rows).to_dense()
    torch.testing.assert_close(cuda_ext.gather(values, *rows), matrix @ values)
    torch.testing.assert_close(cuda_ext.scatter(values, *rows, 50), matrix.T @ values)


@pytest.mark.parametrize("shape", [(3, 23, 31), (4, 4, 40)])
def test_photo_error(run, shape):
    drawn, photo = torch.rand(2, *shape, generator=torch.Generator().manual_seed(0))
    photo = photo.lerp(drawn, 0.7)
    ours = run("photo_error", drawn.mT.contiguous().mT, photo, 0.2)
    torch.testing.assert_close(tuple(ours), twins.photo_error(drawn, photo, 0.2), atol=1e-4, rtol=1e-3)


def test_the_photo_error_is_l1_and_ssim_with_their_gradient():
    drawn, photo = torch.rand(2, 3, 30, 41, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    errors, gradient = twins.photo_error(drawn.requires_grad_(), photo, 0.2)
    _, ssim = structural_similarity_index_measure(drawn[None], photo[None], data_range=1.0, return_full_image=True)
    inner = (..., slice(5, -5), slice(5, -5))  # torchmetrics mirrors the border, where 3DGS pads with zeros.
    torch.testing.assert_close(errors[inner], (0.8 * (drawn - photo).abs() + 0.2 * (1 - ssim[0]))[inner])
    torch.testing.assert_close(gradient, torch.autograd.grad(errors.sum(), drawn)[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(("channels", "groups", "shifted"), [(40, 4, True), (6, 2, False), (16, 16, True)])
def test_group_norm(run, dtype, channels, groups, shifted):
    generator = torch.Generator().manual_seed(0)
    x = (20 + 3 * torch.randn(3, channels, 9, 13, generator=generator)).to(dtype)
    weight, bias, *shift = torch.randn(5, channels, generator=generator)
    arguments = (x, torch.stack(shift).to(dtype) if shifted else None, weight, bias, groups, 1e-5, shifted)
    torch.testing.assert_close(run("group_norm", *arguments), twins.group_norm(*arguments), atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("channels", [6, 32])
def test_gated_gelu(run, dtype, channels):
    x = torch.randn(2, 7, channels, generator=torch.Generator().manual_seed(0)).to(dtype)
    torch.testing.assert_close(run("gated_gelu", x), twins.gated_gelu(x), atol=2e-3, rtol=2e-3)
