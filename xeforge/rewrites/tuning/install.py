"""Puts a kernel behind `@triton.autotune`, and takes what the configs now set out of its launches."""

import dataclasses
import json
from collections.abc import Sequence

import libcst as cst

from xeforge.facts import Config, Scalar, Vendor
from xeforge.rewrites.tuning.grids import TiledGrid
from xeforge.rewrites.tuning.knobs import Knobs, is_vendor_option
from xeforge.rewrites.tuning.restoring import to_restore
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import Kernel
from xeforge.source.launch_edits import drop_arguments
from xeforge.source.snippets import TUNED_FOR, TUNED_FOR_VENDOR, WITH_TILES, autotune_code
from xeforge.source.symbolic import Symbol
from xeforge.source.tiles import sweeps_of

Tiles = dict[str, Scalar]

_AUTOTUNE_PARAMETERS = ("configs", "key", "prune_configs_by", "reset_to_zero", "restore_value")
_SET_BY_CONFIG = ("num_warps", "num_stages", "num_ctas", "maxnreg", "grf_mode", "warp_size")


def install(knobs: Knobs, configs: Sequence[Config], vendor: Vendor) -> Edits:
    kernel, edits = knobs.study.kernel, Edits(knobs.study.file)
    edits.need_import("torch")
    edits.need_import("triton")
    elsewhere = dataclasses.replace(knobs.current, options={})
    text = autotune_code(vendor, configs, elsewhere, _key(knobs), to_restore(knobs.study))
    [decorator] = syntax.find(syntax.statements(f"{text}def kernel(): pass")[0], cst.Decorator)
    if kernel.autotune:
        merged = _merged(edits, kernel.autotune.decorator, decorator.decorator, knobs.passed, vendor)
        edits.replace(kernel.autotune.decorator, _pruned_elsewhere(merged, vendor))
    else:
        edits.need(TUNED_FOR)
        edits.update(kernel.node, lambda node: node.with_changes(decorators=[decorator, *node.decorators]))
    chosen = {*knobs.current.tiles, *(each for each in _SET_BY_CONFIG if each not in kernel.parameters)}
    for site, host in knobs.hosts.items():
        passed = {name: sweeps for name, sweeps in knobs.tiles.items() if name in knobs.passed}
        TiledGrid(host, site, passed, edits.spell("triton.cdiv")).install(edits)
        dropped = {given for name, given in site.bound.items() if name in chosen}
        drop_arguments(edits, site, {*dropped, *filter(is_vendor_option, site.call.args)})
    return edits


def _merged(
    edits: Edits, old: cst.BaseExpression, new: cst.BaseExpression, tiles: Tiles, vendor: Vendor
) -> cst.Call:
    """The user's other settings stay, and so does what other vendors' GPUs were given."""
    assert isinstance(old, cst.Call) and isinstance(new, cst.Call)
    before, after = (syntax.argument(each, 0, "configs") for each in (old, new))
    assert before is not None and isinstance(after, cst.Call)
    if isinstance(before, cst.Call) and syntax.dotted(before.func) in (TUNED_FOR.name, TUNED_FOR_VENDOR.name):
        function, others = before.func, before.args[-1].with_changes(comma=after.args[-1].comma)
    else:
        function = cst.Name(edits.need(TUNED_FOR_VENDOR))
        deeper = syntax.expression(syntax.code(before).replace("\n", "\n    "))
        others = syntax.keyword("others", deeper).with_changes(comma=after.args[-1].comma)
    others = others.with_changes(value=_also_setting(edits, others.value, tiles)) if tiles else others
    new = syntax.replaced(new, {after: after.with_changes(func=function, args=[*after.args[:-1], others])})
    ours, theirs = {each.keyword.value: each for each in new.args if each.keyword}, _settings(old)
    settings = ours | theirs | {"configs": ours["configs"]}
    # A key that is already chosen by vendor is no literal, and stays.
    key = theirs["key"].value
    if syntax.literal(key) is not None and (longer := _extended(key, _names(ours["key"]))) is not key:
        test = syntax.expression(f"torch.{vendor}.is_available()")
        settings["key"] = ours["key"].with_changes(value=cst.IfExp(test, longer, key))
    if restored := settings.pop("restore_value", None):
        zeroed = _names(theirs.get("reset_to_zero"))
        wanted = [name for name in _names(ours.get("restore_value")) if name not in zeroed]
        own = theirs["restore_value"].value if "restore_value" in theirs else syntax.expression("[]")
        if syntax.literal(names := _extended(own, wanted)) != []:
            settings["restore_value"] = restored.with_changes(value=names)
    return syntax.with_arguments(new, [*settings.values(), *(each for each in old.args if each.star == "**")])


