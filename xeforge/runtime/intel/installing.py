"""`xeforge setup-intel`: Intel's Triton from PyPI and `ocloc` from Debian, unpacked into one folder."""

import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from xeforge.errors import UsageError

_FRONT_END = "triton-xpu==3.3.0b1"  # the only build for Intel GPUs on PyPI
_PACKAGES = ("intel-ocloc", "libigc2", "libigc2-tools")
_SUITE = "sid"  # no stable release has a compiler that knows Xe2
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_MARK = ".xeforge-intel-tools"
_ELSEWHERE = "Install Intel's Triton and ocloc yourself, as docs/without-the-card.md describes."

_LAUNCHER = """#!/bin/sh
# The compiler needs a newer C library than this system may have, so it starts through its own loader.
root="$(dirname "$(readlink -f "$0")")/../debian"
libraries="$root/usr/lib/x86_64-linux-gnu"
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$root/usr/bin/{program}" "$@"
"""


def install(folder: Path, say: Callable[[str], None]) -> None:
    """It needs no root rights, and writes only to `folder`. Run again, it does what is still missing."""
    mirror = _debian_mirror()
    try:
        _claim(folder)
        if not any(folder.glob("lib/*/site-packages/triton_xpu-*.dist-info/RECORD")):
            say(f"Installing {_FRONT_END} (180 MB)")
            _run(sys.executable, "-m", "venv", str(folder))
            _run(str(folder / "bin" / "python"), "-I", "-m", "pip", "install", _FRONT_END)
        if not (folder / "bin" / "ocloc").exists():
            say(f"Unpacking ocloc from Debian {_SUITE} (30 MB)")
            _unpack_compiler(mirror, folder)
    except OSError as error:
        raise UsageError(f"{folder}: it cannot be written ({error.strerror}). Name another folder.") from None


def _debian_mirror() -> str:
    if platform.machine() == "x86_64" and shutil.which("apt-get") and Path(_KEYRING).exists():
        listing = ("apt-get", "indextargets", "--format", "$(REPO_URI)")
        # Before the first `apt-get update` there are no labels, and only the address tells.
        addresses = _run(*listing, "--no-release-info").split()
        likely = [address for address in addresses if address.rstrip("/").endswith("/debian")]
        if mirrors := _run(*listing, "Label: Debian").split() or likely:
            return mirrors[0]
    raise UsageError(f"This is not Debian on x86-64, or apt names no Debian mirror. {_ELSEWHERE}")


def _claim(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()) and not (folder / _MARK).exists():
        raise UsageError(f"{folder}: it holds other files. Name a new or an empty folder.")
    (folder / _MARK).touch()


def _unpack_compiler(mirror: str, folder: Path) -> None:
    root = folder / "debian"
    shutil.rmtree(root, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        for package in _download(mirror, Path(name)):
            _run("dpkg-deb", "--extract", str(package), str(root))
    program = next(root.glob("usr/bin/ocloc*"), None)
    if program is None:
        raise UsageError(f"Debian's {_PACKAGES[0]} no longer holds ocloc. {_ELSEWHERE}")
    launcher = folder / "bin" / "ocloc.partial"
    launcher.write_text(_LAUNCHER.format(program=program.name))
    launcher.chmod(0o755)
    launcher.rename(launcher.with_suffix(""))


def _download(mirror: str, private: Path) -> list[Path]:
    """The packages and all that they need. apt works on lists of its own, as if nothing were installed."""
    for part in ("lists/partial", "archives/partial", "empty"):
        (private / part).mkdir(parents=True)
    (private / "status").touch()
    (private / "sources.list").write_text(f"deb [arch=amd64 signed-by={_KEYRING}] {mirror} {_SUITE} main\n")
    settings = {
        "Dir::Etc::sourcelist": private / "sources.list",
        "Dir::Etc::sourceparts": private / "empty",
        "Dir::Etc::preferences": private / "status",
        "Dir::Etc::preferencesparts": private / "empty",
        "Dir::State": private,
        "Dir::State::lists": private / "lists",
        "Dir::State::status": private / "status",
        "Dir::Cache": private,
        "APT::Default-Release": "",
        "Acquire::Languages": "none",
        "Debug::NoLocking": "true",
    }
    # The system's hooks would tidy its own package cache after an update.
    hooks = "".join(
        f"#clear APT::Update::{hook};\n" for hook in ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
    )
    (private / "apt.conf").write_text(hooks)
    apt = [
        "apt-get",
        "-c",
        str(private / "apt.conf"),
        *(f"-o{name}={value}" for name, value in settings.items()),
    ]
    _run(*apt, "update", "--error-on=any")
    _run(*apt, "install", "--yes", "--download-only", "--no-install-recommends", *_PACKAGES)
    return sorted(private.glob("archives/*.deb"))


def _run(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        said = " ".join((done.stderr.strip() or done.stdout.strip()).splitlines()[-3:])
        raise UsageError(f"{Path(command[0]).name} failed: {said} Mend that, and run the same command again.")
    return done.stdout
