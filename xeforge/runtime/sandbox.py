"""What a worker is cut off from: secrets always; the network and the file system under bubblewrap."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

_PASSED = re.compile(
    r"PATH|LANG|LC_\w+|CC|CXX|CPATH|LIBRARY_PATH|LD_LIBRARY_PATH|PYTHON(PATH|HOME|USERBASE)|OPENBLAS_\w+"
    r"|(CUDA|NVIDIA|TRITON|PYTORCH|ZE|ZES|SYCL|ONEAPI|OCL|UR|IGC|CMPLR|LEVEL_ZERO)_\w+"
)
SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL")
_ISOLATION = (
    *("--ro-bind", "/", "/"),
    *("--dev-bind", "/dev", "/dev"),
    *("--proc", "/proc"),
    *("--unshare-net", "--unshare-pid", "--die-with-parent"),
)


def environment(scratch: Path, cache: Path) -> dict[str, str]:
    """Only what compilers and GPU drivers read, with every writable place inside the given folders."""
    passed = {
        name: value
        for name, value in os.environ.items()
        if _PASSED.fullmatch(name) and not SECRET_NAME.search(name)
    }
    passed.pop("TRITON_INTERPRET", None)
    # An empty entry would mean the scratch folder, and a relative one would point into it.
    paths = [str(Path(path).resolve()) for path in passed.get("PYTHONPATH", "").split(os.pathsep) if path]
    return {
        "PYTHONUSERBASE": str(Path.home() / ".local"),
        **passed,
        "PYTHONPATH": os.pathsep.join(paths),
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "USER": "xeforge",
        "TRITON_CACHE_DIR": str(cache / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }


@functools.cache
def bubblewrap() -> str | None:
    """Its path, if it is installed and this system lets it make namespaces."""
    path = shutil.which("bwrap")
    if path and subprocess.run([path, *_ISOLATION, "true"], capture_output=True, check=False).returncode == 0:
        return path
    return None


def confined(command: list[str], *writable: Path) -> list[str]:
    path = bubblewrap()
    if path is None:
        return command
    binds = [word for folder in writable for word in ("--bind", str(folder), str(folder))]
    return [path, *_ISOLATION, *binds, *command]
