"""Tells a file's own tests and demonstrations from the code that it offers, by parsing alone."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeGuard

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_TRITON_DECORATORS = {"jit", "autotune", "heuristics", "constexpr_function"}


def is_test(name: str) -> bool:
    return name == "test" or name.startswith(("test_", "Test"))


def is_main_block(statement: ast.AST) -> bool:
    return isinstance(statement, ast.If) and "__name__" in names_used(statement.test)


def is_triton(function: ast.AST) -> TypeGuard[ast.FunctionDef]:
    return isinstance(function, ast.FunctionDef) and any(
        names_used(decorator) & _TRITON_DECORATORS for decorator in function.decorator_list
    )


def names_used(node: ast.AST) -> set[str]:
    parts = list(ast.walk(node))
    names = {part.id for part in parts if isinstance(part, ast.Name)}
    return names | {part.attr for part in parts if isinstance(part, ast.Attribute)}


def names_bound(statement: ast.AST) -> set[str]:
    """The module's names that a top-level statement sets."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.Name):
        return {statement.id} if isinstance(statement.ctx, ast.Store) else set()
    if isinstance(statement, ast.Lambda | ast.comprehension):
        return set()
    return {name for child in ast.iter_child_nodes(statement) for name in names_bound(child)}


def harness_lines(source: str) -> frozenset[int]:
    statements = harness(ast.parse(source))
    return frozenset(line for each in statements for line in range(each.lineno, (each.end_lineno or 0) + 1))


def harness(tree: ast.Module) -> list[ast.stmt]:
    """Test functions, the `__main__` block, and top-level code that runs kernels."""
    tests = [each for each in tree.body if isinstance(each, _DEFINITIONS) and is_test(each.name)]
    return [*tests, *demonstrations(tree)]


def demonstrations(tree: ast.Module) -> list[ast.stmt]:
    """The top-level statements that run kernels or tests, with those that feed them or use their results."""
    statements = list(_statements(tree))
    running = _running_names(statements)
    offered = [each for each in statements if isinstance(each, _DEFINITIONS) and not is_test(each.name)]
    needed = {name for each in offered if names_bound(each) & running for name in _globals_read(each)}
    defined = {name for each in offered for name in names_bound(each)}
    loose = [each for each in statements if not isinstance(each, (*_DEFINITIONS, ast.Import, ast.ImportFrom))]

    found: list[ast.stmt] = []
    results: set[str] = set()
    for statement in loose:
        runs = _called(statement) & running or _globals_read(statement) & results
        if is_main_block(statement) or (runs and not names_bound(statement) & (needed | defined)):
            found.append(statement)
            results |= names_bound(statement)
        else:
            results -= names_bound(statement)
    for statement in reversed(loose):
        readers = [each for each in statements if names_bound(statement) & _globals_read(each)]
        only_feeds = readers and all(each in found or each is statement for each in readers)
        makes_data = _called(statement) and not names_used(statement) & defined
        if only_feeds and makes_data and statement not in found:
            found.append(statement)
    return found


def globals_behind(tree: ast.Module) -> dict[str, set[str]]:
    """For each name that the file offers, the globals that its use may read."""
    shown = harness(tree)
    offered = (each for each in _statements(tree) if each not in shown)
    reads = {name: _globals_read(each) for each in offered for name in names_bound(each)}
    return {name: closure({name}, reads) for name in reads}


def closure(names: Iterable[str], uses: Mapping[str, set[str]]) -> set[str]:
    """The names, and all that they lead to."""
    reached = set(names)
    while more := {used for name in reached for used in uses.get(name, ())} - reached:
        reached |= more
    return reached


def host_functions(tree: ast.Module | ast.ClassDef) -> Iterator[tuple[str, ast.FunctionDef]]:
    """The functions and methods that are neither Triton nor tests, by their dotted names."""
    for each in _statements(tree):
        if isinstance(each, ast.ClassDef) and not is_test(each.name):
            yield from ((f"{each.name}.{name}", method) for name, method in host_functions(each))
        elif isinstance(each, ast.FunctionDef):
            yield from () if is_test(each.name) or is_triton(each) else [(each.name, each)]


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    """A block that defines or imports something counts as its statements, any other as one."""
    for child in ast.iter_child_nodes(node):
        is_block = isinstance(child, ast.If | ast.Try | ast.With) and not is_main_block(child)
        defines = (isinstance(part, (*_DEFINITIONS, ast.Import, ast.ImportFrom)) for part in ast.walk(child))
        if isinstance(child, ast.ExceptHandler) or (is_block and any(defines)):
            yield from _statements(child)
        elif isinstance(child, ast.stmt):
            yield child


def _running_names(statements: list[ast.stmt]) -> set[str]:
    """The names whose call leads to a launch or a test."""
    bodies = {
        name: each
        for each in statements
        if not (is_main_block(each) or _is_factory(each))
        for name in names_bound(each)
    }
    uses = {name: _globals_read(each) for name, each in bodies.items()}
    running = {
        name
        for name, each in bodies.items()
        if isinstance(each, _DEFINITIONS) and (is_test(name) or any(map(is_launch, ast.walk(each))))
    }
    running |= {name for name, each in bodies.items() if _is_kernel(each)}
    while more := {name for name, used in uses.items() if used & running} - running:
        running |= more
    return running


def _is_kernel(statement: ast.stmt) -> bool:
    return is_triton(statement) and "constexpr_function" not in names_used(statement)


def is_launch(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript)


def _is_factory(statement: ast.stmt) -> bool:
    """It hands back a function or class that it defines, so calling it runs nothing yet."""
    if not isinstance(statement, ast.FunctionDef):
        return False
    inner = {each.name for each in statement.body if isinstance(each, _DEFINITIONS)}
    match statement.body[-1]:
        case ast.Return(value=ast.Name(id=name) | ast.Attribute(value=ast.Name(id=name))):
            return name in inner
        case ast.Return(value=ast.Lambda()):
            return True
    return False


def _called(statement: ast.stmt) -> set[str]:
    """The name that each call starts from: `f` for `f(x)`, `f.apply(x)` and `f[grid](x)`."""
    if isinstance(getattr(statement, "value", None), ast.Lambda):
        return set()
    found = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Call):
            start = node.func
            while isinstance(start, ast.Attribute | ast.Subscript):
                start = start.value
            if isinstance(start, ast.Name):
                found.add(start.id)
    return found


def _globals_read(statement: ast.AST) -> set[str]:
    if isinstance(statement, ast.Name):
        return {statement.id} if isinstance(statement.ctx, ast.Load) else set()
    read = {name for child in ast.iter_child_nodes(statement) for name in _globals_read(child)}
    if loops := getattr(statement, "generators", None):
        return read.difference(*(names_bound(each.target) for each in loops))
    if not isinstance(statement, ast.FunctionDef | ast.Lambda):
        return read
    own = {part.arg for part in ast.walk(statement.args) if isinstance(part, ast.arg)}
    if isinstance(statement, ast.FunctionDef):
        own |= {name for each in statement.body for name in names_bound(each)}
        own -= {name for each in statement.body if isinstance(each, ast.Global) for name in each.names}
    return (read - own) | _globals_read(statement.args)
