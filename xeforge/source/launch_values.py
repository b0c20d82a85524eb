"""What a launch passes to its kernel, and its grid, as symbolic values that can be compared."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import libcst as cst

from xeforge.facts import Launch
from xeforge.source import syntax
from xeforge.source.dataflow import Dataflow
from xeforge.source.expressions import arithmetic
from xeforge.source.file import Kernel, Site, SourceFile
from xeforge.source.symbolic import Poly, Symbol, apply, of


def passed_arguments(file: SourceFile, site: Site, launch: Launch | None) -> dict[str, cst.BaseExpression]:
    """The site's arguments, with `*x.stride()`, `*x.shape` and `**tiles` written out where they are known."""
    arguments, parameters = site.arguments, iter(site.kernel.parameters)
    for given in (each for each in site.call.args if not each.keyword and each.star != "**"):
        values = _unpacked(given.value, arguments, launch) if given.star else [given.value]
        if not values:
            break
        arguments.update((name, value) for value, name in zip(values, parameters, strict=False))
    for given in (each.value for each in site.call.args if each.star == "**"):
        for key in _keys(file.value_of(given)):
            arguments[key] = syntax.expression(f'{syntax.code(syntax.operand(given))}["{key}"]')
    return arguments


def _keys(node: cst.BaseExpression) -> list[str]:
    match node:
        case cst.Dict():
            keys = [syntax.literal(each.key) for each in node.elements if isinstance(each, cst.DictElement)]
            return [key for key in keys if isinstance(key, str) and key.isidentifier()]
        case cst.Call(func=cst.Name(value="dict")):
            return [each.keyword.value for each in node.args if each.keyword]
    return []


def _unpacked(
    node: cst.BaseExpression, arguments: Mapping[str, cst.BaseExpression], launch: Launch | None
) -> list[cst.BaseExpression]:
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
    node: cst.Tuple | cst.List  # as written: on its own, or as what a function of `meta` returns
    holder: cst.CSTNode  # that function, or else `node` again
    meta: str | None  # the function's parameter
    sizes: tuple[Poly, ...]
    parameters: Mapping[Symbol, Poly]  # each of the kernel's, in the same terms as `sizes`

    @property
    def elements(self) -> list[cst.BaseExpression]:
        return [element.value for element in self.node.elements]

    def on_host(self, *values: Poly) -> tuple[Poly, ...]:
        return tuple(value.substitute(self.parameters) for value in values)

    def has_size(self, axis: int, count: Poly) -> bool:
        """Whether an axis has `count` programs, a value in the kernel's terms, whatever the call."""
        return self.sizes[axis : axis + 1] == self.on_host(count)


def _grid_of(
    file: SourceFile, site: Site, launch: Launch | None, constants: Mapping[str, int]
) -> Grid | None:
    """None unless the grid is a plain tuple, or a function that returns one, written beside the launch."""
    holder: cst.CSTNode = site.grid
    if isinstance(holder, cst.Name):
        holder = reaching_value(file, holder, holder) or holder
    meta, body = _function(holder) or ((), holder)
    if not isinstance(body, cst.Tuple | cst.List) or any(
        isinstance(each, cst.StarredElement) for each in body.elements
    ):
        return None
    inline = holder is site.grid
    if not inline and file.enclosing(holder, cst.FunctionDef) is not site.function:
        return None
    host, arguments = _Host(file), passed_arguments(file, site, launch)
    if not (site.starred or site.kernel.autotune or site.kernel.heuristics):
        arguments = site.kernel.defaults | arguments
    parameters = {
        Symbol(name): host.value(arguments[name], site.call) if name in arguments else of(Symbol(f"<{name}>"))
        for name in site.kernel.parameters
    }
    for name, (arguments_name, formula) in _heuristics(site.kernel).items():
        parameters[Symbol(name)] = host.value(formula, site.call, _by_key(arguments_name, parameters))
    parameters |= {Symbol(name): of(value) for name, value in constants.items()}
    local = _by_key(meta, parameters)
    when = site.call if meta or inline else body
    sizes = tuple(host.value(each.value, when, local) for each in body.elements)
    return Grid(site, body, holder, next(iter(meta), None), sizes, parameters)


def _by_key(names: tuple[str, ...], parameters: Mapping[Symbol, Poly]) -> dict[str, Poly]:
    return {f"{name}[{symbol.name!r}]": value for name in names for symbol, value in parameters.items()}


def _heuristics(kernel: Kernel) -> dict[str, tuple[tuple[str, ...], cst.BaseExpression]]:
    entries = syntax.find(kernel.heuristics, cst.DictElement) if kernel.heuristics else []
    return {syntax.literal(each.key): function for each in entries if (function := _function(each.value))}


