"""Puts a kernel behind `@triton.autotune`, and takes what the configs now set out of its launches."""

import dataclasses
import json
from collections.abc import Sequence

import libcst as cst

from xeforge.facts import Config, Scalar, TensorFacts, Vendor
from xeforge.rewrites.tuning.grids import TiledGrid
from xeforge.rewrites.tuning.knobs import Knobs, is_vendor_option
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.launch_edits import drop_arguments
from xeforge.source.snippets import TUNED_FOR, TUNED_FOR_VENDOR, WITH_TILES, autotune_code
from xeforge.source.symbolic import Symbol
from xeforge.source.tiles import sweeps_of

Tiles = dict[str, Scalar]

_SET_BY_CONFIG = ("num_warps", "num_stages", "num_ctas", "maxnreg", "grf_mode", "warp_size")


def install(knobs: Knobs, configs: Sequence[Config], vendor: Vendor) -> Edits:
    kernel, edits = knobs.study.kernel, Edits(knobs.study.file)
    edits.need_import("torch")
    edits.need_import("triton")
    text = autotune_code(
        vendor, configs, dataclasses.replace(knobs.current, options={}), _key(knobs), _read_and_written(knobs)
    )
    [decorator] = syntax.find(syntax.statements(f"{text}def kernel(): pass")[0], cst.Decorator)
    if kernel.autotune:
        merged = _merged(edits, kernel.autotune.decorator, decorator.decorator, knobs.passed)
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


def _merged(edits: Edits, old: cst.BaseExpression, new: cst.BaseExpression, tiles: Tiles) -> cst.Call:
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
    settings = {each.keyword.value: each for each in new.args if each.keyword}
    for given in (each for each in old.args if each.keyword and each.keyword.value != "configs"):
        name = syntax.code(given.keyword or given)
        if name != "key" or syntax.literal(given.value) is None:
            settings[name] = syntax.keyword(name, given.value)
    if "reset_to_zero" in settings and syntax.argument(old, None, "restore_value") is None:
        settings.pop("restore_value", None)
    return syntax.with_arguments(new, list(settings.values()))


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
    """The sizes, the switches that choose between the kernel's paths, and what the user had asked for."""
    flow, kernel = knobs.study.flow, knobs.study.kernel
    deciding = [sweep.extent for access in flow.accesses for sweep in sweeps_of(access)]
    deciding += [lane.size for access in flow.accesses for lane in access.address.lanes]
    deciding += [loop.span for loop in flow.loops if loop.span]
    switches = [condition for access in flow.accesses for condition in access.conditions]
    names = {atom.name for value in deciding for atom in value.all_atoms if isinstance(atom, Symbol)}
    names |= {name for name in kernel.constexprs if any(Symbol(name) in each.all_atoms for each in switches)}
    if kernel.autotune and isinstance(kernel.autotune.decorator, cst.Call):
        names.update(syntax.literal(syntax.argument(kernel.autotune.decorator, 1, "key"), ()))
    names -= {*knobs.current.tiles, *knobs.launches[0].tensors}
    return [name for name in kernel.parameters if name in names and not kernel.derives(name)]


def _read_and_written(knobs: Knobs) -> list[str]:
    """Tensors that a second run would find changed, under whichever parameter it reads them."""
    flow, launches = knobs.study.flow, knobs.study.launches
    # An optional tensor that is left out is reached by no access, so it casts no doubt on the others.
    absent = {Symbol(name) for name, value in launches[0].scalars.items() if value is None}
    made = [each for each in flow.accesses if each.pointer or absent.isdisjoint(each.address.all_atoms)]
    reading = {access.pointer for access in made if access.kind != "store"}
    writing = {access.pointer for access in made if access.kind != "load"}
    unknown = not flow.complete or None in writing
    restored = set()
    for launch in launches:
        read = [each for name, each in launch.tensors.items() if name in reading or None in reading]
        restored |= {
            name
            for name, each in launch.tensors.items()
            if unknown or (name in writing and any(_may_be_one(each, other) for other in read))
        }
    always = [name for name in flow.kernel.parameters if all(name in each.tensors for each in launches)]
    return [name for name in always if name in restored]


def _may_be_one(written: TensorFacts, read: TensorFacts) -> bool:
    """A caller who passed two tensors alike may next pass one for both, as in `out=x`."""
    are_alike = (written.shape, written.dtype) == (read.shape, read.dtype)
    return written.buffer == read.buffer or (are_alike and written.role == read.role == "input")
