"""A Python file and its entry point, found by parsing alone."""

import ast
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from xeforge.errors import InputError
from xeforge.problem.harness import is_main_block, is_test, is_triton, names_bound, names_used
from xeforge.problem.layouts import stems
from xeforge.problem.nesting import TOO_DEEP, line_too_deep
from xeforge.problem.records import Module
from xeforge.problem.siblings import find_siblings
from xeforge.problem.text import MAX_SOURCE_BYTES, read_text

_HARNESS_FUNCTIONS = {"get_inputs", "get_init_inputs", "canonicalize"}
_KERNEL_CLASSES = ("ModelNew", "Model")  # KernelBench solutions keep the `Model` that they replace


def load_module(path: Path) -> Module:
    return module_from(path, read_text(path, MAX_SOURCE_BYTES))


def load_reference(path: Path) -> Module:
    return require_entry(module_from(path, read_text(path, MAX_SOURCE_BYTES), _KERNEL_CLASSES[::-1]))


def module_from(
    path: Path, source: str, classes: Sequence[str] = _KERNEL_CLASSES, beside: Path | None = None
) -> Module:
    statements = list(_top_level(_parse(path, source)))
    defined = {name for statement in statements for name in names_bound(statement)}
    entry = next((name for name in classes if name in defined), None) or _entry_function(path, statements)
    path = Path(os.path.normpath(path.absolute()))  # workers run in another folder
    own, *siblings = find_siblings(path, source, beside)
    return Module(path, source, entry or "", own.name, tuple(siblings))


def require_entry(module: Module) -> Module:
    if not module.source.strip():
        raise InputError(module.path, "it is empty", "Put its code in it, or leave it out.")
    if not module.entry:
        cause = "it defines no `Model`, no `ModelNew` and no public function that takes arguments"
        raise InputError(module.path, cause, "Wrap the kernel in a torch.nn.Module named Model.")
    return module


def has_examples(module: Module) -> bool:
    return any("get_inputs" in names_bound(each) for each in _top_level(ast.parse(module.source)))


def holds_triton(module: Module) -> bool:
    return any(map(is_triton, ast.walk(ast.parse(module.source))))


def _parse(path: Path, source: str) -> ast.Module:
    try:
        tree = ast.parse(source, str(path))
    except SyntaxError as error:
        raise InputError(
            path, f"it is not valid Python ({error.msg})", "Mend that line.", error.lineno
        ) from None
    except (RecursionError, MemoryError):
        raise InputError(path, "it nests too deeply for Python to parse", "Simplify it.") from None
    if line := line_too_deep(tree):
        raise InputError(path, TOO_DEEP, "Split that expression or chain.", line)
    return tree


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    """The statements that run on import, those under `if`, `try` and `with` included."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            if not is_main_block(child):
                yield from _top_level(child)
        elif isinstance(child, ast.stmt):
            yield child


def _entry_function(path: Path, statements: list[ast.AST]) -> str | None:
    """The function named like the file, else the first public one that leads to a kernel, else the first."""
    functions = [statement for statement in statements if isinstance(statement, ast.FunctionDef)]
    kernels = {function.name for function in functions if is_triton(function)}
    public = [
        function.name
        for function in functions
        if not (function.name.startswith("_") or is_test(function.name))
        and function.name not in kernels | _HARNESS_FUNCTIONS
        and (function.args.posonlyargs or function.args.args or function.args.vararg)
    ]
    launchers = _users_of(kernels, statements)
    return min(public, key=lambda name: (name not in stems(path), name not in launchers), default=None)


def _users_of(names: set[str], statements: list[ast.AST]) -> set[str]:
    uses = {name: names_used(statement) for statement in statements for name in names_bound(statement)}
    users: set[str] = set()
    while names := {name for name, used in uses.items() if used & names} - users:
        users |= names
    return users