def grids_of(file: SourceFile, flow: Dataflow, launch: Launch | None) -> tuple[Grid, ...]:
    """One for each use of the kernel, or none at all if any of them cannot be read."""
    sites = file.sites_of(flow.kernel)
    grids = tuple(grid for site in sites if (grid := _grid_of(file, site, launch, flow.constants)))
    return grids if len(grids) == len(sites) and file.only_launched(flow.kernel) else ()


def bound_before(file: SourceFile, node: cst.BaseExpression, grid: Grid) -> bool:
    """Whether every variable in the expression exists where the grid is written."""
    place = grid.node if file.parent(grid.node) else grid.site.call
    return all(_Host(file).version(name, place) for name, _ in syntax.variables(node))


def reaching_value(file: SourceFile, name: cst.Name, when: cst.CSTNode) -> cst.CSTNode | None:
    """The expression or function that a variable holds at the place `when`, if only one can reach there."""
    binders = [file.parent(node) for node, written in file.uses_of(name) if written]
    if len(binders) == 1:
        return binders[0] if isinstance(binders[0], cst.FunctionDef) else file.definition(name)
    for inner in (when, *file.ancestors(when)):
        block = file.parent(inner)
        is_loop = isinstance(inner, cst.For | cst.While) and name.value in syntax.names_written(inner)
        if is_loop or isinstance(inner, cst.FunctionDef):
            break
        for earlier in reversed(
            block.body[: block.body.index(inner)] if isinstance(block, cst.IndentedBlock) else ()
        ):
            if name.value in syntax.names_written(earlier):
                assigned = syntax.assignment(earlier)
                return assigned[1] if assigned and assigned[0] == name.value else None
    return None


def _function(node: cst.CSTNode | None) -> tuple[tuple[str, ...], cst.BaseExpression] | None:
    """The parameters and the result of a lambda, or of a function that only returns."""
    match node:
        case (
            cst.Lambda(body=result)
            | cst.FunctionDef(
                body=cst.IndentedBlock(
                    body=[cst.SimpleStatementLine(body=[cst.Return(value=cst.BaseExpression() as result)])]
                ),
                decorators=[],
            )
        ):
            return tuple(each.name.value for each in node.params.params), result
    return None


class _Host:
    def __init__(self, file: SourceFile) -> None:
        self.file = file

    def value(self, node: cst.BaseExpression, when: cst.CSTNode, local: Mapping[str, Poly] = {}) -> Poly:
        """The value that an expression has at the place `when`. `local` is keyed by canonical text."""
        part = functools.partial(self.value, when=when, local=local)
        text = syntax.canonical(node)
        match node:
            case _ if text in local:
                return local[text]
            case cst.Integer():
                return of(node.evaluated_value)
            case cst.Name() if self.file.parent(node):
                definition = reaching_value(self.file, node, when)
                if isinstance(definition, cst.BaseExpression) and text not in syntax.names_read(definition):
                    return self.value(definition, definition)
            case cst.Call(args=[size]) if self.file.tl(node) == "constexpr":
                return part(size.value)
            case cst.Attribute(attr=cst.Name(value="value")) if part(node.value).constant is not None:
                return part(node.value)
            case cst.Comparison(comparisons=[only]):
                return arithmetic(type(only.operator), part(node.left), part(only.comparator))
            case cst.BinaryOperation():
                return arithmetic(type(node.operator), part(node.left), part(node.right))
            case cst.Call(args=[size, step]) if self.file.qualified(node) == "triton.cdiv":
                return apply("cdiv", part(size.value), part(step.value))
            case cst.Call(args=[ratio]) if self.file.qualified(node) == "math.ceil":
                if parts := part(ratio.value).arguments_of("Divide"):
                    return apply("cdiv", *parts)
            case cst.Call(func=cst.Name() as name) if not any(
                each.keyword or each.star for each in node.args
            ):
                function = (
                    _function(reaching_value(self.file, name, when)) if self.file.parent(name) else None
                )
                if function and syntax.names_read(function[1]) <= set(function[0]):
                    given = dict(zip(function[0], (part(each.value) for each in node.args), strict=False))
                    return self.value(function[1], when, given)
        versions = [self.version(name, when) for name, _ in syntax.variables(node)]
        return of(Symbol(f"{text}{versions}"))

    def version(self, name: cst.Name, when: cst.CSTNode) -> int:
        """How many bindings of a variable may have run by then."""
        loops = [each for each in self.file.ancestors(when) if isinstance(each, cst.For | cst.While)]
        function = self.file.enclosing(self.file.statement_of(when), cst.FunctionDef)
        scopes = [function, *(self.file.ancestors(function) if function else [self.file.module])]
        return sum(
            self.file.line(write) < self.file.line(when)
            or any(loop in loops for loop in self.file.ancestors(write))
            for write in self.file.writes(name.value)
            if self.file.scope_of(write) in scopes
        )
