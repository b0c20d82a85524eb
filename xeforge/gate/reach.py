"""Code that no case reaches. A change there cannot be checked, so it is refused."""

import ast
import functools
from collections.abc import Collection, Iterable

from xeforge.gate.verdict import reject
from xeforge.problem.harness import demonstrations, harness, is_main_block, is_test, is_triton, names_used


def unreached(source: str, launched: Collection[str]) -> set[str]:
    """The Triton functions that neither were launched nor serve one that was."""
    functions = _triton_functions(source)
    aliases = {
        target.id: names_used(statement.value)
        for statement in ast.parse(source).body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name)
    }
    uses = aliases | {name: names_used(function) for name, function in functions.items()}
    reached = set(launched)
    while more := {used for name in reached for used in uses.get(name, ())} - reached:
        reached |= more
    return functions.keys() - reached


def require_untouched(source: str, names: Iterable[str], forms: Collection[str]) -> None:
    """Each of those functions must be as it is in one of the known forms of the file."""
    found = _triton_functions(source)
    for name in sorted(names):
        if _text(found.get(name)) not in {_text(_triton_functions(form).get(name)) for form in forms}:
            detail = f"it changes `{name}`, which no call checks; give a driver that calls it"
            raise reject("structure", "unreached", detail, found[name].lineno if name in found else None)


def changed_kernels(source: str, forms: Collection[str]) -> set[str]:
    """The Triton functions that are as in none of the forms."""
    return {
        name
        for name, function in _triton_functions(source).items()
        if _text(function) not in {_text(_triton_functions(form).get(name)) for form in forms}
    }


def require_tests_kept(source: str, forms: Collection[str]) -> None:
    """A candidate is imported without running them, so nothing would check a change there."""
    if not any(_tests(form) <= _tests(source) for form in forms):
        raise reject("structure", "unreached", "it changes the file's own tests, which must stay as they are")


def require_all_imported(source: str, forms: Collection[str]) -> None:
    """Top-level code that runs kernels is left out here, but not from a user's import. So none may be new."""
    known = {names for form in forms for names in _left_out(form)}
    for names, line in _left_out(source).items():
        if names not in known:
            detail = (
                f"it uses `{min(names)}` at import, in code that is not run here; "
                "move that into a function, or under `if __name__ == '__main__':`"
            )
            raise reject("structure", "unreached", detail, line)


@functools.lru_cache(maxsize=16)
def _left_out(source: str) -> dict[frozenset[str], int]:
    """For each statement that loading skips, the file's own functions and classes in it, and its line."""
    tree = ast.parse(source)
    definitions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef))
    own = {each.name for each in definitions if not is_test(each.name)}
    skipped = (each for each in demonstrations(tree) if not is_main_block(each))
    return {names: each.lineno for each in skipped if (names := frozenset(names_used(each) & own))}


@functools.lru_cache(maxsize=16)
def _tests(source: str) -> set[str]:
    return set(map(ast.dump, harness(ast.parse(source))))


def _text(function: ast.FunctionDef | None) -> str | None:
    return ast.dump(function) if function else None


@functools.lru_cache(maxsize=16)
def _triton_functions(source: str) -> dict[str, ast.FunctionDef]:
    functions = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    return {function.name: function for function in functions if is_triton(function)}
