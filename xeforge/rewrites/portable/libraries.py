"""Maths functions that belong to one vendor's library, or that Triton has moved."""

import functools
from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable import helpers, vendors
from xeforge.rewrites.portable.branches import is_reached, is_shared
from xeforge.rewrites.portable.hazard import Hazard, Mend, replacing, shown
from xeforge.rewrites.portable.versions import is_for_older_releases
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile

LIBDEVICE = "triton.language.extra.libdevice"

_MATH = "triton.language.math"
_GONE = "triton.language.libdevice"
_INDUCTORS = "torch._inductor.runtime.triton_helpers.libdevice"  # the same library
_VENDOR_LIBRARIES = {
    "triton.language.extra.cuda.libdevice": "cuda",
    "triton.language.extra.intel.libdevice": "xpu",
    "triton.language.extra.xpu.libdevice": "xpu",
}
_BUILT_IN = frozenset(
    {"abs", "ceil", "cos", "div_rn", "erf", "exp", "exp2", "fdiv", "floor", "fma", "log", "log2", "rsqrt"}
    | {"sin", "sqrt", "sqrt_rn", "umulhi"}
)
_RENAMED = {"max": "maximum", "min": "minimum", "fast_expf": "exp", "fast_logf": "log", "fast_log2f": "log2"}
_OUTSIDE_LIBDEVICE = {
    name: f"triton.language.{_RENAMED.get(name, name)}" for name in ("max", "min", "fdiv", "umulhi")
}
# What Intel's library lacks, and the nearest function that every vendor has.
_GAPS = {"fast_tanf": "tan", "fma_rn": "fma", "rsqrt_rn": "rsqrt"}
_WIDE_GAPS = ("fma_rd", "fma_ru", "fma_rz", "rcp64h")
_NVIDIAS_EXTRAS = "triton.language.extra.cuda."


def maths_imports(file: SourceFile) -> Iterator[Hazard]:
    for node in file.find_any(cst.Import, cst.ImportFrom):
        libraries = {alias: found for alias, origin in origins(node) if (found := _outdated_library(origin))}
        mend = functools.partial(_reimport, node=node, libraries=libraries)
        for library in dict.fromkeys(libraries.values()):
            if library not in _VENDOR_LIBRARIES:
                if not is_for_older_releases(file, node) or _every_attempt_fails(file, node):
                    yield Hazard("moved-maths", node, f"{shown(node)} imports what has moved.", mend)
            elif is_shared(file, node) and not _is_last_resort(file, node):
                cause = f"`{library}` is one vendor's library."
                yield Hazard("no-cuda-libdevice", node, cause, mend, [_VENDOR_LIBRARIES[library]])


def _outdated_library(origin: str) -> str | None:
    """The library that a full name is, or is from, if a portable file cannot use it for that."""
    library, _, name = origin.rpartition(".")
    if origin in (*_VENDOR_LIBRARIES, _GONE):
        return origin
    moved = (library == _MATH and name not in _BUILT_IN) or origin == "triton.language.tanh"
    return library if moved or library in (*_VENDOR_LIBRARIES, _GONE) else None


def origins(node: cst.Import | cst.ImportFrom) -> list[tuple[cst.ImportAlias, str]]:
    if isinstance(node, cst.Import):
        return [(alias, alias.evaluated_name) for alias in node.names]
    if isinstance(node.names, cst.ImportStar) or node.module is None or node.relative:
        return []
    return [(alias, f"{syntax.dotted(node.module)}.{alias.evaluated_name}") for alias in node.names]


def _every_attempt_fails(file: SourceFile, node: cst.CSTNode) -> bool:
    """Whether it opens a `try` whose handlers too only import what has moved."""
    attempts = [each for each in file.ancestors(node) if isinstance(each, cst.Try)]
    steps = [
        each
        for each in syntax.walk(attempts[-1] if attempts else node)
        if isinstance(each, cst.BaseSmallStatement)
    ]
    return (
        bool(attempts)
        and steps[0] is node
        and all(
            isinstance(step, cst.Import | cst.ImportFrom)
            and any(
                _outdated_library(origin) in (_MATH, _GONE, "triton.language") for _, origin in origins(step)
            )
            for step in steps
        )
    )


