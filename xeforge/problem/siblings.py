"""The user's own modules that a file imports, found by parsing alone. Their text travels with the file."""

import ast
import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path

from xeforge.errors import InputError
from xeforge.problem.harness import is_launch, is_triton, names_used
from xeforge.problem.records import Module, Sibling
from xeforge.problem.text import MAX_SOURCE_BYTES, read_text

_MOST_SIBLINGS = 300
_LEVELS_UP = 4
PACKAGE_FILE = "__init__.py"


def import_name(path: Path, source: str) -> str:
    """The file's dotted name. Its relative imports may reach above the folders that have an `__init__.py`."""
    depth = next(n for n, folder in enumerate(path.parents) if not (folder / PACKAGE_FILE).is_file())
    levels = [node.level for node in _import_statements(source) if isinstance(node, ast.ImportFrom)]
    parts = path.with_suffix("").parts[1:][-max([depth, *levels]) - 1 :]
    return ".".join(part.replace(".", "_") for part in parts if part != "__init__")


def find_siblings(path: Path, source: str, beside: Path | None = None) -> tuple[Sibling, ...]:
    """The file itself comes first. `beside` is another file, whose folders are searched too."""
    own = Sibling(import_name(path, source), path, source)
    top = path.parents[own.name.count(".") + own.is_package]
    roots = [top, *path.parents[:_LEVELS_UP], *(beside.parents[:_LEVELS_UP] if beside else ())]
    own_packages = {
        own.name.partition(".")[0],
        *([import_name(beside, "").partition(".")[0]] if beside else ()),
    }
    found, pending = {own.name: own}, [own]
    while pending and len(found) < _MOST_SIBLINGS:
        for name in _imported(pending.pop(0)):
            package = name.partition(".")[0]
            is_local = not _is_reserved(package) and (package in own_packages or not _is_installed(package))
            if name not in found and is_local and (sibling := _located(name, roots, found)):
                found[name] = sibling
                pending.append(sibling)
    return tuple(found.values())


def in_place_of(original: Module, candidate: Module) -> Module:
    """The candidate as if it lay where the original does. Siblings that it brings along go first."""

    def place(sibling: Sibling, module: Module) -> str:
        return os.path.relpath(sibling.path, module.path.parent)

    brought = {place(each, candidate): each.source for each in candidate.siblings}
    siblings = [
        replace(each, source=brought.get(place(each, original), each.source)) for each in original.siblings
    ]
    return replace(original, source=candidate.source, siblings=(*candidate.siblings, *siblings))


def is_imported_beside(path: Path) -> bool:
    """Whether another file of its folder or package imports it."""
    return any(_importers(path))


def launched_elsewhere(module: Module) -> frozenset[str]:
    """Its kernels that another file of its folder or package imports and launches."""
    kernels = {node.name for node in ast.parse(module.source).body if is_triton(node)}
    launched: set[str] = set()
    for source in _importers(module.path) if kernels else ():
        nodes = list(ast.walk(ast.parse(source)))
        names = {node.asname: node.name for node in nodes if isinstance(node, ast.alias)}
        used = {name for node in nodes if is_launch(node) for name in names_used(node.func)}
        launched |= {names.get(name, name) for name in used}
    return frozenset(kernels & launched)


def _importers(path: Path) -> Iterator[str]:
    packages = [
        *itertools.takewhile(lambda folder: (folder / PACKAGE_FILE).is_file(), path.absolute().parents)
    ]
    for other in packages[-1].rglob("*.py") if packages else path.parent.glob("*.py"):
        with contextlib.suppress(InputError):
            if other.absolute() != path.absolute() and path.stem in (
                source := read_text(other, MAX_SOURCE_BYTES)
            ):
                names = _imported(Sibling("package.module", other, source))
                if any(path.stem in name.split(".") for name in names):
                    yield source


def _imported(module: Sibling) -> Iterator[str]:
    """Every name that may be a module, each after the packages that hold it."""
    package = module.name.split(".")[: None if module.is_package else -1]
    names = [package]
    for node in _import_statements(module.source):
        if isinstance(node, ast.Import):
            names += [alias.name.split(".") for alias in node.names]
        else:
            base = package[: len(package) - node.level + 1] if node.level else []
            base += node.module.split(".") if node.module else []
            names += [[*base, alias.name] for alias in node.names]
    for parts in names:
        yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))


@functools.lru_cache(maxsize=_MOST_SIBLINGS)
def _import_statements(source: str) -> tuple[ast.Import | ast.ImportFrom, ...]:
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # importing it will say so
        return ()
    return tuple(node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom))


def _located(name: str, roots: Sequence[Path], found: dict[str, Sibling]) -> Sibling | None:
    package, _, last = name.rpartition(".")
    if package and not (package in found and found[package].is_package):
        return None
    folders = [found[package].path.parent] if package else roots
    for file in (
        file for folder in folders for file in (folder / last / PACKAGE_FILE, folder / f"{last}.py")
    ):
        with contextlib.suppress(InputError, OSError):
            if file.is_file():
                return Sibling(name, file, read_text(file, MAX_SOURCE_BYTES))
    bare = (folder / last for folder in folders if (folder / last).is_dir())
    return next((Sibling(name, folder / PACKAGE_FILE, "") for folder in bare), None)


def _is_reserved(package: str) -> bool:
    return package in sys.stdlib_module_names or package in ("torch", "triton", "xeforge")


@functools.cache
def _is_installed(package: str) -> bool:
    return (
        PathFinder.find_spec(package, [each for each in sys.path if each.endswith("-packages")]) is not None
    )
