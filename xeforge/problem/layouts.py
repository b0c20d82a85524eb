"""Where a kernel's spec and reference lie, in the layouts of Xe-Forge, Hugging Face and AI-bench."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

REFERENCE_SUFFIX = "_pytorch"
SPEC_EXTENSIONS = (".yaml", ".yml")

_ROLE_SUFFIX = re.compile(r"(?<=.)_(triton|optimized|optimised|opt|pytorch)$", re.IGNORECASE)
_SPEC_TREE = "problems/specs"
_REFERENCE_TREES = ("backends/pytorch", "third_party/KernelBench", "KernelBench", "")


def fold(name: str) -> str:
    """The form in which two names are the same file on Windows and macOS."""
    return unicodedata.normalize("NFC", name).casefold()


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts `2_x` before `10_x`."""
    parts = re.split(r"([0-9]{1,18})", fold(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def stems(kernel: Path) -> list[str]:
    """The names that a kernel's companions may go by: `x_triton`, then `x`."""
    return list(dict.fromkeys([kernel.stem, _ROLE_SUFFIX.sub("", kernel.stem)]))


def find_spec(kernel: Path) -> Path | None:
    for path in _link_and_target(kernel):
        names = [*stems(path), stems(path)[-1] + REFERENCE_SUFFIX]
        files = [name + extension for name in names for extension in SPEC_EXTENSIONS]
        for folder in (path.parent, *_parallel_folders(path, [_SPEC_TREE])):
            if found := _first_file(folder, files):
                return found
    return None


def find_reference(kernel: Path) -> Path | None:
    if fold(kernel.stem).endswith(REFERENCE_SUFFIX):
        return None
    for path in _link_and_target(kernel):
        if found := _first_file(path.parent, [f"{stem}{REFERENCE_SUFFIX}.py" for stem in stems(path)]):
            return found
        for folder in _parallel_folders(path, _REFERENCE_TREES):
            found = _first_file(folder, [f"{stem}.py" for stem in stems(path)])
            if found and found.resolve() != kernel.resolve():
                return found
    return None


def _link_and_target(kernel: Path) -> list[Path]:
    return [kernel] if kernel.absolute() == kernel.resolve() else [kernel, kernel.resolve()]


def _parallel_folders(kernel: Path, trees: Iterable[str]) -> Iterator[Path]:
    """AI-bench joins its trees by a path's last two folders, such as `KernelBench/level2`."""
    folder = kernel.absolute().parent
    for root in folder.parents:
        if _descend(root, _SPEC_TREE):
            tail = "/".join(folder.relative_to(root).parts[-2:])
            yield from filter(None, (_descend(root, f"{tree}/{tail}") for tree in trees))
            return


def _descend(folder: Path, relative: str) -> Path | None:
    for name in Path(relative.lstrip("/")).parts:
        child = _child(folder, name)
        if child is None:
            return None
        folder = child
    return folder


def _first_file(folder: Path, names: Iterable[str]) -> Path | None:
    return next(filter(None, (_child(folder, name) for name in names)), None)


def _child(folder: Path, name: str) -> Path | None:
    """The entry of that name, in any letter case. A broken link counts, so that it gets reported."""
    try:
        if (folder / name).exists():
            return folder / name
        actual = _listing(folder.absolute(), folder.stat().st_mtime_ns).get(fold(name))
    except OSError:
        return None
    return folder / actual if actual else None


@functools.lru_cache(maxsize=64)
def _listing(folder: Path, _modified: int) -> dict[str, str]:
    """Cached until the folder changes, since listing it for each of its files would be quadratic."""
    return {fold(name): name for name in sorted(child.name for child in folder.iterdir())}
