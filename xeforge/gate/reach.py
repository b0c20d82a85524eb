"""Code that no case reaches. A change there cannot be checked, so it is refused or named in the note."""

import ast
import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from xeforge.gate.findings import Probe
from xeforge.gate.verdict import listed, reject
from xeforge.problem.harness import (
    closure,
    demonstrations,
    harness,
    host_functions,
    is_launch,
    is_main_block,
    is_test,
    is_triton,
    names_used,
)


def check(source: str, probe: Probe, forms: Collection[str], is_port: bool) -> None:
    """`forms` are the input as it came and its portable form. A port is held to more than another version."""
    _require_untouched(source, probe.unreached, forms, "which no call checks")
    _require_all_imported(source, forms)
    if is_port:
        _require_tests_kept(source, forms)
        _require_untouched(source, probe.unrun, forms, "which no call runs")
        _require_untouched(source, probe.launched_unrun, forms, "whose other launch no call runs")


def caveats(source: str, probe: Probe, forms: Collection[str], lines: Collection[int]) -> Iterator[str]:
    """The changes that were allowed but not checked. The cases launched kernels from `lines`."""
    original = probe.problem.kernel.source
    for_tests = {name for each in harness(ast.parse(original)) for name in names_used(each)}
    own = probe.unrun & _hosts(original).keys()  # a portable form that is the oracle has helpers of ours too
    if names := (_changed(source, [original]) & own) - for_tests:
        yield f"no call runs {listed(names)}, so the changes there are unchecked"
    kernels = changed_kernels(source, forms)
    for host, kernel, call in _launches(source):
        if kernel in kernels and not _is_among(call, lines):
            yield f"no case reaches a launch of the changed `{kernel}` in `{host}`"


def unreached(source: str, launched: Collection[str]) -> set[str]:
    """The Triton functions that neither were launched nor serve one that was."""
    return _kernels(source).keys() - closure(launched, _uses(source))


def without_helpers(source: str, kernels: Collection[str]) -> set[str]:
    """For a note. A private function that serves another of them may be one that a port has added."""
    used = {name for kernel in kernels for name in _uses(source)[kernel] - {kernel}}
    return {name for name in kernels if not (name.startswith("_") and name in used)} or set(kernels)


def unrun(source: str, run: Collection[str]) -> set[str]:
    """The host functions that are not among those."""
    return _hosts(source).keys() - set(run)


def launched_unseen(source: str, lines: Collection[int]) -> set[str]:
    """The kernels with a launch at none of those lines: in a function, or a branch, that no call takes."""
    return {kernel for _, kernel, call in _launches(source) if not _is_among(call, lines)}


def _is_among(call: ast.Call, lines: Collection[int]) -> bool:
    return any(call.lineno <= line <= (call.end_lineno or 0) for line in lines)


def _changed(source: str, forms: Collection[str]) -> set[str]:
    """The functions of either kind that it holds, or lacks, unlike each of the forms."""
    texts, known = _texts(source), [_texts(form) for form in forms]
    names = set(texts).union(*known)
    return {name for name in names if all(texts.get(name) != each.get(name) for each in known)}


def changed_kernels(source: str, forms: Collection[str]) -> set[str]:
    """Those that changed, or whose helpers did."""
    edited = _changed(source, forms) - _hosts(source).keys()
    return {name for name in _kernels(source) if closure({name}, _uses(source)) & edited}


def _require_untouched(source: str, names: Iterable[str], forms: Collection[str], why: str) -> None:
    """Each of those functions must be as it is in one of the known forms of the file."""
    for name in sorted(_changed(source, forms).intersection(names)):
        found = (_kernels(source) | _hosts(source)).get(name)
        detail = f"it changes `{name}`, {why}; give a driver that calls it"
        raise reject("structure", "unreached", detail, found[0].lineno if found else None)


def _require_tests_kept(source: str, forms: Collection[str]) -> None:
    """A candidate is imported without running them, so nothing would check a change there."""
    if not any(_tests(form) <= _tests(source) for form in forms):
        raise reject("structure", "unreached", "it changes the file's own tests, which must stay as they are")


def _require_all_imported(source: str, forms: Collection[str]) -> None:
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


def _launches(source: str) -> Iterator[tuple[str, str, ast.Call]]:
    for host, definitions in _hosts(source).items():
        for call in filter(is_launch, (node for each in definitions for node in ast.walk(each))):
            for kernel in names_used(call.func) & _kernels(source).keys():
                yield host, kernel, call


@functools.lru_cache(maxsize=16)
def _texts(source: str) -> dict[str, list[str]]:
    return {name: list(map(ast.dump, each)) for name, each in (_hosts(source) | _kernels(source)).items()}


@functools.lru_cache(maxsize=16)
def _uses(source: str) -> dict[str, set[str]]:
    """What each Triton function names, and each alias."""
    aliases = {
        target.id: names_used(statement.value)
        for statement in ast.parse(source).body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name)
    }
    return aliases | {name: set().union(*map(names_used, each)) for name, each in _kernels(source).items()}


@functools.lru_cache(maxsize=16)
def _kernels(source: str) -> dict[str, list[ast.FunctionDef]]:
    return _by_name((node.name, node) for node in ast.walk(ast.parse(source)) if is_triton(node))


@functools.lru_cache(maxsize=16)
def _hosts(source: str) -> dict[str, list[ast.FunctionDef]]:
    return _by_name(host_functions(ast.parse(source)))


def _by_name(functions: Iterable[tuple[str, ast.FunctionDef]]) -> dict[str, list[ast.FunctionDef]]:
    """A name may be defined more than once, as under `if` and `else`."""
    found = defaultdict(list)
    for name, function in functions:
        found[name].append(function)
    return dict(found)