def _is_last_resort(file: SourceFile, node: cst.CSTNode) -> bool:
    """Whether it runs only if the library that serves every vendor could not be imported."""
    handler = file.enclosing(node, cst.ExceptHandler)
    attempt = handler and file.parent(handler)
    tried = syntax.walk(attempt.body) if isinstance(attempt, cst.Try) else ()
    imports = (each for each in tried if isinstance(each, cst.Import | cst.ImportFrom))
    return any(origin.startswith(LIBDEVICE) for each in imports for _, origin in origins(each))


def _reimport(edits: Edits, node: cst.Import | cst.ImportFrom, libraries: dict[cst.ImportAlias, str]) -> None:
    """The same local names, from the library that Triton maps to each vendor's."""
    by_package: dict[str, list[str]] = {}
    for alias, origin in origins(node):
        if alias in libraries:
            member = origin.removeprefix(libraries[alias])
            origin = _OUTSIDE_LIBDEVICE.get(member.lstrip("."), LIBDEVICE + member)
        package, _, name = origin.rpartition(".")
        local = alias.evaluated_alias or alias.evaluated_name.rpartition(".")[2]
        if isinstance(node, cst.Import) and alias not in libraries:
            package, name, local = "", origin, alias.evaluated_alias or origin
        by_package.setdefault(package, []).append(name if name == local else f"{name} as {local}")
    lines = [
        f"{package and f'from {package} '}import {', '.join(names)}" for package, names in by_package.items()
    ]
    if syntax.simple(statement := edits.file.statement_of(node)):
        edits.replace(statement, "\n".join(lines))
    elif len(lines) == 1:
        edits.replace(node, syntax.simple(syntax.statements(lines[0])[0]) or node)


def maths_functions(file: SourceFile) -> Iterator[Hazard]:
    """Triton's own functions where it has them, as only those run on the interpreter; else its libdevice."""
    for node, spelt in vendors.imported_names(file):
        origin = spelt.replace(_INDUCTORS, LIBDEVICE)
        library = _outdated_library(origin) or origin.rpartition(".")[0]
        if not (library == LIBDEVICE or _outdated_library(origin)) or not is_shared(file, node):
            continue
        name = origin.removeprefix(library).lstrip(".")  # empty where the library itself gets another name
        imported = file.imports[(syntax.dotted(node) or "").partition(".")[0]]
        by_import = imported.startswith((LIBDEVICE, _INDUCTORS)) or _outdated_library(imported) is not None
        mend = _replacement(node, name, by_import)
        if name in (*_GAPS, *_WIDE_GAPS):
            cause = f"Intel's library has no `{name}`."
            yield Hazard("libdevice-gaps", node, cause, None if name in _WIDE_GAPS else mend, ["cuda"])
        elif by_import or library == LIBDEVICE:  # its import is reported, if anything is
            yield Hazard("moved-maths", node, f"{shown(node)} needs a GPU.", mend, vendors.VENDORS)
        elif library in _VENDOR_LIBRARIES:
            cause = f"{shown(node)} is from one vendor's library."
            yield Hazard("no-cuda-libdevice", node, cause, mend, [_VENDOR_LIBRARIES[library]])
        elif not is_for_older_releases(file, node):
            yield Hazard("moved-maths", node, f"{shown(node)} no longer exists.", mend)


def _replacement(node: cst.CSTNode, name: str, by_import: bool) -> Mend | None:
    general = _GAPS.get(name, name)
    if general in _BUILT_IN or general in _RENAMED:
        return replacing(node, lambda edits: edits.spell(f"triton.language.{_RENAMED.get(general, general)}"))
    if general in ("tanh", "fast_tanhf"):
        return replacing(node, helpers.need_tanh)
    if by_import and general == name:
        return None
    return replacing(node, lambda edits: f"{edits.spell_import(LIBDEVICE)}.{general}".rstrip("."))


def nvidia_extras(file: SourceFile) -> Iterator[Hazard]:
    """Under a constexpr, it is for the caller to switch them off."""
    for node, origin in vendors.imported_names(file):
        if origin.startswith(_NVIDIAS_EXTRAS) and ".libdevice" not in origin:
            switched = file.enclosing(node, cst.If) is not None
            if is_reached(file, node, "xpu") and not switched:
                yield Hazard("no-cuda-extras", node, f"{shown(node)} is written in PTX.", None, ["cuda"])
