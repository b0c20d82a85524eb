"""Which offsets cannot be negative. `boundary_check` guards both ends of an axis; those need only one."""

import libcst as cst

from xeforge.rewrites.block_pointers.flow import Flow
from xeforge.source import syntax

_KEEP_SIGN = ("cast", "to", "multiple_of", "max_contiguous", "constexpr")


class Signs:
    """A parameter may be negative, unless it serves as an extent, a block's size or a divisor."""

    def __init__(self, flow: Flow) -> None:
        self.flow, self.definitions = flow, flow.definitions
        used = [part for axes in flow.axes.values() for axis in axes for part in (axis.extent, axis.size)]
        for node in flow.file.find_any(cst.BinaryOperation, cst.Call):
            if isinstance(node, cst.BinaryOperation) and isinstance(
                node.operator, cst.FloorDivide | cst.Modulo
            ):
                used.append(node.right)
            elif isinstance(node, cst.Call) and flow.file.tl(node) in ("cdiv", "arange") and node.args:
                used.append(node.args[-1].value)
        self._sizes = {
            binding
            for name in used
            if isinstance(name, cst.Name)
            for binding in self.definitions.bindings(name)
            if self.definitions.is_parameter(binding)
        }
        # Other helpers may have callers in other files.
        self._private = {self.definitions.owner(node) for node in flow.feeders if self._is_parameter(node)}

    def stays_inside(self, pointer: cst.CSTNode, axis: int) -> bool:
        """Whether no way to this block pointer takes its block below zero on an axis."""
        moves = []
        for node in self.flow.upstream(pointer):
            if node in self.flow.axes:
                moves += [each.offset for each in self.flow.axes[node][axis : axis + 1]]
            elif node in self.flow.calls:
                moves += self.flow.steps(node)[axis : axis + 1]
        return all(self._holds(move, frozenset()) for move in moves)

    def _holds(self, node: cst.CSTNode | None, assumed: frozenset[cst.Name]) -> bool:
        match node:
            case cst.Integer():
                return True
            case cst.Name() if bindings := self.definitions.bindings(node):
                return all(each in assumed or self._binds(each, assumed | {each}) for each in bindings)
            case cst.BinaryOperation(
                operator=cst.Add() | cst.Multiply() | cst.FloorDivide() | cst.Modulo() | cst.RightShift()
            ):
                return self._holds(node.left, assumed) and self._holds(node.right, assumed)
            case cst.IfExp():
                return self._holds(node.body, assumed) and self._holds(node.orelse, assumed)
            case cst.Call():
                return self._returns(node, assumed)
        return False

    def _returns(self, call: cst.Call, assumed: frozenset[cst.Name]) -> bool:
        name, given = self.flow.file.tl(call) or syntax.dotted(call.func), [each.value for each in call.args]
        if isinstance(call.func, cst.Attribute) and not self.flow.file.qualified(call):
            name, given = call.func.attr.value, [call.func.value, *given]
        if name in _KEEP_SIGN:
            return bool(given) and self._holds(given[0], assumed)
        if name in ("max", "maximum", "min", "minimum", "cdiv") and len(given) == 2:
            return (any if name.startswith("max") else all)(self._holds(each, assumed) for each in given)
        return name in ("program_id", "num_programs")

    def _binds(self, binding: cst.Name, assumed: frozenset[cst.Name]) -> bool:
        match self.flow.file.parent(binding):
            case cst.Param() if binding not in self._sizes:
                passed = [given for _, given in self.definitions.arguments(binding)]
                is_private = self.definitions.owner(binding) in self._private
                return is_private and all(self._holds(each, assumed) for each in passed)
            case cst.Param():
                return True
            case cst.AugAssign(operator=cst.AddAssign() | cst.MultiplyAssign(), value=value):
                return self._holds(binding, assumed) and self._holds(value, assumed)
            case cst.For(iter=cst.Call() as bounds):
                return self._counts(bounds, assumed)
        return self._holds(self.definitions.assigned(binding), assumed)

    def _counts(self, bounds: cst.Call, assumed: frozenset[cst.Name]) -> bool:
        if (self.flow.file.tl(bounds) or syntax.dotted(bounds.func)) not in ("range", "static_range"):
            return False
        start, stop = syntax.argument(bounds, 0, "arg1"), syntax.argument(bounds, 1, "arg2")
        step = syntax.argument(bounds, 2, "step")
        if isinstance(step, cst.UnaryOperation) and isinstance(step.operator, cst.Minus):
            ends_at_zero = syntax.literal(stop) == -1 or self._holds(stop, assumed)
            return ends_at_zero and self._holds(step.expression, assumed)
        return (not stop or self._holds(start, assumed)) and (not step or self._holds(step, assumed))

    def _is_parameter(self, node: cst.CSTNode) -> bool:
        return isinstance(node, cst.Name) and self.definitions.is_parameter(node)
