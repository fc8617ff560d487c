"""The project, installed as users install it, away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from gs_syncnoise import load
from tests.scenes import red_share, unseen

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    result = subprocess.run([str(part) for part in command], cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_edits_a_scene(route, tmp_path, rabbit_file):
    if route == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", cwd=ROOT)  # Through the sdist.
        source = next((tmp_path / "dist").glob("*.whl"))
    elif (ROOT / ".git").exists():
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    home = tmp_path / "environment"
    venv.create(home)
    paths = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    python, command = (Path(paths["scripts"], name) for name in ("python", "gs-syncnoise"))
    run(sys.executable, "-m", "pip", "--python", shutil.which(python), "install", "--no-deps", source, cwd=tmp_path)
    # Borrow the libraries. A folder added like this has its own .pth files ignored, so the checkout stays unseen.
    Path(paths["purelib"], "libraries.pth").write_text(sysconfig.get_path("purelib"))

    flags = ["--prompt", "make it red", "--model", "pocket", "--preset", "preview", "--size", "64", "--out", "red.ply"]
    assert run(command, "edit", "--ply", rabbit_file, *flags, cwd=tmp_path).strip() == "red.ply"
    assert red_share(load(tmp_path / "red.ply"), unseen()) > 0.97
    installed = Path(paths["purelib"], "gs_syncnoise")
    assert {"matches.cu", "transfer.cu", "common.cuh"} <= {path.name for path in (installed / "cuda_ext").iterdir()}
    assert not installed.with_name("configs").exists()
