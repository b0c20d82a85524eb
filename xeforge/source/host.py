"""A host function run on symbols: the sizes that it computes, the tensors it allocates, who uses them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import libcst as cst

from xeforge.source import syntax
from xeforge.source.file import Site, SourceFile
from xeforge.source.host_values import CONTIGUOUS, META, Buffer, Values, item
from xeforge.source.options import entries
from xeforge.source.purity import METADATA, only_binds
from xeforge.source.symbolic import ZERO, Poly, Symbol, apply, of

# Methods that change a tensor's shape, or a list, in place.
_ALTERING = frozenset(
    {"resize_", "resize_as_", "t_", "transpose_", "squeeze_", "unsqueeze_", "as_strided_", "set_"}
    | {"append", "extend", "insert", "pop", "remove", "reverse", "sort", "clear"}
)


@dataclass(frozen=True, eq=False)
class Step:
    statement: cst.BaseStatement
    variables: Mapping[str, Poly]  # as it begins
    definitions: Mapping[str, cst.CSTNode]  # the expression or `def` behind each variable, where known
    certain: bool  # it runs exactly once, outside branches and loops
    touched: set[Buffer] = field(default_factory=set)  # whose contents it may use, change or hand on


class Host(Values):
    def __init__(
        self, file: SourceFile, function: cst.FunctionDef | None, callers: Sequence[object] = ()
    ) -> None:
        super().__init__(file, (*callers, function))
        self.steps: dict[cst.CSTNode, Step] = {}  # in order
        parameters = syntax.names_written(function.params) if function else ()
        self._variables = {name: of(Symbol(f"<given {name}>")) for name in parameters}
        self._definitions: dict[str, cst.CSTNode] = {}
        self._captured = _captured(file, function) if function else set()
        self._block(function.body.body if function else file.module.body, certain=True)

    def value(
        self, node: cst.BaseExpression, at: cst.CSTNode, meta: Mapping[str, Poly] | None = None
    ) -> Poly:
        """An expression's value as the statement `at` begins."""
        return self._value(node, {**self.steps[at].variables, **(meta or {})})

    def follows(self, site: Site) -> bool:
        """Whether a launch's values are known: not if its own line binds them, as a comprehension does."""
        is_settled = site.stands_alone or syntax.names_written(site.statement) <= syntax.names_written(
            site.call
        )
        return site.statement in self.steps and is_settled

    def runs_once(self, site: Site) -> bool:
        return site.stands_alone and site.statement in self.steps and self.steps[site.statement].certain

    def touching(self, buffer: Buffer) -> list[cst.BaseStatement]:
        return [step.statement for step in self.steps.values() if buffer in step.touched]

    def arguments(self, site: Site) -> dict[str, Poly]:
        """The value of each of a kernel's parameters. One that an autotuner chooses stands for itself."""
        found = {name: of(Symbol(f"<{site.kernel.name} {name}>")) for name in site.kernel.parameters}
        found |= {name: self._value(node, {}) for name, node in site.kernel.defaults.items()}
        positional: list[Poly] = []
        for given in site.call.args:
            value = self.value(given.value, site.statement)
            parts = value.arguments_of("tuple") if given.star else (value,)
            if given.keyword or parts is None:
                break
            positional += parts
        found |= dict(zip(site.kernel.parameters, positional, strict=False))
        for options in (entries(self.file, each.value) for each in site.call.args if each.star == "**"):
            found |= {name: self._value(node, {}) for name, node in (options or {}).items()}
        return found | {name: self.value(node, site.statement) for name, node in site.arguments.items()}

    def passes_only_whole(self, site: Site, buffer: Buffer) -> bool:
        """Whether every argument that is made from a buffer is that buffer, and no slice or copy of it."""
        variables = self.steps[site.statement].variables
        return all(
            self.tensor(self.value(given.value, site.statement)).buffer is buffer
            for given in site.call.args
            if buffer in self._mentioned(given, variables)
        )

    def on_host(self, site: Site, constants: Mapping[str, int]) -> dict[Symbol, Poly]:
        """What to substitute in a value of the kernel to have it in the host's terms."""
        known = {name: of(value) for name, value in constants.items()} | self.arguments(site)
        return {Symbol(name): value for name, value in known.items()}

    def grid(self, site: Site) -> tuple[Poly, ...] | None:
        grid: cst.CSTNode = site.grid
        if isinstance(grid, cst.Name):
            grid = self.steps[site.statement].definitions.get(grid.value, grid)
        if (function := grid_function(grid)) is None:
            return self.value(site.grid, site.statement).arguments_of("tuple")
        return self.value(function[1], site.statement, self.meta(site, function[0])).arguments_of("tuple")

    def meta(self, site: Site, parameter: str) -> dict[str, Poly]:
        """What `value` needs to read `parameter["BLOCK"]` inside a grid function."""
        return {parameter: META} | {f"[{name}]": value for name, value in self.arguments(site).items()}

    def _block(self, statements: Sequence[cst.CSTNode], certain: bool) -> None:
        for statement in statements:
            if isinstance(statement, cst.BaseStatement):
                step = Step(statement, dict(self._variables), dict(self._definitions), certain)
                self.steps[statement] = step
                self._statement(step)

    def _statement(self, step: Step) -> None:
        statement = step.statement
        small = syntax.simple(statement)
        if isinstance(statement, cst.With) and isinstance(statement.body, cst.IndentedBlock):
            for entered in statement.items:
                self._forget(entered)
            self._block(statement.body.body, step.certain)
            return
        value = getattr(small, "value", None) if isinstance(small, cst.Assign | cst.AnnAssign) else None
        result = self._value(value, step.variables) if value else ZERO
        step.touched.update(self._mentioned(statement, step.variables))
        if buffer := self.tensor(result).buffer:
            stays = only_binds(self.file, statement) and self._captured.isdisjoint(
                syntax.names_written(statement)
            )
            (step.touched.discard if stays else step.touched.add)(buffer)
        targets = _targets(small) if value else []
        # A variable that is bound anew on some paths only, as in a branch, is lost sight of with its tensor.
        unsure = syntax.names_written(statement) - syntax.names_written(*targets)
        if not isinstance(statement, cst.FunctionDef):
            step.touched.update(self._buffers(unsure, step.variables))
        if not isinstance(statement, cst.SimpleStatementLine | cst.FunctionDef | cst.ClassDef):
            self._compound(statement)
        self._forget(statement.name if isinstance(statement, cst.FunctionDef) else statement)
        if isinstance(statement, cst.FunctionDef):
            self._definitions[statement.name.value] = statement
        for target in targets:
            self._bind(target.target, result, value)

    def _compound(self, statement: cst.BaseStatement) -> None:
        if not isinstance(statement, cst.If):
            self._forget(statement)
        before = self._variables, self._definitions
        for block in syntax.find(statement, cst.IndentedBlock):
            if block.body and block.body[0] not in self.steps:
                self._variables, self._definitions = dict(before[0]), dict(before[1])
                self._block(block.body, certain=False)
        self._variables, self._definitions = before

    def _forget(self, node: cst.CSTNode) -> None:
        names = {node.value} if isinstance(node, cst.Name) else syntax.names_written(node)
        for name in names | _altered(self.file, node):
            self._variables[name] = of(Symbol(f"<{name} after step {len(self.steps)}>"))
            self._definitions.pop(name, None)

    def _bind(self, target: cst.BaseExpression, value: Poly, node: cst.BaseExpression | None) -> None:
        if isinstance(target, cst.Name):
            self._variables[target.value] = value
            if node is not None:
                self._definitions[target.value] = node
        elif isinstance(target, cst.Tuple | cst.List) and not syntax.find(target, cst.StarredElement):
            parts = [item(value, place) for place in range(len(target.elements))]
            if value.arguments_of("shape"):
                self._ranked[value] = apply("tuple", *parts)
            nodes = [each.value for each in node.elements] if isinstance(node, cst.Tuple) else []
            for place, element in enumerate(target.elements):
                self._bind(element.value, parts[place], nodes[place] if len(nodes) == len(parts) else None)

    def _mentioned(self, statement: cst.CSTNode, variables: Mapping[str, Poly]) -> set[Buffer]:
        """The buffers that it names for more than their shape or type."""
        reads = (name for name, written in syntax.variables(statement) if not written)
        names = self._captured | {name.value for name in reads if not asks_metadata(self.file, name)}
        return self._buffers(names, variables)

    def _buffers(self, names: set[str], variables: Mapping[str, Poly]) -> set[Buffer]:
        return {buffer for name in names if (buffer := self.tensor(variables.get(name, ZERO)).buffer)}

    def _returns_contiguous(self, call: cst.Call) -> bool:
        function, end = self._callee(call) or (None, None)
        if not (function and end and end.value):
            return False
        callee = Host(self.file, function, self._callers)
        return callee.tensor(callee.value(end.value, self.file.statement_of(end))).layout == CONTIGUOUS


