"""A worker's main loop: pickled requests in, JSON lines out. The parent unpickles nothing."""

import contextlib
import ctypes
import gc
import os
import pickle
import pkgutil
import resource
import signal
import sys
import warnings
from pathlib import Path

from pydantic_core import to_json

from xeforge.runtime.messages import Setup
from xeforge.runtime.worker import FAULT, REPLY

_PR_SET_PDEATHSIG = 1
_MANY_MODULES = 100


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What the code under test reads or prints must not touch the channel.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(line: bytes) -> None:
        replies.write(line + b"\n")
        replies.flush()

    setup: Setup = pickle.load(requests)
    _limit(setup)
    warnings.simplefilter("ignore")
    if setup.mode == "interpreter":
        os.environ["TRITON_INTERPRET"] = "1"  # read while Triton is imported

    gc.disable()  # imports make only long-lived objects
    from xeforge.runtime.inside.backend import Backend
    from xeforge.runtime.inside.faults import describe

    backend = Backend(setup, send)
    modules = _freeze()
    gc.enable()
    send(REPLY)
    while True:
        try:
            ticket, function, request = pickle.load(requests)
        except EOFError:
            os._exit(0)
        try:
            answer = (
                REPLY
                + ticket
                + to_json(pkgutil.resolve_name(function)(backend, request), inf_nan_mode="constants")
            )
        except BaseException as error:  # a candidate may raise SystemExit too
            answer = FAULT + ticket + to_json(describe(error, backend))
        backend.release_memory()
        send(answer)
        if len(sys.modules) > modules + _MANY_MODULES:
            gc.collect()
            modules = _freeze()


def _freeze() -> int:
    """Hides what was imported from the collection after each full-size run, which holds the GPU."""
    gc.freeze()
    return len(sys.modules)


def _limit(setup: Setup) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # a lower hard limit stays
        resource.setrlimit(resource.RLIMIT_DATA, (setup.memory_bytes, setup.memory_bytes))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
