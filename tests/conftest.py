import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import gs_syncnoise
from gs_syncnoise.raster.render import render
from tests.scenes import orbit, surfaces_of

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def no_models_left_over():
    """The batch runner and the viewer keep them for the rest of the process."""
    yield
    gs_syncnoise.keep_models(False)


@pytest.fixture(scope="session")
def data():
    if "GS_SYNCNOISE_TEST_DATA" not in os.environ:
        pytest.skip("needs real scenes: set GS_SYNCNOISE_TEST_DATA (see data/README.md)")
    return Path(os.environ["GS_SYNCNOISE_TEST_DATA"])


@pytest.fixture(scope="session")
def rabbit():
    """The sample scene, coarse enough to be quick."""
    return gs_syncnoise.sample_scene(0.03)


@pytest.fixture(scope="session")
def rabbit_file(rabbit, tmp_path_factory):
    path = tmp_path_factory.mktemp("scene") / "rabbit.ply"
    gs_syncnoise.save(rabbit, path)
    return path


@pytest.fixture(scope="session")
def pocket():
    return gs_syncnoise.load_editor("pocket", "cpu")


@pytest.fixture(scope="session")
def arc(rabbit):
    """Six close views of the rabbit that overlap well: their frames and their surfaces."""
    cameras = orbit(6, 128, degrees=75, distance=2.0, height=1.5)
    return render(rabbit, cameras), surfaces_of(rabbit, cameras)
