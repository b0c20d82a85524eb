"""Launch options that only one vendor's compiler knows, or that Triton has renamed or dropped."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import libcst as cst

from xeforge.facts import Scalar
from xeforge.rewrites.portable import vendors
from xeforge.rewrites.portable.branches import is_reached
from xeforge.rewrites.portable.conditions import returned
from xeforge.rewrites.portable.hazard import Hazard, Mend, replacing
from xeforge.rewrites.portable.helpers import ONLY_ON, ONLY_ON_AMD
from xeforge.rewrites.portable.versions import is_for_older_releases
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.snippets import TUNED_FOR, TUNED_FOR_VENDOR

Holder = cst.Call | cst.Dict | cst.Assign  # a launch, a config, a dictionary or `options["name"] = value`

_OWNERS = {
    **dict.fromkeys(("maxnreg", "num_ctas", "launch_pdl", "ptx_options", "ptx_version"), "cuda"),
    # NVIDIA's compiler takes the name warp_size, but only 32 is right there.
    **dict.fromkeys(("grf_mode", "warp_size"), "xpu"),
    **dict.fromkeys(("waves_per_eu", "matrix_instr_nonkdim", "kpack"), "hip"),
}
_DROPPED = frozenset(
    {"stream", "device", "device_type", "cluster_dims", "optimize_epilogue", "enable_persistent"}
    | {"enable_warp_specialization", "num_consumer_groups", "num_buffers_warp_spec"}
    | {"reg_dec_producer", "reg_inc_consumer"}
)
# Intel's back end changed these spellings in Triton 3.6.
_RENAMED_MODES: dict[Scalar, str] = {"small": "128", "large": "256", 128: "128", 256: "256"}
_RENAMED_OPTIONS = {"threads_per_warp": "warp_size"}


def foreign_options(file: SourceFile) -> Iterator[Hazard]:
    for holder, parameters in holders(file).items():
        foreign = {
            name: item
            for name, item in items(holder).items()
            if name in _OWNERS
            and name not in parameters
            and not (name == "num_ctas" and syntax.literal(item.value) == 1)
            and not (name == "maxnreg" and syntax.code(item.value) == "None" and _is_config(file, holder))
            and any(is_reached(file, holder, vendor) for vendor in vendors.VENDORS if vendor != _OWNERS[name])
        }
        mend = functools.partial(_guard, holder=holder, names=frozenset(foreign))
        for name, item in foreign.items():
            for vendor in vendors.VENDORS:
                rule = "single-cta" if name == "num_ctas" else f"foreign-options-on-{vendor}"
                if vendor != _OWNERS[name] and is_reached(file, holder, vendor):
                    yield Hazard(rule, item, f"`{name}` is passed on every vendor's GPU.", mend)


def _guard(edits: Edits, holder: Holder, names: frozenset[str]) -> None:
    guards = []
    for owner in (*vendors.VENDORS, "hip"):
        owned = {
            name: item for name, item in items(holder).items() if name in names and _OWNERS[name] == owner
        }
        if options := ", ".join(f"{name}={syntax.code(item.value)}" for name, item in owned.items()):
            start = (
                f"{edits.need(ONLY_ON_AMD)}(" if owner == "hip" else f"{edits.need(ONLY_ON)}(torch.{owner}, "
            )
            guards.append(syntax.expression(f"{start}{options})"))
    if isinstance(holder, cst.Assign):
        options = syntax.code(holder.targets[0].target.value)  # type: ignore[attr-defined]
        edits.replace(holder, cst.Expr(syntax.expression(f"{options}.update({syntax.code(guards[0])})")))
    else:
        edits.update(holder, lambda node: _rebuilt(node, names, guards))


def _rebuilt(holder: Any, without: frozenset[str], added: Sequence[cst.BaseExpression] = ()) -> Any:
    if isinstance(holder, cst.Call):
        kept = [each for each in holder.args if _name(each) not in without]
        return syntax.with_arguments(holder, [*kept, *(cst.Arg(each, star="**") for each in added)])
    kept = [each for each in holder.elements if _name(each) not in without]
    elements = [*kept, *map(cst.StarredDictElement, added)]
    # Each place keeps the comma, and so the line break, that it had.
    commas = [each.comma for each in holder.elements[: len(elements) - 1]]
    commas += [cst.MaybeSentinel.DEFAULT] * (len(elements) - 1 - len(commas)) + [holder.elements[-1].comma]
    return holder.with_changes(
        elements=[each.with_changes(comma=comma) for each, comma in zip(elements, commas, strict=False)]
    )


def renamed_options(file: SourceFile) -> Iterator[Hazard]:
    guarded = (node for node in file.find(cst.Call) if syntax.dotted(node.func) == ONLY_ON.name)
    for holder in (*holders(file), *guarded):
        for name, item in items(holder).items():
            value = file.value_of(item.value) if name == "grf_mode" else None
            mode = syntax.literal(value)
            if (
                value
                and isinstance(mode, str | int)
                and mode in _RENAMED_MODES
                and not is_for_older_releases(file, value)
            ):
                cause = f"grf_mode is {mode!r}, which Triton 3.6 and later spell '{_RENAMED_MODES[mode]}'."
                yield Hazard("grf-mode-values", value, cause, replacing(value, f'"{_RENAMED_MODES[mode]}"'))
            elif (
                name in _RENAMED_OPTIONS
                and name not in holders(file).get(holder, ())
                and not is_for_older_releases(file, item)
            ):
                key, new = _key(item), _RENAMED_OPTIONS[name]
                mend = replacing(key, new if isinstance(key, cst.Name) else f'"{new}"')
                yield Hazard("removed-triton-api", item, f"`{name}` has been `{new}` since Triton 3.6.", mend)


def present_spelling(option: str, value: Scalar) -> Scalar:
    return _RENAMED_MODES.get(value, value) if option == "grf_mode" else value


def dropped_options(file: SourceFile) -> Iterator[Hazard]:
    for holder, parameters in holders(file).items():
        found = {name: item for name, item in items(holder).items() if name in _DROPPED - parameters}
        needless = frozenset(name for name, item in found.items() if _is_needless(file, name, item.value))
        mend: Mend = functools.partial(_drop, holder=holder, names=needless)
        for name, item in found.items():
            if not is_for_older_releases(file, item):
                cause = f"`{name}` is no longer a launch option."
                yield Hazard("removed-triton-api", item, cause, mend if name in needless else None)


def _is_needless(file: SourceFile, name: str, value: cst.BaseExpression) -> bool:
    """A launch now goes to the current stream, so naming another one cannot just be left out."""
    words = {each.value for each in syntax.find(file.value_of(value), cst.Name)}
    words |= {file.imports.get(word, "").rpartition(".")[2] for word in words}
    current = {"None", "current_stream", "get_current_stream", "get_cuda_stream", "_cuda_getCurrentRawStream"}
    return name != "stream" or bool(words & current)


def _drop(edits: Edits, holder: Holder, names: frozenset[str]) -> None:
    if isinstance(holder, cst.Assign):
        edits.remove(edits.file.statement_of(holder))
    else:
        edits.update(holder, lambda node: _rebuilt(node, names))


def warp_specialisation(file: SourceFile) -> Iterator[Hazard]:
    for call in (call for kernel in file.kernels.values() for call in file.tl_calls(kernel.node, "range")):
        asked = syntax.argument(call, None, "warp_specialize")
        if asked and syntax.literal(asked) is True and is_reached(file, call, "xpu"):
            mend = replacing(asked, lambda edits: f"{edits.spell('triton.language.target_info')}.is_cuda()")
            yield Hazard("no-warp-specialisation", asked, "The loop is specialised on every GPU.", mend)


def names_amd_option(file: SourceFile, code: cst.CSTNode) -> bool:
    """Whether some code, or a function that it names, sets an option of AMD's compiler."""
    functions = (file.parent(write) for name in syntax.names_read(code) for write in file.writes(name))
    places = {code, *(each for each in functions if isinstance(each, cst.FunctionDef))}
    return any(
        not places.isdisjoint(file.ancestors(holder)) and "hip" in map(_OWNERS.get, items(holder))
        for holder in holders(file)
    )


