"""What `refine` is to port when it is given a live module, function, class or model."""

import inspect
import io
import re
import types
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from xeforge.errors import UsageError
from xeforge.notebook.gathering import gather
from xeforge.notebook.origins import Statement, definition_of
from xeforge.notebook.subject import Subject
from xeforge.problem import Constant, TensorSpec
from xeforge.runtime.inside.draws import name_of, spec_like

_HARNESS = ("get_inputs", "get_init_inputs")


def subject_of(kernel: Any, init_args: Sequence[Any] | None, has_examples: bool) -> Subject:
    if inspect.ismodule(kernel):
        if file := _file_of(vars(kernel)):
            return Subject(file, init_args=init_args)
        raise UsageError(f"The module {kernel.__name__} has no Python file. Give one of its functions.")
    owner, suffix = getattr(kernel, "__self__", None), ""
    if isinstance(owner, torch.nn.Module) and kernel.__name__ == "forward":
        kernel = owner
    elif isinstance(owner, type) and kernel.__name__ == "apply":  # of an autograd function
        kernel, suffix = owner, ".apply"
    model = kernel if isinstance(kernel, torch.nn.Module) else None
    definition = _definition(kernel if model is None else type(model))
    subject = _holding(definition, with_harness=not has_examples)
    if model is not None and init_args is None:
        init_args = init_args_of(model)
    return replace(subject, entry=subject.entry + suffix, init_args=init_args, model=model)


def with_examples(subject: Subject, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Subject:
    saved = io.BytesIO()
    try:
        torch.save((tuple(args), dict(kwargs), subject.init_args), saved)
    except Exception as error:
        mend = "Give tensors, numbers, strings, and lists or dicts of them."
        raise UsageError(f"The example arguments cannot be sent to a worker ({error}). {mend}") from None
    floats = (each for each in args if torch.is_tensor(each) and each.is_floating_point())
    dtype = next((name_of(each.dtype) for each in floats), None)
    specs = tuple(filter(None, map(_drawable, args)))
    drawable = specs if len(specs) == len(args) and not kwargs else None
    passed = len(args), tuple(kwargs)
    return replace(subject, examples=saved.getvalue(), passed=passed, dtype=dtype, drawable=drawable)


def _drawable(value: Any) -> TensorSpec | Constant | None:
    if torch.is_tensor(value) and not value.is_complex() and (value.is_floating_point() or value.numel()):
        return spec_like(value)
    return Constant(value) if value is None or isinstance(value, int | float | str) else None


def init_args_of(model: torch.nn.Module) -> tuple[Any, ...]:
    """Read from attributes of the same names, and trusted only if they build the same model again."""
    parameters = list(inspect.signature(type(model).__init__).parameters.values())[1:]
    found = tuple(
        next((vars(part)[each.name] for part in model.modules() if each.name in vars(part)), each.default)
        for each in parameters
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    )
    name = type(model).__name__
    error = UsageError(
        f"refine cannot tell how this {name} was built. Add init_args=(...), as for {name}(...)."
    )
    try:
        with torch.random.fork_rng(devices=[]):
            twin = type(model)(*found)
    except Exception:
        raise error from None
    if _outline(twin) != _outline(model):
        raise error
    return found


def _outline(model: torch.nn.Module) -> object:
    settings = [
        (type(part), {name: repr(value) for name, value in vars(part).items() if _is_setting(name, value)})
        for part in model.modules()
    ]
    return settings, {key: value.shape for key, value in model.state_dict().items()}


def _is_setting(name: str, value: object) -> bool:
    return name != "training" and isinstance(value, int | float | str | tuple)


def _definition(kernel: Any) -> Statement:
    name = getattr(kernel, "__name__", None) or f"This {type(kernel).__name__}"
    if type(kernel).__module__.startswith("triton."):
        raise UsageError(
            f"{name} is a Triton kernel, which needs a grid. Give the function that launches it."
        )
    if isinstance(kernel, type) and kernel.__module__.startswith("torch."):
        raise UsageError(f"{name} is PyTorch's own. Give an nn.Module of yours that holds it.")
    definition = None if inspect.ismethod(kernel) else definition_of(kernel)
    if definition is None and callable(kernel) and not isinstance(kernel, type | types.FunctionType):
        raise UsageError(f"{name} is no plain function. Call it from one made with `def`, and give that.")
    if definition is None:
        mend = "Give a path, source text, a module, an nn.Module, or a function made with `def`."
        raise UsageError(f"{name} has no source that refine can find. {mend}")
    return definition


def _holding(definition: Statement, with_harness: bool) -> Subject:
    """Its own file, so that the diff is one of that file. Else a new one with all that it uses."""
    name, namespace = vars(definition.node)["name"], definition.namespace
    file = _file_of(namespace)
    # A file that calls xeforge would do so again in the worker that imports it.
    uses_xeforge = re.search(r"^\s*(import|from) xeforge\b", definition.text, re.MULTILINE)
    if file and not (definition.node.col_offset or uses_xeforge or namespace["__name__"] == "__main__"):
        return Subject(file, entry=name)
    harness = [definition_of(namespace.get(each)) for each in _HARNESS if with_harness]
    folder = file.parent if file else Path.cwd()
    return Subject.of_text(gather([definition, *filter(None, harness)]), folder, name, entry=name)


def _file_of(namespace: Mapping[str, Any]) -> Path | None:
    path = Path(namespace.get("__file__") or "")
    return path.absolute() if path.suffix == ".py" and path.is_file() else None
