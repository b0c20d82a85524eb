"""Flags such as `EVEN_K`, which let a kernel drop its masks when a tile divides its axis."""

import itertools
from dataclasses import replace

import libcst as cst

from xeforge.rewrites.each_kernel import Study
from xeforge.source import syntax
from xeforge.source.dataflow import Dataflow
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.host import Host, grid_function
from xeforge.source.launch_edits import drop_arguments
from xeforge.source.ordering import condition
from xeforge.source.symbolic import ZERO, Symbol, apply, conjuncts, of
from xeforge.source.tiles import unbounded_tiles


def without_even_paths(flow: Dataflow) -> tuple[Dataflow, set[str]]:
    """Without the accesses behind flags that the kernel's heuristics work out anew for every tile.

    Also gives the tiles that must stay: those that a flag tests or its accesses leave unmasked, but not both.
    """
    rules = syntax.find(flow.kernel.heuristics, cst.DictElement) if flow.kernel.heuristics else ()
    flags = {
        of(Symbol(syntax.literal(rule.key))): tiles
        for rule in rules
        if (formula := grid_function(rule.value)) and (tiles := _dividing(formula[1]))
    }
    kept, held, tested, unmasked = [], set(), set(), set()
    for access in flow.accesses:
        tests = (test for test, holds in map(condition, access.conditions) if holds)
        if even := {tile for test in tests for flag in conjuncts(test) for tile in flags.get(flag, ())}:
            held |= unbounded_tiles(access) - even
            unmasked |= unbounded_tiles(access)
            tested |= even
        else:
            kept.append(access)
    return replace(flow, accesses=tuple(kept)), held | (tested - unmasked)


def _dividing(node: cst.BaseExpression) -> set[str]:
    """The tiles that divide a size wherever a formula such as `args["K"] % args["BLOCK_K"] == 0` holds."""
    match node:
        case cst.BooleanOperation(operator=cst.And()):
            return _dividing(node.left) | _dividing(node.right)
        case cst.Comparison(cst.BinaryOperation(_, cst.Modulo(), divisor), [only]):
            if isinstance(only.operator, cst.Equal) and syntax.literal(only.comparator) == 0:
                return _factors(divisor)
    return set()


def _factors(node: cst.BaseExpression) -> set[str]:
    match node:
        case cst.BinaryOperation(left, cst.Multiply(), right):
            return _factors(left) | _factors(right)
        case cst.Subscript(slice=[cst.SubscriptElement(cst.Index(cst.SimpleString() as key))]):
            return {key.raw_value}
    return set()


def derive_flags(study: Study) -> Edits:
    """Moves each `size % TILE == 0` that the host passes into heuristics, where it follows the tile."""
    file, kernel = study.file, study.kernel
    edits, sites = Edits(file), file.sites_of(kernel)
    hosts = {site: Host(file, site.function) for site in sites}
    if kernel.heuristics or kernel.autotune or not all(hosts[site].follows(site) for site in sites):
        return edits
    passed = [host.arguments(site) for site, host in hosts.items()]
    named = [name for name in kernel.parameters if all(name in site.bound for site in sites)]
    rules = []
    for flag in (name for name in named if passed[0][name].arguments_of("Equal")):
        if not all(_only_branches(file, read) for read in file.reads(flag, kernel.node)):
            continue
        pairs = [
            (size, tile)
            for size, tile in itertools.product(named, kernel.constexprs.intersection(named))
            if all(each[flag] == apply("Equal", apply("%", each[size], each[tile]), ZERO) for each in passed)
        ]
        if len(pairs) > 1:  # tiles of one size have one value, so the text must tell them apart
            pairs = [pair for pair in pairs if _is_spelt_with(file, sites[0].arguments, flag, pair[1])]
        if len(pairs) == 1:
            rules.append((flag, '"{}": lambda args: args["{}"] % args["{}"] == 0'.format(flag, *pairs[0])))
    if rules:
        table = ", ".join(text for _, text in rules)
        new = cst.Decorator(syntax.expression(f"{edits.spell('triton.heuristics')}({{{table}}})"))
        edits.update(kernel.node, lambda node: node.with_changes(decorators=[new, *node.decorators]))
        for site in sites:
            drop_arguments(edits, site, {site.bound[flag] for flag, _ in rules})
    return edits


def _only_branches(file: SourceFile, read: cst.Name) -> bool:
    branch = file.statement_of(read)
    return isinstance(branch, cst.If) and read in syntax.walk(branch.test)


def _is_spelt_with(file: SourceFile, arguments: dict[str, cst.BaseExpression], flag: str, tile: str) -> bool:
    return syntax.dotted(arguments[tile]) in syntax.names_read(file.value_of(arguments[flag]))
