"""What a launch passes to its kernel, and its grid, as symbolic values that can be compared."""

from collections.abc import Mapping
from dataclasses import dataclass

import libcst as cst

from xeforge.facts import Launch
from xeforge.source import syntax
from xeforge.source.dataflow import Dataflow
from xeforge.source.file import Site, SourceFile
from xeforge.source.host import Host, grid_function
from xeforge.source.options import entries
from xeforge.source.symbolic import Poly, Symbol, of


def passed_arguments(file: SourceFile, site: Site, launch: Launch | None) -> dict[str, cst.BaseExpression]:
    """The site's arguments, with `*x.stride()`, `*x.shape` and `**tiles` written out where they are known."""
    arguments, parameters = site.arguments, iter(site.kernel.parameters)
    for given in (each for each in site.call.args if not each.keyword and each.star != "**"):
        values = _unpacked(given.value, arguments, launch) if given.star else [given.value]
        if not values:
            break
        arguments.update((name, value) for value, name in zip(values, parameters, strict=False))
    for options in (each.value for each in site.call.args if each.star == "**"):
        for key in entries(file, options) or ():
            arguments[key] = syntax.expression(f'{syntax.code(syntax.operand(options))}["{key}"]')
    return arguments


def _unpacked(
    node: cst.BaseExpression, arguments: Mapping[str, cst.BaseExpression], launch: Launch | None
) -> list[cst.BaseExpression]:
    match node:
        case cst.Subscript(whole, [cst.SubscriptElement(cst.Slice(lower, upper, None))]):
            ends = [None if end is None else syntax.literal(end, end) for end in (lower, upper)]
            is_fixed = all(isinstance(end, int | None) for end in ends)
            return _unpacked(whole, arguments, launch)[slice(*ends)] if is_fixed else []
    for name, facts in launch.tensors.items() if launch else ():
        tensor = syntax.dotted(arguments.get(name, node))
        spellings = {
            f"{tensor}.stride()": f"{tensor}.stride({{}})",
            f"{tensor}.shape": f"{tensor}.shape[{{}}]",
        }
        if each := spellings.get(syntax.canonical(node)):
            return [syntax.expression(each.format(axis)) for axis in range(len(facts.shape))]
    return []


@dataclass(frozen=True)
class Grid:
    site: Site
    host: Host
    holder: cst.CSTNode  # the grid as written: a tuple, or a function of `meta` that returns one
    node: cst.Tuple | cst.List  # that tuple
    sizes: tuple[Poly, ...]
    parameters: Mapping[Symbol, Poly]  # each of the kernel's, in the same terms as `sizes`

    @property
    def elements(self) -> list[cst.BaseExpression]:
        return [element.value for element in self.node.elements]

    @property
    def is_shared(self) -> bool:
        """Whether anything but this launch may read the variable that holds it."""
        name, file = self.site.grid, self.host.file
        others = (
            [use for use, written in file.uses_of(name) if not written] if isinstance(name, cst.Name) else []
        )
        return any(_held(self.host, use) in (self.holder, None) for use in others if use is not name)

    def can_name(self, node: cst.BaseExpression) -> bool:
        """Whether every variable in the expression exists where the grid is written."""
        place = (
            self.site.statement if self.holder is self.site.grid else self.host.file.statement_of(self.holder)
        )
        return syntax.names_read(node) <= self.host.steps[place].variables.keys()

    def on_host(self, *values: Poly) -> tuple[Poly, ...]:
        return tuple(value.substitute(self.parameters) for value in values)

    def has_size(self, axis: int, count: Poly) -> bool:
        """Whether an axis has `count` programs, a value in the kernel's terms, whatever the call."""
        return self.sizes[axis : axis + 1] == self.on_host(count)


def grids_of(file: SourceFile, flow: Dataflow) -> tuple[Grid, ...]:
    """One for each use of the kernel, or none at all if any of them cannot be read."""
    sites = file.sites_of(flow.kernel)
    grids = tuple(grid for site in sites if (grid := _grid_of(Host(file, site.function), site, flow)))
    return grids if len(grids) == len(sites) and file.only_launched(flow.kernel) else ()


def _grid_of(host: Host, site: Site, flow: Dataflow) -> Grid | None:
    if not host.follows(site):
        return None
    holder = _held(host, site.grid) if isinstance(site.grid, cst.Name) else site.grid
    function = grid_function(holder) if holder else None
    node, sizes = function[1] if function else holder, host.grid(site)
    if holder is None or sizes is None or not isinstance(node, cst.Tuple | cst.List):
        return None
    values = host.arguments(site) | {name: of(size) for name, size in flow.constants.items()}
    for rule in syntax.find(site.kernel.heuristics, cst.DictElement) if site.kernel.heuristics else ():
        if formula := grid_function(rule.value):
            values[syntax.literal(rule.key)] = host.value(
                formula[1], site.statement, host.meta(site, formula[0])
            )
    return Grid(site, host, holder, node, sizes, {Symbol(name): value for name, value in values.items()})


def _held(host: Host, name: cst.Name) -> cst.CSTNode | None:
    """The expression or function behind a variable of the host function, where it is read."""
    step = host.steps.get(host.file.statement_of(name))
    return step.definitions.get(name.value) if step else None
