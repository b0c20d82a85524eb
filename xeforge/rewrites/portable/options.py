"""Launch options that only one vendor's compiler knows; the other raises an error on them."""

from collections.abc import Sequence
from typing import Any

import libcst as cst

from xeforge.rewrites.portable import vendors
from xeforge.rewrites.portable.helpers import ONLY_ON
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.snippets import TUNED_FOR

_OWNERS = {
    "maxnreg": "cuda",
    "num_ctas": "cuda",
    "launch_pdl": "cuda",
    "ptx_options": "cuda",
    "grf_mode": "xpu",
    "warp_size": "xpu",  # NVIDIA's compiler takes the name, but only 32 is right there
    "threads_per_warp": "xpu",
}
# Intel's back end changed these spellings in Triton 3.6.
_RENAMED_OPTIONS = {"threads_per_warp": "warp_size"}
_RENAMED_MODES = {"small": '"128"', "large": '"256"'}


def guard_launch_options(file: SourceFile) -> Edits:
    edits = Edits(file)
    declared = {parameter for kernel in file.launched for parameter in kernel.parameters}
    for site in file.sites:
        _guard(edits, site.call, set(site.kernel.parameters))
    for call in file.nodes:
        if isinstance(call, cst.Call) and file.qualified(call) == "triton.Config":
            callers = (above.func for above in file.ancestors(call) if isinstance(above, cst.Call))
            if TUNED_FOR.name not in map(syntax.dotted, callers):
                _guard(edits, call, set())
                if isinstance(entries := syntax.argument(call, 0, "kwargs"), cst.Dict):
                    _guard(edits, entries, declared)
    return edits


def _guard(edits: Edits, holder: cst.Call | cst.Dict, parameters: set[str]) -> None:
    def owner(item: Any) -> str | None:
        name = _name(item)
        default = name == "num_ctas" and syntax.literal(item.value) == 1
        return None if name in parameters or default else _OWNERS.get(name)

    def guarded(items: Sequence[Any]) -> list[cst.BaseExpression]:
        calls = []
        for vendor in vendors.VENDORS:
            if options := ", ".join(_option(item) for item in items if owner(item) == vendor):
                calls.append(syntax.expression(f"{ONLY_ON.name}(torch.{vendor}, {options})"))
        return calls

    def change(node: Any) -> cst.CSTNode:
        if isinstance(node, cst.Call):
            added = [cst.Arg(call, star="**") for call in guarded(node.args)]
            return syntax.with_arguments(node, [*(each for each in node.args if not owner(each)), *added])
        kept = [each for each in node.elements if not owner(each)]
        changed: cst.Dict = node.with_changes(
            elements=[*kept, *map(cst.StarredDictElement, guarded(node.elements))]
        )
        return changed

    items = holder.args if isinstance(holder, cst.Call) else holder.elements
    if any(map(owner, items)) and not vendors.is_deliberate(edits.file, holder):
        edits.need(ONLY_ON)
        edits.update(holder, change)


def _name(item: Any) -> str:
    if isinstance(item, cst.Arg):
        return item.keyword.value if item.keyword else ""
    return str(syntax.literal(item.key)) if isinstance(item, cst.DictElement) else ""


def _option(item: Any) -> str:
    value = _RENAMED_MODES.get(str(syntax.literal(item.value)), syntax.code(item.value))
    return f"{_RENAMED_OPTIONS.get(_name(item), _name(item))}={value}"