@functools.lru_cache(maxsize=2)
def holders(file: SourceFile) -> dict[Holder, frozenset[str]]:
    """Whatever holds launch options, and the names in it that are a kernel's own parameters."""
    declared = frozenset(name for kernel in file.kernels.values() for name in kernel.parameters)
    parameters = {site.call: frozenset(site.kernel.parameters) for site in file.sites}
    found: dict[Holder, frozenset[str]] = {}
    for call in file.find(cst.Call):
        sources = [each.value for each in call.args if each.star == "**"]
        runs = isinstance(call.func, cst.Attribute) and call.func.attr.value in ("run", "warmup")
        if runs and (kernel := file.kernels.get(syntax.dotted(call.func.value) or "")):  # type: ignore[attr-defined]
            found[call] = own = frozenset(kernel.parameters)
        elif isinstance(call.func, cst.Subscript):
            # Whatever else is subscripted and called may well take a `device` or a `stream`.
            found[call] = own = parameters.get(call, _DROPPED)
        elif _is_config(file, call) and not tuned_for(file, call):
            found[call], own = frozenset(), declared
            sources += filter(None, [syntax.argument(call, 0, "kwargs")])
        else:
            continue
        found |= {holder: own for source in sources for holder in _dictionaries(file, source)}
    return found