def _settings(autotune: cst.Call) -> dict[str, cst.Arg]:
    placed = zip(_AUTOTUNE_PARAMETERS, (each for each in autotune.args if not each.keyword), strict=False)
    named = [(name, each) for name, each in placed if not each.star]
    named += [(each.keyword.value, each) for each in autotune.args if each.keyword]
    return {name: syntax.keyword(name, each.value) for name, each in named}


def _names(setting: cst.Arg | None) -> list[str]:
    return list(syntax.literal(setting.value) or ()) if setting else []


def _extended(names: cst.BaseExpression, more: Sequence[str]) -> cst.BaseExpression:
    """The author's list with those names that it lacks."""
    if (own := syntax.literal(names, names)) is not names:
        lacking = [name for name in more if name not in (own or ())]
        return syntax.expression(json.dumps([*(own or ()), *lacking])) if lacking else names
    listed = [syntax.literal(each.value) for each in getattr(names, "elements", ())]
    added = ", ".join(f'"{name}"' for name in more if name not in listed)
    return syntax.expression(f"[*{syntax.code(syntax.operand(names))}, {added}]") if added else names


def _pruned_elsewhere(autotune: cst.Call, vendor: Vendor) -> cst.Call:
    """The author's pruning is for the author's configs. Of the tuned ones it might leave none."""
    pruning, test = syntax.argument(autotune, None, "prune_configs_by"), f"torch.{vendor}.is_available()"
    if pruning is None or (isinstance(pruning, cst.IfExp) and syntax.code(pruning.test) == test):
        return autotune
    choice = cst.IfExp(syntax.expression(test), cst.Name("None"), pruning)
    return syntax.replaced(autotune, {pruning: choice})


def _also_setting(edits: Edits, configs: cst.BaseExpression, tiles: Tiles) -> cst.BaseExpression:
    """The other vendors' list of configs, or their one config, with the tiles that their launch loses."""
    match configs:
        case cst.Call(args=[cst.Arg(cst.Dict() as own), *_]) if (
            edits.file.qualified(configs) == "triton.Config"
        ):
            more = cst.ensure_type(syntax.expression(json.dumps(tiles)), cst.Dict).elements
            return syntax.replaced(configs, {own: own.with_changes(elements=[*own.elements, *more])})
    keywords = ", ".join(f"{name}={value}" for name, value in tiles.items())
    return syntax.expression(f"{edits.need(WITH_TILES)}({syntax.code(configs)}, {keywords})")


def _key(knobs: Knobs) -> list[str]:
    """The sizes, and the switches that choose between the kernel's paths.

    An author's key says which sizes are worth tuning for. Only constexprs join it: they decide what builds.
    """
    flow, kernel = knobs.study.flow, knobs.study.kernel
    deciding = [sweep.extent for access in flow.accesses for sweep in sweeps_of(access)]
    deciding += [lane.size for access in flow.accesses for lane in access.address.lanes]
    deciding += [loop.span for loop in flow.loops if loop.span]
    switches = [condition for access in flow.accesses for condition in access.conditions]
    names = {atom.name for value in deciding for atom in value.all_atoms if isinstance(atom, Symbol)}
    names |= {name for name in kernel.constexprs if any(Symbol(name) in each.all_atoms for each in switches)}
    names -= {*knobs.current.tiles, *knobs.launches[0].tensors, *_unspecialised(kernel)}
    names &= kernel.constexprs if kernel.autotune else names
    return [name for name in kernel.parameters if name in names and not kernel.derives(name)]


def _unspecialised(kernel: Kernel) -> list[str]:
    """The sizes that the author expects to change from call to call, and wants no new build for."""
    calls = (each.decorator for each in kernel.node.decorators if isinstance(each.decorator, cst.Call))
    lists = (syntax.literal(syntax.argument(call, None, "do_not_specialize")) or () for call in calls)
    return [kernel.parameters[each] if isinstance(each, int) else each for names in lists for each in names]
