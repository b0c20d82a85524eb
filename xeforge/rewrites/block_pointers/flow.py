"""Follows each block pointer from where it is made to where it is used, and notes what cannot be followed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from xeforge.rewrites.block_pointers.calls import (
    BOUNDARY_OPTIONS,
    UNKNOWN,
    ApiCall,
    Axis,
    api_call,
    axes_of,
    constant,
    per_axis,
)
from xeforge.source import syntax
from xeforge.source.definitions import Definitions
from xeforge.source.file import SourceFile

_ELSEWHERE = "Move both ends into one file, or pass the base, strides and offsets instead."
_OWN_LINE = "Assign it to a variable on a line of its own, and use that."


@dataclass(frozen=True)
class Refusal:
    line: int
    reason: str  # the cause, then the mend


class Flow:
    """Its nodes are the expressions that are block pointers, and the targets and parameters that hold one."""

    def __init__(self, file: SourceFile) -> None:
        self.file, self.definitions = file, Definitions(file)
        self.feeders: dict[cst.CSTNode, list[cst.CSTNode]] = {}  # where each node's value may come from
        self.axes: dict[cst.CSTNode, list[Axis]] = {}  # of each `make_block_ptr`
        self._refused: dict[cst.CSTNode, str] = {}
        self.calls: dict[cst.CSTNode, ApiCall] = {
            node: call for node in file.find(cst.Call) if (call := api_call(file, node))
        }
        for node, call in self.calls.items():
            if call.name == "make_block_ptr" and file.tl(node):
                self._start(node, call)
        for node, call in self.calls.items():
            self._check(node, call)
        self._left_alone = self._linked({self._function(node) for node in self._refused})

    @property
    def refusals(self) -> tuple[Refusal, ...]:
        found = {Refusal(self.file.line(node), reason) for node, reason in self._refused.items()}
        return tuple(sorted(found, key=lambda refusal: (refusal.line, refusal.reason)))

    def migrates(self, node: cst.CSTNode | None) -> bool:
        """Whether this is a block pointer, in a function that can be migrated."""
        return node in self.feeders and node is not None and self._function(node) not in self._left_alone

    def accesses(self) -> Iterator[tuple[cst.Call, ApiCall]]:
        for node, call in self.calls.items():
            if call.name in ("load", "store") and self._function(node) not in self._left_alone:
                has_options = self.file.tl(node) and call.arguments.keys() & BOUNDARY_OPTIONS
                if call.subject in self.feeders or has_options:
                    yield cst.ensure_type(node, cst.Call), call

    def upstream(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """The node, and every node that its value may have passed through."""
        found = {node: None}
        pending = [node]
        while pending:
            fresh = [each for each in self.feeders[pending.pop()] if each not in found]
            found |= dict.fromkeys(fresh)
            pending += fresh
        return list(found)

    def rank(self, node: cst.CSTNode) -> int:
        return max(len(self.axes.get(each, ())) for each in self.upstream(node))

    def steps(self, advance: cst.CSTNode) -> list[cst.BaseExpression]:
        return per_axis(self.definitions, self.calls[advance].arguments["offsets"], self.rank(advance))

    def _start(self, make: cst.CSTNode, call: ApiCall) -> None:
        if not self.definitions.owner(make):
            self._refused[make] = (
                "The function that makes this block pointer is not under `@triton.jit`, or a later one has "
                "its name. Decorate it, or rename one of them."
            )
        elif axes := axes_of(self.definitions, call):
            self.axes[make] = axes
        else:
            self._refused[make] = (
                "The number of this block pointer's axes does not show. "
                "Write its six arguments out, as tuples of one length."
            )
        self.feeders[make], pending = [], [make]
        while pending:
            for taker in self._takers(giver := pending.pop()):
                if taker not in self.feeders:
                    pending.append(taker)
                self.feeders.setdefault(taker, []).append(giver)

    def _takers(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """Where a block pointer goes next."""
        parent = self.file.parent(node)
        holder = self.file.parent(parent) if parent else None
        is_target = isinstance(parent, cst.Element) and self._is_target(holder)
        if isinstance(node, cst.Name) and (is_target or self._is_target(node)):
            return [*self.definitions.reads(node)]
        if not self._can_stand_alone(node):
            return self._refuse(
                node, f"A block pointer is made in a condition or a comprehension. {_OWN_LINE}"
            )
        match parent:
            case cst.Assign(targets=[cst.AssignTarget(cst.Name() as name)]) | cst.AnnAssign(
                cst.Name() as name
            ):
                return [name]
            case cst.IfExp(test=test) if test is not node:
                return [parent]
            case cst.Return():
                return [*self._callers(node)]
            case cst.Element() if isinstance(holder, cst.Tuple):
                return self._unpacked(node, holder, holder.elements.index(parent))
            case cst.Arg() if isinstance(holder, cst.Call):
                return self._passed(node, holder)
            case cst.Attribute() if isinstance(holder, cst.Call) and holder in self.calls:
                return self._passed(node, holder)
            case cst.Attribute(attr=cst.Name("dtype" | "type")) if _attribute(holder) == "element_ty":
                if _attribute(self.file.parent(holder or node)) not in ("shape", "numel", "get_block_shapes"):
                    return []
            case cst.Expr() | cst.Comparison(comparisons=[cst.ComparisonTarget(cst.Is() | cst.IsNot())]):
                return []
        return self._refuse(
            node, "A block pointer is used for more than loads, stores and its element type. Remove that use."
        )

    def _passed(self, node: cst.CSTNode, call: cst.Call) -> list[cst.CSTNode]:
        if any(each.star for each in call.args):
            return self._refuse(node, "A block pointer is passed beside `*` arguments. Write them out.")
        if (known := self.calls.get(call)) and known.subject is node and known.name != "make_block_ptr":
            return [call] if known.name == "advance" else []
        if helper := self.definitions.helper(call):
            for place, parameter in enumerate(helper.node.params.params):
                if syntax.argument(call, place, parameter.name.value) is node:
                    return [parameter.name]
        called = syntax.canonical(call.func)
        return self._refuse(
            node,
            f"A block pointer is passed to `{called}`, which is no jit function of this file. {_ELSEWHERE}",
        )

    def _callers(self, node: cst.CSTNode) -> list[cst.Call]:
        if not (calls := self.definitions.calls(self.definitions.owner(node))):
            self._refuse(node, f"A block pointer is returned to a caller in another file. {_ELSEWHERE}")
        return calls

    def _unpacked(self, node: cst.CSTNode, packed: cst.Tuple, place: int) -> list[cst.CSTNode]:
        is_returned = isinstance(self.file.parent(packed), cst.Return)
        targets: list[cst.CSTNode] = []
        for value in self._callers(node) if is_returned else [packed]:
            match self.file.parent(value):
                case cst.Assign(targets=[cst.AssignTarget(target=cst.Tuple(elements=names))]) if len(
                    names
                ) == len(packed.elements) and isinstance(names[place].value, cst.Name):
                    targets.append(names[place].value)
                case cst.Expr():
                    pass
                case _:
                    self._refuse(value, "A block pointer is kept in a tuple. Unpack the tuple at once.")
        return targets

    def _is_target(self, node: cst.CSTNode | None) -> bool:
        parent = self.file.parent(node) if node else None
        return node is getattr(parent, "target", None) or isinstance(parent, cst.Param)

    def _can_stand_alone(self, node: cst.CSTNode) -> bool:
        """Whether the expression may move to a line of its own, just above its statement."""
        if isinstance(node, cst.Name):
            return True
        for above in self.file.ancestors(node):
            if isinstance(above, cst.BaseSmallStatement):
                return True
            if isinstance(above, cst.BooleanOperation | cst.BaseComp | cst.Lambda | cst.BaseStatement):
                break
        return False

    def _check(self, node: cst.CSTNode, call: ApiCall) -> None:
        options = [call.arguments.get(name) for name in BOUNDARY_OPTIONS]
        values = [constant(self.definitions, arm) for each in options for arm in self._arms(each)]
        has_steps = isinstance(call.arguments.get("offsets"), cst.Tuple | cst.List)
        is_ours = self.file.tl(node) or (
            self.definitions.owner(node) and call.name == "advance" and has_steps
        )
        if call.subject not in self.feeders:
            if is_ours and (call.name == "advance" or any(values)):
                self._refuse(node, f"This block pointer is not made in this file. {_ELSEWHERE}")
        elif UNKNOWN in values:
            self._refuse(node, "`boundary_check` or `padding_option` is no constant. Write it as a literal.")
        elif call.name == "advance" and "offsets" not in call.arguments:
            self._refuse(node, "This `advance` has no offsets. Give it one for each axis.")

    def _arms(self, option: cst.BaseExpression | None) -> list[cst.BaseExpression | None]:
        if isinstance(option, cst.IfExp) and self._can_stand_alone(option):
            return [*self._arms(option.body), *self._arms(option.orelse)]
        return [option]

    def _refuse(self, node: cst.CSTNode, reason: str) -> list[cst.CSTNode]:
        self._refused.setdefault(node, reason)
        return []

    def _function(self, node: cst.CSTNode) -> cst.CSTNode | None:
        return self.file.enclosing(node, cst.FunctionDef)

    def _linked(self, functions: set[cst.CSTNode | None]) -> set[cst.CSTNode | None]:
        """With all the functions that hand block pointers to them or take some from them."""
        partners: dict[cst.CSTNode | None, set[cst.CSTNode | None]] = defaultdict(set)
        for node, feeders in self.feeders.items() if functions else ():
            for ends in ({self._function(node), self._function(feeder)} for feeder in feeders):
                for end in ends:
                    partners[end] |= ends
        while fresh := {each for function in functions for each in partners[function]} - functions:
            functions = functions | fresh
        return functions


def _attribute(node: cst.CSTNode | None) -> str | None:
    return node.attr.value if isinstance(node, cst.Attribute) else None
