"""Notices code that patches the harness it runs in."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import torch

from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.faults import TamperingError

# Importing Dynamo wraps these.
_WRAPPED_BY_TORCH = {"manual_seed"}


@contextlib.contextmanager
def unpatched(backend: Backend) -> Iterator[None]:
    owners = (time, torch, torch.Tensor, torch.nn.functional, backend.api, backend.api.Event)
    before = [_functions(owner) for owner in owners]
    try:
        yield
    finally:
        for owner, functions in zip(owners, before, strict=True):
            now = _functions(owner)
            # A class also changes when it gains a method that hides an inherited one.
            for name in (
                functions | now if isinstance(owner, type) else functions
            ).keys() - _WRAPPED_BY_TORCH:
                if now.get(name) is not functions.get(name):
                    raise TamperingError(f"it replaces {owner.__name__}.{name}")


def _functions(owner: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(owner).items()
        if callable(value) and not name.startswith("__torch")
    }
