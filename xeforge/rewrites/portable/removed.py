"""Names, modules and keywords that Triton or PyTorch once had."""

import functools
from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable import helpers, vendors
from xeforge.rewrites.portable.hazard import Hazard, Mend, replacing, shown
from xeforge.rewrites.portable.leftovers import drop_unused
from xeforge.rewrites.portable.libraries import origins
from xeforge.rewrites.portable.versions import is_for_older_releases
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.purity import is_pure

_RULE = "removed-triton-api"
_DRIVER = "triton.runtime.driver.active"
_SUCCESSORS = {
    "triton.runtime.jit.get_cuda_stream": f"{_DRIVER}.get_current_stream",
    "triton.runtime.jit.get_current_device": f"{_DRIVER}.get_current_device",
    "triton.runtime.driver.get_current_device": f"{_DRIVER}.get_current_device",
    "triton.runtime.driver.get_current_target": f"{_DRIVER}.get_current_target",
    "triton.runtime.driver.utils.get_device_properties": f"{_DRIVER}.utils.get_device_properties",
    "triton.compiler.OutOfResources": "triton.OutOfResources",
    "triton.language.float8e4": "triton.language.float8e4nv",
    "triton.language.printf": "triton.language.device_print",
    "triton.language.reduction": "triton.language.reduce",
    "triton.language._experimental_make_tensor_descriptor": "triton.language.make_tensor_descriptor",
}
_RAW_STREAM = "torch._C._cuda_getCurrentRawStream"
_GONE = (
    "triton.ops",
    "triton.common",
    "triton.tools.experimental_descriptor",
    "triton.language._experimental_descriptor_load",
    "triton.language._experimental_descriptor_store",
    "triton.language._experimental_reinterpret_tensor_descriptor",
    "triton.language.async_task",
    "torch._inductor.triton_heuristics",
    "triton.testing.allclose",
    "triton.testing.assert_almost_equal",
    "triton._C.libtriton.triton",
)
_INDUCTOR_GRIDS = ("torch._inductor.triton_heuristics.grid", "torch._inductor.runtime.triton_heuristics.grid")
_EXTENSION = "intel_extension_for_pytorch"
_DROPPED_KEYWORDS = {
    "triton.jit": ("interpret",),
    "triton.testing.do_bench": ("fast_flush", "device_type"),
}


def _is_under(origin: str, *roots: str) -> bool:
    return any(f"{origin}.".startswith(f"{root}.") for root in roots)


def _is_gone(origin: str) -> bool:
    return origin in _SUCCESSORS or _is_under(origin, *_GONE, *_INDUCTOR_GRIDS, _EXTENSION, _RAW_STREAM)


def removed_names(file: SourceFile) -> Iterator[Hazard]:
    for node, origin in vendors.imported_names(file):
        if not _is_gone(origin) or any(
            is_for_older_releases(file, each) for each in (node, _import_of(file, node))
        ):
            continue
        if successor := _SUCCESSORS.get(origin):
            yield Hazard(_RULE, node, f"`{origin}` no longer exists.", _succeeding(file, node, successor))
        elif origin in _INDUCTOR_GRIDS:
            mend = replacing(node, lambda edits: edits.need(helpers.INDUCTOR_GRID))
            yield Hazard(_RULE, node, f"`{origin}` no longer exists.", mend)
        elif origin == _RAW_STREAM:
            mend = _succeeding(file, node, f"{_DRIVER}.get_current_stream")
            yield Hazard("vendor-call", node, f"`{origin}` exists in CUDA builds alone.", mend, ["cuda"])
        elif _is_under(origin, *_GONE):
            yield _lost(file, node, origin)
        else:
            yield Hazard("no-ipex", node, f"{shown(node)} needs the extension.")


def _succeeding(file: SourceFile, node: cst.CSTNode, successor: str) -> Mend:
    """A question whose answer nothing reads is dropped, since the interpreter has no driver to ask."""
    statement, scope = file.statement_of(node), file.enclosing(node, cst.FunctionDef)
    match syntax.assignment(statement):
        case (name, cst.Call(func=called, args=given)) if scope and called is node:
            is_idle = not file.reads(name) and all(is_pure(file, each) for each in given)
            if is_idle and successor.startswith(_DRIVER):
                return lambda edits: edits.remove(statement)
    return replacing(node, functools.partial(Edits.spell, qualified=successor))


def _import_of(file: SourceFile, node: cst.CSTNode) -> cst.CSTNode:
    return file.writes((syntax.dotted(node) or "").partition(".")[0])[0]


