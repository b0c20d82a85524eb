"""Reads from a running file what its text cannot tell: its example arguments and its weights."""

import ast
import inspect
from typing import Any

import torch

from xeforge.gate.questions import Defaults
from xeforge.problem import Call, TensorSpec, is_small
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.draws import name_of, spec_like
from xeforge.runtime.inside.loading import load
from xeforge.runtime.inside.subject import construct, state_of
from xeforge.runtime.messages import Program, Weight, WeightKind

_META = torch.device("meta")


def defaults(backend: Backend, request: tuple[Program, Call, bool]) -> Defaults:
    program, call, with_args = request
    module = load(backend, program, backend.device)
    init_args = (
        _literal(tuple(_ask(module, "get_init_inputs", call) or ())) if call.init_args is None else None
    )
    args = None
    if with_args and hasattr(module, "get_inputs"):
        args = tuple(map(_describe, _example_args(backend, program, call)))
    has_builder = hasattr(getattr(module, program.module.entry, None), "get_example_inputs")
    return Defaults(init_args, args, has_builder)


def weights(backend: Backend, request: tuple[Program, Call]) -> tuple[Weight, ...]:
    program, call = request
    with backend.turn(large=not is_small(call)):
        entry = _too_large_to_run(backend, program, call)
        if entry is None:
            entry = construct(backend, program, call, backend.device)
        found = tuple(
            Weight(key, tuple(held.shape), name_of(held.dtype), _kind(key, held))
            for key, held in state_of(entry).items()
        )
        del entry
    return found


def _too_large_to_run(backend: Backend, program: Program, call: Call) -> object:
    """The module without storage, if its weights are so large that it will only ever be traced."""
    if backend.on_gpu or is_small(call):
        return None
    try:
        entry = construct(backend, program, call, _META)
    except (RuntimeError, NotImplementedError):  # it reads values while it is built
        return None
    return entry if sum(held.numel() for held in state_of(entry).values()) > 1 << 22 else None


def _kind(key: str, held: torch.Tensor) -> WeightKind:
    if not held.is_floating_point():
        return "kept"
    is_parameter = isinstance(held, torch.nn.Parameter)
    if held.is_meta or (is_parameter and "var" not in key):
        return "signed"
    values = held.float()
    if not values.isfinite().all():  # an additive mask
        return "kept"
    if sum(size > 1 for size in held.shape) > 1 and len(values.unique()) == 2:  # a mask in floats
        return "kept"
    return "positive" if (values > 0).all() else "signed"


def _ask(module: Any, name: str, call: Call) -> Any:
    """Call one of the file's example functions with those of the spec's dims that it accepts."""
    function = getattr(module, name, None)
    if function is None:
        return None
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return function(**{name: value for name, value in call.dims if takes_all or name in parameters})


def _example_args(backend: Backend, program: Program, call: Call) -> list[Any]:
    """Without storage where possible, since examples can take gigabytes; indices need their real range."""
    try:
        with _META:
            args = list(_ask(load(backend, program, _META), "get_inputs", call))
        if all(arg.is_floating_point() for arg in args if torch.is_tensor(arg)):
            return args
    except (RuntimeError, NotImplementedError):
        pass
    torch.manual_seed(0)
    return list(_ask(load(backend, program, backend.device), "get_inputs", call))


def _describe(arg: Any) -> TensorSpec | str:
    if not torch.is_tensor(arg):
        if (text := _literal(arg)) is None:
            raise TypeError(
                f"get_inputs() gives a {type(arg).__name__}; only tensors and literals are supported"
            )
        return text
    return spec_like(arg)


def _literal(value: Any) -> str | None:
    try:
        return repr(value) if ast.literal_eval(repr(value)) == value else None
    except (ValueError, SyntaxError):
        return None
