"""A run's temporary folder."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

from xeforge.errors import UsageError

_PREFIX = "xeforge-run-"
GPU_LOCKS = (".", "queue", "room")  # folders, since a confined worker can lock those without writing


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Removed on exit. One that a killed run left behind is removed by the next."""
    try:
        _sweep()
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    except OSError as error:
        raise UsageError(
            f"No temporary folder can be made ({error}). Free some space, or set TMPDIR."
        ) from None
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(handle)


def gpu_lock_folder(card: str) -> Path:
    """Shared by all of this user's runs, so that two of them never time on one card at once."""
    folder = Path(tempfile.gettempdir()) / f"xeforge-gpu-{os.getuid()}" / urllib.parse.quote(card, safe="")
    for name in GPU_LOCKS:
        (folder / name).mkdir(parents=True, exist_ok=True)
    return folder


def _sweep() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            # A folder made a moment ago may not be locked yet.
            if time.time() - folder.stat().st_mtime > 10:
                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
