"""A Python file and its entry point, found by parsing alone."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from xeforge.errors import InputError
from xeforge.problem.layouts import stems
from xeforge.problem.records import Module
from xeforge.problem.text import read_text

MAX_SOURCE_BYTES = 2 * 1024 * 1024

_TRITON_DECORATORS = {"jit", "autotune", "heuristics", "constexpr_function"}
_HARNESS_FUNCTIONS = {"get_inputs", "get_init_inputs", "canonicalize"}


def load_module(path: Path) -> Module:
    """A kernel file. KernelBench solutions keep the `Model` that their `ModelNew` replaces."""
    return _load(path, ("ModelNew", "Model"))


def load_reference(path: Path) -> Module:
    return _load(path, ("Model", "ModelNew"))


def _load(path: Path, classes: Sequence[str]) -> Module:
    source = read_text(path, MAX_SOURCE_BYTES)
    statements = list(_top_level(_parse(path, source)))
    defined = {name for statement in statements for name in _names_bound(statement)}
    entry = next((name for name in classes if name in defined), None) or _entry_function(path, statements)
    if entry is None:
        cause = "it defines no `Model`, no `ModelNew` and no public function that takes arguments"
        raise InputError(path, cause, "Wrap the kernel in a torch.nn.Module named Model.")
    # Workers run in another folder, and look for the file's own imports beside it.
    return Module(path.absolute(), source, entry)


def _parse(path: Path, source: str) -> ast.Module:
    try:
        return ast.parse(source, str(path))
    except SyntaxError as error:
        raise InputError(
            path, f"it is not valid Python ({error.msg})", "Mend that line.", error.lineno
        ) from None
    except (RecursionError, MemoryError):
        raise InputError(path, "it nests too deeply for Python to parse", "Simplify it.") from None


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    """The statements that run on import, those under `if`, `try` and `with` included."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            if not (isinstance(child, ast.If) and "__name__" in _names_used(child.test)):
                yield from _top_level(child)
        elif isinstance(child, ast.stmt):
            yield child


def _names_bound(statement: ast.AST) -> list[str]:
    match statement:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Assign(targets=targets):
            return [target.id for target in targets if isinstance(target, ast.Name)]
        case ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name for alias in aliases]
    return []


def _names_used(node: ast.AST) -> set[str]:
    parts = list(ast.walk(node))
    names = {part.id for part in parts if isinstance(part, ast.Name)}
    return names | {part.attr for part in parts if isinstance(part, ast.Attribute)}


def _entry_function(path: Path, statements: list[ast.AST]) -> str | None:
    """The function named like the file, else the first public one that leads to a kernel, else the first."""
    functions = [statement for statement in statements if isinstance(statement, ast.FunctionDef)]
    kernels = {function.name for function in functions if _is_triton(function)}
    public = [
        function.name
        for function in functions
        if not function.name.startswith("_")
        and function.name not in kernels | _HARNESS_FUNCTIONS
        and (function.args.posonlyargs or function.args.args or function.args.vararg)
    ]
    launchers = _users_of(kernels, statements)
    return min(public, key=lambda name: (name not in stems(path), name not in launchers), default=None)


def _is_triton(function: ast.FunctionDef) -> bool:
    return any(_names_used(decorator) & _TRITON_DECORATORS for decorator in function.decorator_list)


def _users_of(names: set[str], statements: list[ast.AST]) -> set[str]:
    uses = {name: _names_used(statement) for statement in statements for name in _names_bound(statement)}
    users: set[str] = set()
    while names := {name for name, used in uses.items() if used & names} - users:
        users |= names
    return users
