"""Imports a result's text, so that it runs here: on the GPU, or else on Triton's interpreter."""

import copy
import functools
import hashlib
import itertools
import linecache
import operator
import os
import sys
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from xeforge.notebook.subject import Subject
from xeforge.problem import Problem


def runnable(source: str, subject: Subject, problem: Problem, init_args: Sequence[Any]) -> Any:
    """The model or the function; or the module, where a driver said what to call."""
    module = imported(source, problem.kernel.path)
    name = subject.entry or ("" if problem.drivers and not subject.examples else problem.kernel.entry)
    entry = operator.attrgetter(name)(module) if name else module
    if not (isinstance(entry, type) and issubclass(entry, torch.nn.Module)):
        return entry
    call = next(iter(problem.calls), None)
    given = (init_args or None, subject.init_args, call.init_args if call else None)
    chosen = next((each for each in given if each is not None), None)
    model = entry(*(getattr(module, "get_init_inputs", list)() if chosen is None else chosen))
    if subject.model is not None and not init_args:
        model.load_state_dict(copy.deepcopy(subject.model.state_dict()), assign=True)
    elif (dtype := subject.dtype or (call and call.dtype)) and "float" in dtype and "float8" not in dtype:
        model.to(getattr(torch, dtype))
    return model.eval().to(local_device())


def local_device() -> torch.device:
    """A GPU that Triton can use, if there is one."""
    found = torch.accelerator.current_accelerator(check_available=True)
    return found if found and found.type in ("cuda", "xpu") else torch.device("cpu")


def imported(source: str, place: Path) -> types.ModuleType:
    """As if it stood at `place`, whose neighbours and package it may import."""
    if local_device().type == "cpu":
        _use_interpreter()
    name = f"xeforge_result_{hashlib.sha256(source.encode()).hexdigest()[:12]}"
    file = f"{name}.py"
    # Triton reads a kernel's text through `inspect`, which finds it in the line cache.
    linecache.cache[file] = (len(source), None, [f"{line}\n" for line in source.split("\n")], file)
    packages = list(itertools.takewhile(lambda folder: (folder / "__init__.py").is_file(), place.parents))
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__, module.__package__ = file, ".".join(folder.name for folder in reversed(packages))
    folders = {str(place.parent), str(place.parents[len(packages)])} - set(sys.path)
    sys.path.extend(folders)
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    finally:
        for folder in folders:
            sys.path.remove(folder)
    return module


def _use_interpreter() -> None:
    """Triton chooses between compiling and interpreting as each function is defined, `tl.sum` included.

    Those that were defined before now, for a GPU that is not there, are made to interpret too.
    """
    os.environ["TRITON_INTERPRET"] = "1"
    import triton
    from triton.runtime.interpreter import InterpretedFunction

    _mend_interpreter()

    @functools.cache
    def interpreted(function: Callable[..., Any]) -> Any:
        return InterpretedFunction(function)

    def forwarding(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: interpreted(function)(*args, **kwargs)

    for name, module in list(sys.modules.items()):
        if name.startswith("triton.language"):
            for key, value in list(vars(module).items()):
                if isinstance(value, triton.JITFunction):
                    setattr(module, key, interpreted(value.fn))
    for key, value in list(vars(triton.language.tensor).items()):
        if isinstance(value, triton.JITFunction):
            setattr(triton.language.tensor, key, forwarding(value.fn))
    # For helpers in the user's own modules.
    triton.JITFunction.__call__ = lambda self, *args, **kwargs: interpreted(self.fn)(*args, **kwargs)


@functools.cache
def _mend_interpreter() -> None:
    """As it was when the result was checked. Otherwise bfloat16 would be silently wrong."""
    import numpy as np
    from triton.runtime.interpreter import interpreter_builder as builder

    from xeforge.runtime.inside.arithmetic import mend_interpreter

    with np.errstate(**np.geterr()):  # the user's settings come back
        mend_interpreter()
    # Rounding to tf32 is left out, so that float32 products still agree with PyTorch's on the CPU.
    dot = builder.create_dot
    builder.create_dot = lambda a, b, sums, precision, *rest: dot(a, b, sums, type(precision).IEEE, *rest)
