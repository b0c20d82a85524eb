"""Stand-ins for the functions that read a traced number's value without calling any of its methods."""

import contextlib
import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

from xeforge.graph.traced import Traced, holding, traced

_SQRT = math.sqrt


def _sqrt(value: Any) -> Any:
    """Attention is scaled by the root of a size, so this one keeps the formula."""
    if isinstance(value, Traced):
        return traced(_SQRT(value), f"({value.formula} ** 0.5)", value.conditions)  # type: ignore[arg-type]
    return _SQRT(value)


def _len(value: Any) -> Any:
    return value.shape[0] if hasattr(value, "is_meta") and value.dim() else len(value)


_MATH = {name: holding(each) if callable(each) else each for name, each in vars(math).items()}
_MATH["sqrt"] = _sqrt
_BY_ID = {id(each): _MATH[name] for name, each in vars(math).items() if callable(each)}
_BY_ID[id(math)] = SimpleNamespace(**_MATH)
_BUILTINS = {"range": holding(range), "len": _len}


@contextlib.contextmanager
def watching(namespace: dict[str, Any], with_builtins: bool = True) -> Iterator[None]:
    """In the reference's file. Of other files, only square roots are followed."""
    new = {name: _BY_ID[id(value)] for name, value in namespace.items() if id(value) in _BY_ID}
    new |= {name: each for name, each in _BUILTINS.items() if with_builtins and name not in namespace}
    old = {name: namespace[name] for name in new if name in namespace}
    namespace.update(new)
    try:
        with mock.patch.object(math, "sqrt", _sqrt):
            yield
    finally:
        for name in new:
            del namespace[name]
        namespace.update(old)
