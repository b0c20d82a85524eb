"""Runs a kernel's statements on symbols, through its loops, branches and helpers."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import libcst as cst

from xeforge.source import syntax
from xeforge.source.dataflow import Carried, Dataflow, Loop
from xeforge.source.expressions import Expressions, arithmetic
from xeforge.source.file import Kernel, SourceFile
from xeforge.source.symbolic import ONE, ZERO, Apply, Counter, Lane, Poly, Result, Symbol, apply, of

_RANGES = ("range", "static_range")


def analyse(file: SourceFile, kernel: Kernel, pointers: Collection[str] | None = None) -> Dataflow:
    """`pointers` names the tensor parameters, as a recorded launch does; else their use must tell."""
    variables = {
        parameter.name.value: Poly(
            of(Symbol(parameter.name.value)).terms.items(),
            wide=bool(parameter.annotation and "int64" in syntax.code(parameter.annotation.annotation)),
        )
        for parameter in kernel.node.params.params
    }
    run = _Run(file, variables)
    for name, _ in syntax.variables(kernel.node.body):
        if file.scope_of(name) is file.module:
            run.name_size(name.value, file.definition(name))
    run.block(kernel.body)
    if pointers is None:
        pointers = set(kernel.parameters) - kernel.constexprs - _numbers(run)
    accesses = tuple(
        dataclasses.replace(access, pointer=_pointer(access.address, pointers)) for access in run.accesses
    )
    return Dataflow(
        kernel,
        accesses,
        tuple(run.loops),
        tuple(run.operations),
        run.values,
        run.scopes,
        run.constants,
        run.complete,
    )


class _Run(Expressions):
    def __init__(self, file: SourceFile, variables: dict[str, Poly]) -> None:
        super().__init__(file, variables)
        self.loops: list[Loop] = []
        self.scopes: dict[cst.CSTNode, Mapping[str, Poly]] = {}
        self.returned: list[Poly] = []
        self.constants: dict[str, int] = {}

    def name_size(self, name: str, definition: cst.BaseExpression | None) -> None:
        """A size keeps its name, so that code written from it follows when the size is changed."""
        size = self.number(definition)
        if isinstance(size, int) and size > 2 and self.constants.setdefault(name, size) == size:
            self.variables[name] = of(Symbol(name))

    def run_helper(self, helper: Kernel, arguments: dict[str, Poly]) -> Poly:
        caller = self.variables, self.helpers, self.returned, self.conditions
        self.variables, self.helpers, self.returned = {}, (*self.helpers, helper), []
        self.variables = {name: self.value(node) for name, node in helper.defaults.items()} | arguments
        self.block(helper.body)
        results = self.returned
        self.variables, self.helpers, self.returned, self.conditions = caller
        return results[0] if len(results) == 1 else apply("either", *results, *arguments.values())

    def block(self, statements: Sequence[cst.CSTNode]) -> None:
        for statement in statements:
            if not self.helpers:
                self.scopes[statement] = dict(self.variables)
            self._statement(statement)

    def _statement(self, node: cst.CSTNode) -> None:
        match node:
            case cst.SimpleStatementLine():
                self.block(node.body)
            case cst.Assign():
                value = self.value(node.value)
                for target in node.targets:
                    self._bind(target.target, value)
            case cst.AnnAssign(value=cst.BaseExpression() as given):
                self._bind(node.target, self.value(given))
                if isinstance(node.target, cst.Name) and not self.helpers:
                    self.name_size(node.target.value, given)
            case cst.AugAssign():
                operator = getattr(cst, type(node.operator).__name__.removesuffix("Assign"))
                self._bind(node.target, arithmetic(operator, self.value(node.target), self.value(node.value)))
            case cst.Expr():
                self.value(node.value)
            case cst.Return():
                self.returned.append(self.value(node.value) if node.value else ZERO)
            case cst.If():
                self._branch(node)
            case cst.For() | cst.While():
                self._loop(node)
            case cst.Pass() | cst.Assert():
                pass
            case _:
                self.complete = False
                for name in syntax.names_written(node):
                    self.variables[name] = self.operate("unknown", node, [])

    def _bind(self, target: cst.BaseExpression, value: Poly) -> None:
        if isinstance(target, cst.Name):
            self.variables[target.value] = value
        elif isinstance(target, cst.Tuple | cst.List):
            parts = value.arguments_of("tuple") or ()
            for place, element in enumerate(target.elements):
                known = len(parts) == len(target.elements)
                self._bind(element.value, parts[place] if known else self.operate("unknown", target, [value]))
        else:
            self.complete = False

    def _branch(self, node: cst.If) -> None:
        test, outer, before = self.value(node.test), self.conditions, dict(self.variables)
        returns = len(self.returned)
        self.conditions = (*outer, test)
        self.block(node.body.body)
        taken, self.variables = self.variables, before
        self.conditions = (*outer, apply("Not", test))
        if node.orelse:
            self.block([node.orelse] if isinstance(node.orelse, cst.If) else node.orelse.body.body)
        # What follows an early return runs on a condition too.
        self.conditions = outer if len(self.returned) == returns else (*outer, apply("either", test))
        for name, value in taken.items():
            other = self.variables.get(name, value)
            self.variables[name] = value if other == value else apply("where", test, value, other)

    def _loop(self, node: cst.For | cst.While) -> None:
        """A first round on unknowns shows which variables just grow by a step. The second is the record."""
        before, counter = dict(self.variables), of(Counter(node))
        written = syntax.names_written(node)
        names = [name for name in before if name in written]
        bounds = self._range(node) if isinstance(node, cst.For) else None
        marks = len(self.accesses), len(self.operations), len(self.loops)
        trial = {name: self.operate("carried", node, [before[name]]) for name in names}
        self._round(node, bounds, before | trial)
        inner = set(self.operations[marks[1] :])
        changes = {name: self.variables[name] - trial[name] for name in names}
        steps = {
            name: step
            for name, step in changes.items()
            if not any(
                atom == counter.atom or (isinstance(atom, Result) and atom.operation in inner)
                for atom in step.all_atoms
            )
        }
        del self.accesses[marks[0] :], self.operations[marks[1] :], self.loops[marks[2] :]
        current = {
            name: before[name] + counter * steps[name]
            if name in steps
            else self.operate("carried", node, [before[name]])
            for name in names
        }
        loop = self._round(node, bounds, before | current)
        for name in names:
            loop.carried[name] = Carried(before[name], current[name], self.variables[name])
            if name not in steps and isinstance(atom := current[name].atom, Result):
                atom.operation.arguments += (self.variables[name],)
        for name in sorted(written & self.variables.keys()):
            ends = [before.get(name, ZERO), self.variables[name], loop.span or ZERO]
            self.variables[name] = self.operate("carried", node, ends)

    def _round(
        self, node: cst.For | cst.While, bounds: Sequence[Poly] | None, start: dict[str, Poly]
    ) -> Loop:
        self.variables, counter = start, of(Counter(node))
        loop = Loop(node, None, None)
        if isinstance(node, cst.While):
            test = self.value(node.test).arguments_of("positive") or (ZERO,)
            step, span = test[0].divide(-counter)
            known = all(
                counter.atom not in each.all_atoms
                and not any(isinstance(atom, Result) for atom in each.all_atoms)
                for each in (step, span)
            )
            if step and known:
                loop = Loop(node, span, step)
        elif bounds:
            first, stop, step = bounds
            sign = -ONE if any(factor < 0 for factor in step.terms.values()) else ONE
            loop = Loop(node, (stop - first) * sign, step * sign)
            self._bind(node.target, Poly((first + counter * step).terms.items(), first.wide or stop.wide))
        else:
            self._bind(node.target, self.operate("unknown", node, [counter]))
        self.loops.append(loop)
        outer, self.open_loops = self.open_loops, (*self.open_loops, loop)
        self.block(node.body.body)
        self.open_loops = outer
        return loop

    def _range(self, node: cst.For) -> Sequence[Poly] | None:
        call = node.iter
        if isinstance(call, cst.Call) and (self.file.tl(call) or syntax.dotted(call.func)) in _RANGES:
            given = [self.value(each.value) for each in call.args if not each.keyword][:3]
            named = {each.keyword.value: self.value(each.value) for each in call.args if each.keyword}
            if given and not named.keys() & {"arg1", "arg2"}:
                return [*([ZERO] if len(given) == 1 else []), *given, named.get("step", ONE)][:3]
        self.complete = False
        return None


def _numbers(run: _Run) -> set[str]:
    """The parameters that are multiplied, compared or counted to, and so are no pointers."""
    used = [loop.span for loop in run.loops if loop.span]
    for value in set(run.values.values()):
        used.append(value.keeping(lambda term: term.atom is None))
        for atom in value.atoms:
            if isinstance(atom, Apply) and atom.function in ("positive", "//", "%", "cdiv"):
                used += atom.arguments
            elif isinstance(atom, Lane):
                used.append(atom.size)
    return {atom.name for value in used for atom in value.atoms if isinstance(atom, Symbol)}


def _pointer(address: Poly, pointers: Collection[str]) -> str | None:
    bare = (term.atom for term in address.summands())
    found = [atom.name for atom in bare if isinstance(atom, Symbol) and atom.name in pointers]
    return found[0] if len(found) == 1 else None
