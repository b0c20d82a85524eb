"""What a launch passes to its kernel, and its grid, as symbolic values that can be compared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import libcst as cst

from xeforge.facts import Launch
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.expressions import arithmetic
from xeforge.source.file import Site, SourceFile
from xeforge.source.symbolic import Poly, Symbol, apply, of


def passed_arguments(site: Site, launch: Launch | None) -> dict[str, cst.BaseExpression]:
    """The site's arguments, with `*x.stride()` and `*x.shape` written out where x's rank was recorded."""
    arguments, parameters = site.arguments, iter(site.kernel.parameters)
    for given in (each for each in site.call.args if not each.keyword and each.star != "**"):
        values = _unpacked(given.value, arguments, launch) if given.star else [given.value]
        if not values:
            break
        arguments.update((name, value) for value, name in zip(values, parameters, strict=False))
    return arguments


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
    sizes: tuple[Poly, ...]
    parameters: Mapping[Symbol, Poly]  # each of the kernel's, in the same terms as `sizes`

    @property
    def elements(self) -> list[cst.BaseExpression]:
        return [element.value for element in self.node.elements]


def grid_of(file: SourceFile, site: Site, launch: Launch | None) -> Grid | None:
    """None unless the grid is a plain tuple, or a function that returns one, written beside the launch."""
    holder = _holder(file, site)
    meta, body = _function(holder) or ((), holder)
    if not isinstance(body, cst.Tuple | cst.List) or any(
        isinstance(each, cst.StarredElement) for each in body.elements
    ):
        return None
    inline = holder is site.grid
    if not inline and file.enclosing(holder, cst.FunctionDef) is not site.function:
        return None
    host, arguments = _Host(file), passed_arguments(site, launch)
    parameters = {
        Symbol(name): host.value(arguments[name], site.call) if name in arguments else of(Symbol(f"<{name}>"))
        for name in site.kernel.parameters
    }
    local = {f"{name}[{symbol.name!r}]": value for name in meta for symbol, value in parameters.items()}
    when = site.call if meta or inline else body
    return Grid(site, body, tuple(host.value(each.value, when, local) for each in body.elements), parameters)


def replace_grid(edits: Edits, grid: Grid, sizes: Sequence[str]) -> None:
    """Give one launch another grid. Others that shared its grid keep the old one."""
    file, site = edits.file, grid.site
    new = syntax.expression(f"({', '.join(sizes)}{',' if len(sizes) == 1 else ''})")
    holder = _holder(file, site)
    if holder is site.grid is grid.node:
        element = cst.SubscriptElement(cst.Index(new))
        edits.update(site.call.func, lambda launcher: launcher.with_changes(slice=[element]))
    elif holder is site.grid or _is_sole_use(file, site.grid, holder):
        edits.replace(grid.node, new)
    else:
        name = syntax.fresh_name("tile_grid", file.names)
        meta = (_function(holder) or ((), None))[0]
        function = "".join(f"lambda {each}: " for each in meta)
        edits.insert_after(file.statement_of(holder), f"{name} = {function}{syntax.code(new)}")
        edits.replace(site.grid, name)


def bound_before(file: SourceFile, node: cst.BaseExpression, grid: Grid) -> bool:
    """Whether every variable in the expression exists where the grid is written."""
    place = grid.node if file.parent(grid.node) else grid.site.call
    return all(_Host(file).version(name, place) for name, _ in syntax.variables(node))


def _holder(file: SourceFile, site: Site) -> cst.CSTNode:
    if isinstance(site.grid, cst.Name) and (function := _definition(file, site.grid)):
        return function
    return file.value_of(site.grid)


def _definition(file: SourceFile, name: cst.Name) -> cst.FunctionDef | None:
    binders = [file.parent(node) for node, written in file.uses_of(name) if written]
    return binders[0] if len(binders) == 1 and isinstance(binders[0], cst.FunctionDef) else None


def _is_sole_use(file: SourceFile, name: cst.BaseExpression, holder: cst.CSTNode) -> bool:
    return (
        isinstance(name, cst.Name)
        and holder in (file.definition(name), _definition(file, name))
        and len(file.uses_of(name)) == 2
    )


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
        part: Callable[[cst.BaseExpression], Poly] = lambda each: self.value(each, when, local)  # noqa: E731
        text = syntax.canonical(node)
        match node:
            case _ if text in local:
                return local[text]
            case cst.Integer():
                return of(node.evaluated_value)
            case cst.Name() if self.file.parent(node) and (definition := self.file.definition(node)):
                if node.value not in syntax.names_read(definition):
                    return self.value(definition, definition)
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
                function = _function(_definition(self.file, name))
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