def _altered(file: SourceFile, node: cst.CSTNode) -> set[str]:
    """The variables whose objects it changes, as `shape[-1] //= 2` and `x.t_()` do."""
    found = set()
    for part in (*file.find(cst.Attribute, node), *file.find(cst.Subscript, node)):
        below: cst.CSTNode = part
        above = file.parent(part)
        while isinstance(above, cst.Element | cst.Tuple):
            below, above = above, file.parent(above)
        is_method = isinstance(part, cst.Attribute) and part.attr.value in _ALTERING
        if is_method or getattr(above, "target", None) is below:
            found |= {name.value for name in syntax.find(part, cst.Name)[:1]}
    return found - file.imports.keys()


def _targets(small: cst.BaseSmallStatement | None) -> Sequence[cst.AssignTarget | cst.AnnAssign]:
    if isinstance(small, cst.AnnAssign):
        return [small]
    return small.targets if isinstance(small, cst.Assign) else []


def grid_function(node: cst.CSTNode) -> tuple[str, cst.BaseExpression] | None:
    """The parameter and result of a grid given as a lambda, or as a function of one `return`."""
    match node:
        case cst.Lambda(params=cst.Parameters(params=[parameter]), body=result):
            return parameter.name.value, result
        case cst.FunctionDef(params=cst.Parameters(params=[parameter]), body=block):
            last = syntax.simple(block.body[-1]) or block.body[-1]
            if isinstance(last, cst.Return) and last.value and not syntax.names_written(block):
                return parameter.name.value, last.value
    return None


def asks_metadata(file: SourceFile, name: cst.Name) -> bool:
    """Whether this use of a tensor learns nothing of its contents."""
    parent = file.parent(name)
    if isinstance(parent, cst.Attribute):
        return parent.attr.value in METADATA
    call = file.parent(parent) if isinstance(parent, cst.Arg) else None
    return (
        isinstance(call, cst.Call)
        and call.args[0] is parent
        and (file.qualified(call) or "").endswith("_like")
    )


def _captured(file: SourceFile, function: cst.FunctionDef) -> set[str]:
    """Variables that other code can reach at any time: globals, and those that inner functions use."""
    if file.reads("locals", function):
        return syntax.names_written(function)
    outer = syntax.names_read(*syntax.find(function, cst.Global), *syntax.find(function, cst.Nonlocal))
    uses = (name for name, _ in syntax.variables(function.body) if file.own_scope(name) is not function)
    return outer | {name.value for name in uses if not asks_metadata(file, name)}
