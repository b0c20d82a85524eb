"""Turns an exception into what a person or a model needs in order to mend the code."""

import errno
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch

from xeforge.errors import XeforgeError
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.subject import InterfaceError
from xeforge.runtime.worker import Fault, FaultKind

_BUILD_ERRORS = {"CompilationError", "OutOfResources", "PTXASError", "SyntaxError"}


class TamperingError(Exception):
    """The code under test changed the harness."""


def describe(error: BaseException, backend: Backend) -> Fault:
    chain = list(_causes(error))
    kind = _kind(chain)
    fatal = kind in ("tampering", "memory") or not backend.is_healthy()
    return Fault(kind, explain(error), _line(chain, backend.modules), fatal)


def explain(error: BaseException) -> str:
    """Triton keeps the useful message in the innermost cause, and the code it points at further out."""
    chain = list(_causes(error))
    if isinstance(error, TamperingError | InterfaceError | XeforgeError):
        return str(error)
    cause = getattr(chain[-1], "error_message", None) or str(chain[-1])
    text = f"{type(chain[-1]).__name__}: {str(cause).strip()[:700]}"
    for link in chain:
        source, node = getattr(link, "src", None), getattr(link, "node", None)
        if isinstance(source, str) and hasattr(node, "lineno"):
            return f"{text}, at `{source.splitlines()[node.lineno - 1].strip()}`"  # type: ignore[union-attr]
    return text


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _kind(chain: list[BaseException]) -> FaultKind:
    for error in chain:
        if isinstance(error, TamperingError):
            return "tampering"
        if isinstance(error, InterfaceError):
            return "interface"
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return "disk"
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            return "memory"
        if _BUILD_ERRORS & {kind.__name__ for kind in type(error).__mro__}:
            return "build"
    return "error"


def _line(chain: list[BaseException], modules: Path) -> int | None:
    """The innermost line of the file under test."""
    for error in reversed(chain):
        if isinstance(error, SyntaxError):
            return error.lineno
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if Path(frame.filename).parent == modules:
                return frame.lineno
    return None