def _is_config(file: SourceFile, node: cst.CSTNode) -> bool:
    name = file.qualified(node) or ""
    return isinstance(node, cst.Call) and name.startswith("triton.") and name.endswith(".Config")


def tuned_for(file: SourceFile, config: cst.Call) -> set[str]:
    """The vendor that a result keeps this config to, if any."""
    below: cst.CSTNode = config
    for above in file.ancestors(config):
        if isinstance(above, cst.Call) and syntax.dotted(above.func) in (
            TUNED_FOR.name,
            TUNED_FOR_VENDOR.name,
        ):
            return vendors.mentioned(above.args[0]) if below in above.args[1:2] else set()
        below = above
    return set()


def _dictionaries(file: SourceFile, node: cst.BaseExpression, depth: int = 0) -> Iterator[Holder]:
    """The places where the items of a dictionary are written."""
    inner: Callable[[cst.BaseExpression], Iterator[Holder]] = functools.partial(
        _dictionaries, file, depth=depth + 1
    )
    match node:
        case _ if depth > 4:
            pass
        case cst.Dict() | cst.Call(func=cst.Name("dict")):
            yield node
        case cst.IfExp():
            yield from (*inner(node.body), *inner(node.orelse))
        case cst.Call() if result := returned(file, node):
            yield from inner(result)
        case cst.Name():
            for use, _ in file.uses_of(node):
                match small := syntax.simple(file.statement_of(use)):
                    case cst.Assign(targets=[cst.AssignTarget(target=target)]) if target is use:
                        yield from inner(small.value)
                    case cst.Assign(targets=[cst.AssignTarget(target=cst.Subscript(value=owner))]) if (
                        owner is use
                    ):
                        yield small


def items(holder: Holder) -> dict[str, Any]:
    """By name: each has the option's `value`."""
    parts: Sequence[Any] = [holder]
    if not isinstance(holder, cst.Assign):
        parts = holder.args if isinstance(holder, cst.Call) else holder.elements
    return {name: part for part in parts if (name := _name(part))}


def _key(item: Any) -> Any:
    if isinstance(item, cst.Assign):
        return getattr(item.targets[0].target.slice[0].slice, "value", None)  # type: ignore[attr-defined]
    return item.keyword if isinstance(item, cst.Arg) else getattr(item, "key", None)


def _name(item: Any) -> str:
    key = _key(item)
    if isinstance(key, cst.SimpleString):
        return key.raw_value
    return key.value if key and isinstance(item, cst.Arg) else ""
