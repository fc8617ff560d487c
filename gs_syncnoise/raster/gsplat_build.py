"""gsplat ships as source and compiles at first use. This makes that build safe, and lets it use pip's compiler."""

import functools
import os
from importlib import metadata
from pathlib import Path

from filelock import FileLock
from torch.utils import cpp_extension

from gs_syncnoise.support.errors import RunError, first_line

_CURE = (
    'Run pip install ".[cuda]" in the project, or set CUDA_HOME to a CUDA toolkit of the version PyTorch was built '
    "with. A C++ compiler is needed too."
)


def is_built() -> bool:
    return any(file.suffix in (".so", ".pyd") for file in _root().rglob("gsplat_cuda.*"))


def _root() -> Path:
    return Path(os.environ.get("TORCH_EXTENSIONS_DIR") or cpp_extension.get_default_build_root())


@functools.cache
def require_gsplat() -> None:
    """Load gsplat's kernels, building them if need be. Its build wrecks one running beside it, hence the lock."""
    import ninja

    root = _root()
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / "gsplat-build.lock"):
            _append("PATH", ninja.BIN_DIR)
            if "CUDA_HOME" not in os.environ:
                _use_toolkit_from_pip(root)
            from gsplat.cuda._backend import _C
    except (RuntimeError, ImportError, OSError) as error:
        lines = [line for line in str(error).splitlines() if "error" in line.split(": ") or "fatal error" in line]
        raise RunError(f"gsplat's kernels could not be built: {(lines or [first_line(error)])[0]}. {_CURE}") from error
    if _C is None:
        raise RunError(f"gsplat found no CUDA compiler to build its kernels with. {_CURE}")


def _use_toolkit_from_pip(root: Path) -> None:
    """Point torch at the `cuda` extra's compiler, if it is installed: torch does not look there."""
    for package in metadata.distributions(name="nvidia-cuda-nvcc"):
        for compiler in (file for file in package.files or () if file.name == "nvcc"):
            home = Path(compiler.locate()).parents[1]
            cpp_extension.CUDA_HOME = os.environ["CUDA_HOME"] = str(home)
            # torch links -lcudart, and the wheel holds only a name with a version.
            link = root / "libcudart.so"
            link.unlink(missing_ok=True)
            link.symlink_to(max(home.glob("lib/libcudart.so.*"), default=home / "lib/libcudart.so"))
            _append("LIBRARY_PATH", str(root))


def _append(variable: str, folder: str) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [os.environ.get(variable), folder]))
