"""Whether example arguments fit the entry's parameters. A worker would blame a misfit on the user's code."""

import ast
import copy
import inspect
from collections.abc import Sequence

from xeforge.errors import UsageError
from xeforge.problem.harness import names_bound


def require_fit(source: str, entry: str, count: int, keywords: Sequence[str]) -> None:
    """For a call with `count` positional arguments."""
    function = _plain_function(source, entry)
    if function is None:
        return
    is_method = function.name != entry
    try:
        _signature(function.args).bind(*[None] * (is_method + count), **dict.fromkeys(keywords))
    except TypeError as error:
        called = f"{entry}{'.forward' * is_method}({ast.unparse(function.args)})"
        mend = "Give the arguments of one call, with its keywords in example_kwargs."
        raise UsageError(f"The example arguments do not fit {called}: {error}. {mend}") from None


def _plain_function(source: str, entry: str) -> ast.FunctionDef | None:
    """The entry, or its `forward`. None where a decorator, a base or a rebinding may change what it takes."""
    node = _only_binding(ast.parse(source).body, entry)
    if isinstance(node, ast.ClassDef):
        is_module = [ast.unparse(base).rpartition(".")[2] for base in node.bases] == ["Module"]
        if not is_module or node.decorator_list or _only_binding(node.body, "__call__"):
            return None
        node = _only_binding(node.body, "forward")
    return node if isinstance(node, ast.FunctionDef) and not node.decorator_list else None


def _only_binding(body: Sequence[ast.stmt], name: str) -> ast.stmt | None:
    found = [statement for statement in body if name in names_bound(statement)]
    return found[0] if len(found) == 1 else None


def _signature(parameters: ast.arguments) -> inspect.Signature:
    """That of an empty twin with no annotations and None for each default, so the user's code never runs."""
    twin = copy.deepcopy(parameters)
    for each in ast.walk(twin):
        if isinstance(each, ast.arg):
            each.annotation = None
    twin.defaults = [ast.Constant(None) for _ in twin.defaults]
    twin.kw_defaults = [each and ast.Constant(None) for each in twin.kw_defaults]
    return inspect.signature(eval(f"lambda {ast.unparse(twin)}: None"))
