"""Which of a launch's arguments may lie in the same memory, on any path through the host code."""

from collections.abc import Iterator

import libcst as cst

from xeforge.source import syntax
from xeforge.source.file import Kernel, Site, SourceFile
from xeforge.source.host import asks_metadata
from xeforge.source.purity import VIEWS

# The calls that may have allocated a tensor. None stands for all memory that other code can reach.
Origins = set[cst.Call | None]
Nodes = frozenset[cst.CSTNode]

_ALLOCATIONS = ("empty", "zeros", "ones", "full", "rand", "randn", "empty_strided", "clone")
_SAME_OR_A_COPY = VIEWS | {"to", "float", "half", "bfloat16", "type_as", "reshape_as", "T", "mT", "data"}


def may_share(file: SourceFile, kernel: Kernel, first: str, second: str) -> bool:
    """Whether some call could give two of a kernel's parameters overlapping tensors, as `out=x` does."""
    if first == second or not file.only_launched(kernel):
        return True
    tracers = (_Tracer(file, site) for site in file.sites_of(kernel))
    return any(tracer.passed(first) & tracer.passed(second) for tracer in tracers)


class _Tracer:
    """Follows the arguments of one launch back through its function."""

    def __init__(self, file: SourceFile, site: Site) -> None:
        self.file, self.site = file, site
        self._now = file.span([site.call, *_loops(file, site.call)][-1])  # with all that repeats around it

    def passed(self, parameter: str) -> Origins:
        if parameter in self.site.arguments:
            return self._origins(self.site.arguments[parameter])
        unnamed = (each.value for each in self.site.call.args if each not in self.site.bound.values())
        return {None}.union(*map(self._origins, unnamed))

    def _origins(self, node: cst.CSTNode | None, seen: Nodes = frozenset()) -> Origins:
        if node is None or node in seen:
            return set() if node else {None}
        if isinstance(node, cst.Call) and _allocates(self.file, node):
            return {node, None} if self._escapes(node) else {node}
        parts = _bindings(self.file, node) if isinstance(node, cst.Name) else _viewed(node) or [None]
        return {origin for part in parts for origin in self._origins(part, seen | {node})}

    def _escapes(self, node: cst.CSTNode, seen: Nodes = frozenset()) -> bool:
        """Whether, before the launch, a tensor is put where code that is not followed could fetch it."""
        file, parent = self.file, self.file.parent(node)
        if node in seen or parent is None or (isinstance(node, cst.Name) and asks_metadata(file, node)):
            return False
        if node in _viewed(parent):
            return self._escapes(parent, seen | {node})
        if targets := [name for name, value in _pairs(file.statement_of(node)) if value is node]:
            return any(
                not isinstance(name, cst.Name)
                or any(self._escapes(read, seen | {node}) for read in self._reads_since(name))
                for name in targets
            )
        is_launched = any(parent in site.call.args for site in file.sites)
        ends = isinstance(parent, cst.Return) and file.enclosing(node, cst.FunctionDef) is self.site.function
        is_idle = isinstance(parent, cst.Comparison | cst.Expr)
        return not (is_launched or ends or is_idle or _is_filled(file, node))

    def _reads_since(self, write: cst.Name) -> Iterator[cst.Name]:
        file = self.file
        loops = _loops(file, write)
        start = file.place(loops[-1]) if loops else file.span(file.statement_of(write)).stop
        for use, written in file.uses_of(write):
            is_captured = file.own_scope(use) is not file.own_scope(write)
            if not written and (is_captured or start <= file.place(use) < self._now.stop):
                yield use


def _loops(file: SourceFile, node: cst.CSTNode) -> list[cst.CSTNode]:
    return [each for each in file.ancestors(node) if isinstance(each, cst.For | cst.While)]


def _is_filled(file: SourceFile, node: cst.CSTNode) -> bool:
    """Whether it is only written to here, as in `y.zero_()` and `y[0] = 1`."""
    match parent := file.parent(node):
        case cst.Attribute(attr=cst.Name("zero_" | "fill_" | "copy_")):
            return isinstance(file.parent(file.parent(parent) or parent), cst.Expr)
    return isinstance(node, cst.Subscript) and isinstance(parent, cst.AssignTarget)


def _allocates(file: SourceFile, call: cst.Call) -> bool:
    if name := file.qualified(call):
        is_allocation = name.removesuffix("_like") in (f"torch.{each}" for each in _ALLOCATIONS)
        return is_allocation and syntax.argument(call, None, "out") is None
    method = call.func.attr.value if isinstance(call.func, cst.Attribute) else ""
    return method == "clone" or method in (f"new_{each}" for each in _ALLOCATIONS)


def _viewed(node: cst.CSTNode) -> list[cst.CSTNode | None]:
    """The expressions whose memory this one may pass on."""
    match node:
        case cst.IfExp():
            return [node.body, node.orelse]
        case cst.Subscript():
            return [node.value]
        case cst.Attribute() if node.attr.value in _SAME_OR_A_COPY:
            return [node.value]
        case cst.Call(func=cst.Attribute() as method) if _viewed(method):
            return [method]
    return []


def _bindings(file: SourceFile, name: cst.Name) -> Iterator[cst.CSTNode | None]:
    """The values that a variable may hold where it is read; None for one that cannot be told."""
    if name.value == "None":
        return
    scope, above = file.scope_of(name), set(file.ancestors(name))
    is_local = (
        scope is not file.module and scope is file.own_scope(name) and name.value not in file.shared_names
    )
    if not is_local:
        yield None
    for write in reversed([use for use, written in file.uses_of(name) if written]):
        statement = file.statement_of(write)
        value = next((value for target, value in _pairs(statement) if target is write), None)
        is_earlier = file.place(write) < file.place(name) and not (value and statement in above)
        if is_earlier or not is_local or above.intersection(_loops(file, write)):
            yield value
        if is_local and is_earlier and value and file.parent(statement) in above:
            return  # every path runs it, so what came before is gone


def _pairs(statement: cst.CSTNode) -> Iterator[tuple[cst.BaseExpression, cst.BaseExpression]]:
    """Each target of an assignment, with its own value."""
    match syntax.simple(statement):
        case cst.Assign([cst.AssignTarget(cst.Tuple(names))], cst.Tuple(values)):
            if not syntax.find(statement, cst.StarredElement):
                yield from ((name.value, value.value) for name, value in zip(names, values, strict=False))
        case cst.Assign(targets, value):
            yield from ((each.target, value) for each in targets)
        case cst.AnnAssign(target=target, value=cst.BaseExpression() as value):
            yield target, value