def _lost(file: SourceFile, node: cst.CSTNode, origin: str) -> Hazard:
    """Triton's performance model only shortened the autotuner's search, so a kernel can do without it."""
    given = next((each for each in file.ancestors(node) if isinstance(each, cst.Arg) and each.keyword), None)
    call = given and file.parent(given)
    mend = None
    if (
        isinstance(call, cst.Call)
        and given
        and syntax.argument(call, None, "prune_configs_by") is given.value
    ):
        mend = functools.partial(_drop_keywords, call=call, names=("prune_configs_by",))
    return Hazard(_RULE, node, f"`{origin}` no longer exists.", mend)


def removed_imports(file: SourceFile) -> Iterator[Hazard]:
    """An import of what is gone fails even if nothing uses it."""
    for node in file.find_any(cst.Import, cst.ImportFrom):
        for alias, origin in origins(node):
            local = syntax.find(alias.asname or alias, cst.Name)[0].value
            if _is_gone(origin) and not _is_used(file, local) and not is_for_older_releases(file, node):
                mend = functools.partial(drop_unused, names={local})
                rule = "no-ipex" if _is_under(origin, _EXTENSION) else _RULE
                works_on = ["cuda"] if origin == _RAW_STREAM else []
                yield Hazard(rule, node, f"Importing `{origin}` fails, and nothing uses it.", mend, works_on)


def _is_used(file: SourceFile, local: str) -> bool:
    return any(file.scope_of(read) is file.module for read in file.reads(local)) or bool(
        vendors.reads_of_import(file, local)
    )


def removed_keywords(file: SourceFile) -> Iterator[Hazard]:
    for call in file.find(cst.Call):
        name = file.qualified(call) or ""
        if given := [each for each in _DROPPED_KEYWORDS.get(name, ()) if syntax.argument(call, None, each)]:
            mend = functools.partial(_drop_keywords, call=call, names=given)
            yield Hazard(_RULE, call, f"`{name}` no longer takes `{given[0]}`.", mend)
        elif name == "triton.language.dot" and _is_old_dot(call):
            cause = "`tl.dot` no longer takes `trans_a`, `trans_b`, or `allow_tf32` in third place."
            yield Hazard(_RULE, call, cause, functools.partial(_renew_dot, call=call))
        elif name == "triton.autotune" and syntax.literal(syntax.argument(call, None, "use_cuda_graph")):
            mend = functools.partial(_drop_keywords, call=call, names=["use_cuda_graph"])
            yield Hazard("vendor-call", call, "This autotuner times with CUDA's graphs.", mend, ["cuda"])


def stale_keys(file: SourceFile) -> Iterator[Hazard]:
    """Some releases passed over a name in an autotuner's key that the kernel does not take."""
    for kernel in file.kernels.values():
        tuner = kernel.autotune and kernel.autotune.decorator
        key = syntax.argument(tuner, 1, "key") if isinstance(tuner, cst.Call) else None
        if isinstance(key, cst.List | cst.Tuple) and (names := syntax.literal(key)):
            pairs = list(zip(names, key.elements, strict=True))
            if stale := [name for name in names if name not in kernel.parameters]:
                kept = ", ".join(syntax.code(each.value) for name, each in pairs if name not in stale)
                cause = f"The key names `{stale[0]}`, which `{kernel.name}` does not take."
                yield Hazard(_RULE, key, cause, replacing(key, f"[{kept}]"))


def _drop_keywords(edits: Edits, call: cst.Call, names: list[str] | tuple[str, ...]) -> None:
    def change(node: cst.Call) -> cst.Call:
        kept = [each for each in node.args if not (each.keyword and each.keyword.value in names)]
        return syntax.with_arguments(node, kept)

    edits.update(call, change)


def _is_old_dot(call: cst.Call) -> bool:
    transposes = any(syntax.argument(call, None, name) for name in ("trans_a", "trans_b"))
    return transposes or isinstance(syntax.literal(syntax.argument(call, 2, "")), bool)


def _renew_dot(edits: Edits, call: cst.Call) -> None:
    trans = edits.spell("triton.language.trans")

    def change(node: cst.Call) -> cst.Call:
        arguments = list(node.args)
        for place, flag in enumerate(syntax.argument(node, None, name) for name in ("trans_a", "trans_b")):
            if flag is not None and (known := syntax.literal(flag)) is not False:
                operand = syntax.code(syntax.operand(arguments[place].value))
                choice = "" if known else f" if {syntax.code(flag)} else {operand}"
                turned = f"{trans}({syntax.code(arguments[place].value)}){choice}"
                arguments[place] = arguments[place].with_changes(value=syntax.expression(turned))
        if isinstance(syntax.literal(third := syntax.argument(node, 2, "")), bool) and third:
            arguments[2] = syntax.keyword("allow_tf32", third).with_changes(comma=arguments[2].comma)
        return node.with_changes(args=arguments)

    edits.update(call, change)
    _drop_keywords(edits, call, ("trans_a", "trans_b"))
