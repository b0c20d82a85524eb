"""Which assignments each variable of a jit function may come from, through branches, loops and calls."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import libcst as cst

from xeforge.source import syntax
from xeforge.source.file import Kernel, SourceFile

# The live bindings, each with a bit for every variable that may have been assigned after it.
_State = dict[cst.Name, int]


class Definitions:
    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self._bits = {name: 1 << place for place, name in enumerate(file.names)}
        self._reaching: dict[cst.Name, _State] = {}
        self._calls: dict[Kernel, list[cst.Call]] = defaultdict(list)
        for kernel in file.kernels.values():
            self._block(kernel.body, {each.name: 0 for each in kernel.node.params.params})
            for call in syntax.find(kernel.node.body, cst.Call):
                if helper := self.helper(call):
                    self._calls[helper].append(call)
        self._reads: dict[cst.Name, list[cst.Name]] = defaultdict(list)
        for read, bindings in self._reaching.items():
            for binding in bindings:
                self._reads[binding].append(read)

    def bindings(self, read: cst.Name) -> list[cst.Name]:
        """The targets and parameters that may have given a variable its value. A global has none."""
        return list(self._reaching.get(read, ()))

    def reads(self, binding: cst.Name) -> list[cst.Name]:
        return self._reads.get(binding, [])

    def unchanged(self, expression: cst.BaseExpression, since: cst.Name, until: cst.Name) -> bool:
        """Whether an expression's variables keep their values from a binding to a read that it reaches."""
        assigned = self._reaching[until][since] | self._bits[since.value]
        return not any(assigned & self._bits.get(name, 0) for name in syntax.names_read(expression))

    def helper(self, node: cst.CSTNode | None) -> Kernel | None:
        """The jit function of this file that a call runs."""
        return self.file.kernels.get(syntax.dotted(node.func) or "") if isinstance(node, cst.Call) else None

    def owner(self, node: cst.CSTNode) -> Kernel | None:
        function = self.file.enclosing(node, cst.FunctionDef)
        kernel = self.file.kernels.get(function.name.value) if function else None
        return kernel if kernel and kernel.node is function else None

    def calls(self, helper: Kernel | None) -> list[cst.Call]:
        return self._calls.get(helper, []) if helper else []

    def arguments(self, parameter: cst.Name) -> Iterator[tuple[cst.Call, cst.BaseExpression | None]]:
        """Each call of a parameter's function, with what it passes."""
        helper = self.owner(parameter)
        for call in self.calls(helper):
            assert helper
            yield call, syntax.argument(call, helper.parameters.index(parameter.value), parameter.value)

    def is_parameter(self, binding: cst.Name) -> bool:
        return isinstance(self.file.parent(binding), cst.Param)

    def assigned(self, binding: cst.Name) -> cst.BaseExpression | None:
        """The value in `name = value` or `name, other = value, ...`."""
        match syntax.simple(self.file.statement_of(binding)):
            case cst.AnnAssign(value=value):
                return value
            case cst.Assign(targets=[cst.AssignTarget(target=target)], value=value):
                if isinstance(target, cst.Tuple) and isinstance(value, cst.Tuple):
                    pairs = zip(target.elements, value.elements, strict=False)
                    return next((right.value for left, right in pairs if left.value is binding), None)
                return value if target is binding else None
        return None

    def _block(self, statements: Sequence[cst.CSTNode], state: _State) -> _State:
        for statement in statements:
            state = self._statement(statement, state)
        return state

    def _statement(self, node: cst.CSTNode | None, state: _State) -> _State:
        match node:
            case None:
                return state
            case cst.SimpleStatementLine():
                return self._block(node.body, state)
            case cst.Else() | cst.With():
                return self._block(node.body.body, state)
            case cst.If():
                state = self._statement(node.test, state)
                return _merged(self._block(node.body.body, state), self._statement(node.orelse, state))
            case cst.For() | cst.While():
                return self._loop(node, state)
        uses = list(syntax.variables(node))
        for name, written in uses:
            if not written or isinstance(node, cst.AugAssign):
                self._reaching[name] = {old: bits for old, bits in state.items() if old.value == name.value}
        for name in (name for name, written in uses if written):
            state = self._bound(name, state)
        return state

    def _loop(self, node: cst.For | cst.While, state: _State) -> _State:
        if isinstance(node, cst.For):
            self._statement(node.iter, state)
        while True:
            inside = self._statement(node.test, state) if isinstance(node, cst.While) else state
            for counter in syntax.find(node.target, cst.Name) if isinstance(node, cst.For) else ():
                inside = self._bound(counter, inside)
            before, state = state, _merged(state, self._block(node.body.body, inside))
            if state == before:
                return state

    def _bound(self, name: cst.Name, state: _State) -> _State:
        bit = self._bits[name.value]
        return {old: bits | bit for old, bits in state.items() if old.value != name.value} | {name: 0}


def _merged(left: _State, right: _State) -> _State:
    return {binding: left.get(binding, 0) | right.get(binding, 0) for binding in left | right}
