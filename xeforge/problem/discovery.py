"""From the paths on a command line to kernel files, each with a name of its own."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from xeforge.errors import InputError, UsageError, did_you_mean
from xeforge.outputs import KERNELS
from xeforge.problem.layouts import REFERENCE_SUFFIX, SPEC_EXTENSIONS, find_spec, fold, natural_order, stems
from xeforge.problem.modules import has_examples, holds_triton, load_module
from xeforge.problem.records import Input
from xeforge.problem.siblings import PACKAGE_FILE


def discover(paths: Sequence[Path], exclude: Path | None = None, driver: Path | None = None) -> list[Input]:
    """The kernels in these files and folders. `exclude` is the output folder, which is not searched."""
    # The output folder may be one of the inputs, and then only the results inside it are left out.
    outputs = {exclude.resolve(), exclude.resolve() / KERNELS} if exclude else set()
    found: dict[Path, Input] = {}
    try:
        for path in paths:
            for item in _inputs_at(path, outputs, exclude):
                if item.path == path or not driver or item.path.resolve() != driver.resolve():
                    found.setdefault(_location(item), item)
    except OSError as error:
        raise UsageError(f"{error.filename}: {error.strerror}. Check the path and its permissions.") from None
    if not found:
        places = ", ".join(map(str, paths)) or "the paths given"
        raise UsageError(f"No kernel was found in {places}. Give a .py file, or a folder that holds some.")
    own = _without_companions(list(found))  # a shell pattern sweeps them up too
    kernels = [item for location, item in found.items() if location in own]
    named = _rename_clashes(_rename_clashes(kernels, _with_folders), _with_hash)
    return [Input(_as_text(item.name), item.path) for item in named]


def _as_text(name: str) -> str:
    """A file name need not be UTF-8, but a record must be."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _inputs_at(path: Path, outputs: set[Path], out: Path | None) -> Iterator[Input]:
    if path.is_dir():
        files = [file.relative_to(path) for file in _walk(path, outputs | {path.resolve()})]
        package = _package_folder(path, files, out)
        yield from (Input((package / file).with_suffix("").as_posix(), path / file) for file in files)
    elif not path.exists():
        raise UsageError(f"{path} does not exist. {_nearest_name(path)}")
    elif fold(path.suffix) == ".py":
        yield Input(path.stem, path)
    elif fold(path.suffix) not in SPEC_EXTENSIONS:  # a shell pattern sweeps up the specs too
        raise UsageError(f"{path} is not a Python file. Give a .py file, or a folder that holds some.")


def _package_folder(path: Path, files: list[Path], out: Path | None) -> Path:
    """A package is imported by its folder's name, so that is kept, unless the results began without it."""
    if not (path / PACKAGE_FILE).is_file():
        return Path()
    folder = Path(Path(os.path.normpath(path.absolute())).name)

    def has_results(below: Path) -> bool:
        return out is not None and any((out / KERNELS / below / file).is_file() for file in files)

    return Path() if has_results(Path()) and not has_results(folder) else folder


def _nearest_name(path: Path) -> str:
    siblings = [sibling.name for sibling in path.parent.iterdir()] if path.parent.is_dir() else []
    hint = did_you_mean(path.name, (name for name in siblings if name != path.name))
    return hint if hint.endswith("?") else "Check the path."


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    children = [child for child in folder.iterdir() if not child.name.startswith(".")]
    children.sort(key=lambda child: natural_order(child.name))
    folders = {child for child in children if child.is_dir()}
    kernels = _kernels([child for child in children if child not in folders])
    # Real folders are claimed first, so that a link to one does not lend it a name.
    unseen = set()
    for child in sorted(folders, key=lambda child: (child.is_symlink(), child.name)):
        if child.name != "__pycache__" and child.resolve() not in seen:
            seen.add(child.resolve())
            unseen.add(child)
    for child in children:
        if child in kernels:
            yield child
        elif child in unseen:
            yield from _walk(child, seen)


def _kernels(files: list[Path]) -> set[Path]:
    """The Python files of one folder, without tests and those that are another's reference."""
    sources = [file for file in files if fold(file.suffix) == ".py"]
    return {file for file in _without_companions(sources) if not _only_tests(file)}


def _without_companions(files: list[Path]) -> set[Path]:
    """Those that are neither the reference nor the tests of another beside them."""
    companions = {
        (file.parent, fold(name))
        for file in files
        if not fold(file.stem).endswith(REFERENCE_SUFFIX)
        for name in (f"test_{file.stem}", f"{file.stem}_test", *(s + REFERENCE_SUFFIX for s in stems(file)))
    }
    return {file for file in files if (file.parent, fold(file.stem)) not in companions}


def _only_tests(file: Path) -> bool:
    """Named as pytest expects, and either beside what it tests or without a kernel of its own."""
    tested = file.stem.removeprefix("test_").removesuffix("_test")
    if tested == file.stem:
        return file.name == "conftest.py"
    try:
        return file.with_name(f"{tested}.py").exists() or not (
            holds_triton(module := load_module(file)) or has_examples(module) or find_spec(file)
        )
    except InputError:
        return False


def _location(item: Input) -> Path:
    """The file itself is not resolved: two links to one kernel may each have a spec."""
    return item.path.parent.resolve() / item.path.name


def _rename_clashes(items: list[Input], rename: Callable[[str, Path], str]) -> list[Input]:
    """New names come from each file's path below the folder that the rivals share, not from their order."""
    rivals = defaultdict(list)
    for item in items:
        rivals[fold(item.name)].append(item)
    renamed = {}
    for group in rivals.values():
        if len(group) > 1:
            shared = os.path.commonpath([_location(item).parent for item in group])
            for item in group:
                renamed[item] = Input(rename(item.name, _location(item).relative_to(shared)), item.path)
    return [renamed.get(item, item) for item in items]


def _with_folders(name: str, relative: Path) -> str:
    return max(name, relative.with_suffix("").as_posix(), key=len)


def _with_hash(name: str, relative: Path) -> str:
    return f"{name}-{hashlib.sha256(os.fsencode(relative.as_posix())).hexdigest()[:8]}"
