"""Makes a launch's grid follow the tiles that an autotuner chooses."""

from collections.abc import Mapping

import libcst as cst

from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import Site
from xeforge.source.host import Host, grid_function
from xeforge.source.launch_edits import insert_above
from xeforge.source.symbolic import Counter, Poly, Symbol, apply
from xeforge.source.tiles import Sweep

Tiles = Mapping[str, list[Sweep]]


def _slides(extent: Poly) -> bool:
    return any(isinstance(atom, Counter) for atom in extent.atoms)


class TiledGrid:
    """A grid with each count of tiles, however it was spelt or stored, as `cdiv(size, meta["TILE"])`."""

    def __init__(self, host: Host, site: Site, tiles: Tiles, cdiv: str = "triton.cdiv") -> None:
        self.host, self.site, self.cdiv = host, site, cdiv
        self.arguments = host.arguments(site)
        self.holder: cst.CSTNode = site.grid
        if isinstance(site.grid, cst.Name):
            self.holder = host.steps[site.statement].definitions.get(site.grid.value, site.grid)
        function = grid_function(self.holder)
        names = syntax.variables(site.function or host.file.module)
        taken = {name.value for name, _ in names if not isinstance(host.file.scope_of(name), cst.Lambda)}
        self.meta = function[0] if function else syntax.fresh_name("meta", taken)
        self.old = function[1] if function else self.holder
        self._lookups = host.meta(site, self.meta) if function else {}
        # A function reads its variables at the launch; a tuple read them where it was written.
        inline = function is not None or self.holder is site.grid
        self._written = site.statement if inline else host.file.statement_of(self.holder)
        self._wanted = {
            (name, min(sweep.grid_axes), self._on_host(sweep.extent)): sweep.looped
            for name, sweeps in tiles.items()
            for sweep in sweeps
            if sweep.grid_axes
        }
        self._counted: set[str] = set()
        self.new = self._rewritten()
        # A program that loops over tiles is right for any grid; the others need theirs counted.
        self.unfollowed = {name for (name, _, _), looped in self._wanted.items() if not looped}
        self.unfollowed |= self._looked_up(self.old) & tiles.keys() - self._counted

    def install(self, edits: Edits) -> None:
        file, site = self.host.file, self.site
        if (
            self.new is None
            or not isinstance(self.old, cst.BaseExpression)
            or syntax.same(self.old, self.new)
        ):
            return
        function = f"lambda {self.meta}: {syntax.code(syntax.operand(self.new))}"
        if isinstance(site.grid, cst.Name) and not self._is_shared(site.grid):
            is_function = self.old is not self.holder
            edits.replace(self.old, self.new if is_function else function)
            return
        taken = file.names if isinstance(site.grid, cst.Name) else syntax.names(site.function or file.module)
        name = syntax.fresh_name(
            "grid" if "grid" not in taken else f"{site.kernel.name.strip('_')}_grid", taken
        )
        insert_above(edits, site.statement, f"{name} = {function}")
        element = cst.SubscriptElement(cst.Index(cst.Name(name)))
        edits.update(site.call.func, lambda launcher: launcher.with_changes(slice=[element]))

    def _is_shared(self, grid: cst.Name) -> bool:
        file, steps = self.host.file, self.host.steps
        readers = (
            file.statement_of(use) for use, written in file.uses_of(grid) if not written and use is not grid
        )
        return any(
            reader not in steps or steps[reader].definitions.get(grid.value, self.holder) is self.holder
            for reader in readers
        )

    def _on_host(self, value: Poly) -> Poly:
        return value.substitute({Symbol(name): given for name, given in self.arguments.items()})

    def _value(self, node: cst.BaseExpression, at: cst.CSTNode) -> Poly:
        return self.host.value(node, at, self._lookups)

    def _rewritten(self) -> cst.BaseExpression | None:
        if not isinstance(self.old, cst.Tuple | cst.List) or not self._still_holds(self.old, self._written):
            return None
        elements = [
            each.with_changes(value=self._follow(each.value, axis, self._written))
            for axis, each in enumerate(self.old.elements)
        ]
        return self.old.with_changes(elements=elements)

    def _still_holds(self, node: cst.BaseExpression, written: cst.CSTNode) -> bool:
        """Whether an expression would have the same value at the launch as where it stands."""
        names = [name for name, _ in syntax.variables(node)]
        return all(self._value(name, written) == self._value(name, self.site.statement) for name in names)

    def _follow(self, node: cst.BaseExpression, axis: int, at: cst.CSTNode) -> cst.BaseExpression:
        if isinstance(node, cst.Name):
            definition = self.host.steps[at].definitions.get(node.value)
            if not isinstance(definition, cst.BaseExpression):
                return node
            written = self.host.file.statement_of(definition)
            new = (
                self._follow(definition, axis, written)
                if self._still_holds(definition, written)
                else definition
            )
            return node if new is definition else syntax.operand(new)
        if count := self._count(node, axis, at):
            return count
        below = [each.value if isinstance(each, cst.Arg) else each for each in syntax.children(node)]
        parts = [
            each
            for each in below
            if isinstance(each, cst.BaseExpression) and each is not getattr(node, "attr", None)
        ]
        changes = {part: new for part in parts if (new := self._follow(part, axis, at)) is not part}
        return syntax.replaced(node, changes) if changes else node

    def _count(self, node: cst.BaseExpression, axis: int, at: cst.CSTNode) -> cst.BaseExpression | None:
        size, step = self._value(node, at).arguments_of("cdiv") or (None, None)
        parts = [each for each in syntax.walk(node) if isinstance(each, cst.BaseExpression)]
        size_node = next((each for each in parts if size and self._value(each, at) == size), None)
        named = self._looked_up(node) & self.site.kernel.constexprs
        fitting = [
            (name, own_axis, extent)
            for name, own_axis, extent in self._wanted
            if own_axis == axis and self.arguments[name] == step and named <= {name}
        ]
        exact = [each for each in fitting if each[2] == size]
        if size_node is None or not (exact or len(fitting) == 1):
            return None
        wanted = (exact or fitting)[0]
        # A window that a loop slides over the tile ends elsewhere, but is cut by the same programs.
        for each in fitting:
            if each == wanted or (each[0] == wanted[0] and _slides(each[2])):
                del self._wanted[each]
        self._counted.add(wanted[0])
        if named:
            return node
        return syntax.expression(f'{self.cdiv}({syntax.canonical(size_node)}, {self.meta}["{wanted[0]}"])')

    def _looked_up(self, node: cst.CSTNode) -> set[str]:
        return {
            str(syntax.literal(index.value))
            for each in syntax.find(node, cst.Subscript)
            if self._lookups and syntax.dotted(each.value) == self.meta
            for index in syntax.find(each, cst.Index)
        }

    def feeding_other_arguments(self, tiles: Tiles) -> set[str]:
        """Tiles by which the host divides a size to make another argument, such as a count or a flag."""
        given = apply("tuple", *self.arguments.values()).all_atoms
        return {
            name
            for name, sweeps in tiles.items()
            for sweep in sweeps
            for division in ("cdiv", "//", "%")
            if apply(division, self._on_host(sweep.extent), self.arguments[name]).atom in given
        }
