"""Rewrites statements until every block pointer that is made, moved or chosen is assigned to a variable."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import libcst as cst

from xeforge.rewrites.block_pointers.calls import BOUNDARY_OPTIONS
from xeforge.rewrites.block_pointers.flow import Flow
from xeforge.rewrites.block_pointers.parts import is_cheap
from xeforge.source import syntax
from xeforge.source.edits import Edits


def flatten(flow: Flow) -> Edits:
    """One step for each statement that needs any."""
    file, edits = flow.file, Edits(flow.file)
    involved = sorted(filter(flow.migrates, flow.feeders), key=file.place)
    involved += [
        option
        for _, call in flow.accesses()
        for name in BOUNDARY_OPTIONS
        if isinstance(option := call.arguments.get(name), cst.IfExp)
    ]
    lines: dict[Any, list[cst.CSTNode]] = defaultdict(list)
    for node in involved:
        if own := next(
            (each for each in file.ancestors(node) if isinstance(each, cst.BaseSmallStatement)), None
        ):
            lines[file.parent(own)].append(node)
    taken = set(file.names)
    for line, nodes in lines.items():
        if not syntax.simple(line):
            _one_a_line(edits, line)
        elif choice := _outermost_choice(flow, line, nodes):
            _branch(edits, line, choice)
        elif _unpacks(flow, line):
            edits.replace(line, _in_turn(line.body[0], taken))
        elif (
            isinstance(small := line.body[0], cst.Expr)
            and flow.migrates(small.value)
            and small.value in flow.calls
        ):
            edits.remove(line)  # an `advance` whose result is dropped never had an effect
        elif found := next(_nameless(flow, nodes), None):
            value, name = found[0], _fresh(found[1], taken)
            edits.insert_before(line, [_assignment(name, value)])
            edits.replace(value, name)
    return edits


def _one_a_line(edits: Edits, line: cst.SimpleStatementLine | cst.SimpleStatementSuite) -> None:
    """For `a; b` and `if c: a`."""
    apart = [
        cst.SimpleStatementLine([each.with_changes(semicolon=cst.MaybeSentinel.DEFAULT)])
        for each in line.body
    ]
    if isinstance(line, cst.SimpleStatementSuite):
        edits.replace(line, cst.IndentedBlock(apart, header=line.trailing_whitespace))
    else:
        edits.replace(line, apart)


def _outermost_choice(flow: Flow, line: cst.CSTNode, nodes: Sequence[cst.CSTNode]) -> cst.IfExp | None:
    """What only one arm of `a if c else b` makes must not be made above it: its base may be None."""
    made = [node for node in nodes if not isinstance(node, cst.Name)]
    around = {above for node in made for above in (node, *flow.file.ancestors(node))}
    return next((choice for choice in syntax.find(line, cst.IfExp) if choice in around), None)


def _branch(edits: Edits, line: cst.SimpleStatementLine, choice: cst.IfExp) -> None:
    is_whole = isinstance(edits.file.parent(choice), cst.BaseSmallStatement | cst.Arg)
    then, otherwise = (
        cst.IndentedBlock([cst.SimpleStatementLine([syntax.replaced(line.body[0], {choice: value})])])
        for arm in (choice.body, choice.orelse)
        for value in [arm if is_whole and not choice.lpar else syntax.operand(arm)]
    )
    then = then.with_changes(header=line.trailing_whitespace)
    edits.replace(line, cst.If(syntax.expression(syntax.canonical(choice.test)), then, cst.Else(otherwise)))


def _unpacks(flow: Flow, line: cst.SimpleStatementLine) -> bool:
    match line.body[0]:
        case cst.Assign(value=cst.Tuple(elements=elements)):
            return any(flow.migrates(each.value) for each in elements)
    return False


def _in_turn(assign: Any, taken: set[str]) -> list[cst.BaseStatement]:
    """`a, b = x, y` as two assignments, through temporaries where `y` reads `a`."""
    names = [element.value for element in assign.targets[0].target.elements]
    values = [element.value for element in assign.value.elements]
    first, last = [], []
    for place, (name, value) in enumerate(zip(names, values, strict=True)):
        target = syntax.code(name)
        if syntax.names_read(name) & syntax.names_read(*values[place + 1 :]):
            target = _fresh(f"next_{syntax.find(name, cst.Name)[0].value}", taken)
            last.append(_assignment(syntax.code(name), cst.Name(target)))
        first.append(_assignment(target, value))
    return first + last


def _nameless(flow: Flow, nodes: Sequence[cst.CSTNode]) -> Iterator[tuple[cst.BaseExpression, str]]:
    """The values that need a variable, inner ones first, each with a name for it."""
    for node in (each for each in reversed(nodes) if isinstance(each, cst.Call)):
        call = flow.calls.get(node)
        steps = flow.steps(node) if call and call.name == "advance" else []
        for step in steps:
            if step in syntax.walk(node) and not is_cheap(flow.file, step):
                yield step, "step"  # it will move both the pointers and their index
        if not isinstance(flow.file.parent(node), cst.Assign | cst.AnnAssign | cst.Expr):
            names = syntax.variables(call.subject if call and call.subject else node)
            stem = next((name.value for name, _ in names if name.value not in flow.file.imports), "block")
            yield node, f"moved_{stem}" if steps else f"{stem.removesuffix('_ptr').strip('_')}_ptrs"


def _fresh(wanted: str, taken: set[str]) -> str:
    taken.add(name := syntax.fresh_name(wanted, taken))
    return name


def _assignment(target: str, value: cst.BaseExpression) -> cst.BaseStatement:
    value = syntax.operand(value) if "\n" in syntax.code(value) else value
    assign = cst.ensure_type(syntax.simple(syntax.statements(f"{target} = 0")[0]), cst.Assign)
    return cst.SimpleStatementLine([assign.with_changes(value=value)])
