"""Writes each block pointer as a tensor of pointers, and each `boundary_check` as a mask.

Indices stay 32 bits wide and are widened before they meet a stride, as in Triton's own block pointers.
"""

import functools
from collections.abc import Sequence
from typing import Any

import libcst as cst

from xeforge.rewrites.block_pointers.calls import BOUNDARY_OPTIONS, ApiCall, constant
from xeforge.rewrites.block_pointers.flow import Flow
from xeforge.rewrites.block_pointers.parts import Part, Parts, moved_from
from xeforge.rewrites.block_pointers.signs import Signs
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.line_breaks import LINE_LENGTH


def lower(flow: Flow) -> Edits:
    """Writing one statement can ask a part of earlier ones, so it starts over until none is asked anew."""
    parts, signs = Parts(flow), Signs(flow)
    while True:
        asked = sum(map(len, parts.needed.values()))
        edits = _Lowering(flow, parts, signs).edits
        if asked == sum(map(len, parts.needed.values())):
            return edits


class _Lowering:
    def __init__(self, flow: Flow, parts: Parts, signs: Signs) -> None:
        self.flow, self.parts, self.signs = flow, parts, signs
        self.file, self.definitions, self.edits = flow.file, flow.definitions, Edits(flow.file)
        for access, call in flow.accesses():
            self._access(access, call)
        for node in filter(flow.migrates, reversed(flow.feeders)):
            self._element_type(node)
            if isinstance(node, cst.Name) and (value := self.definitions.assigned(node)):
                self._assignment(node, value)
        for binding in [each for each, needs in parts.needed.items() if needs and not flow.migrates(each)]:
            self._placeholders(binding)
        for helper in self.file.kernels.values():
            self._parameters(helper.node)
            self._results(helper.node, self.definitions.calls(helper))

    @functools.cached_property
    def tl(self) -> str:
        return self.edits.spell("triton.language")

    def _access(self, node: cst.Call, call: ApiCall) -> None:
        checked, padding = (constant(self.definitions, call.arguments.get(name)) for name in BOUNDARY_OPTIONS)
        bounds = []
        # Triton reads a bare number as one axis, and a bare 0 as none.
        for axis in sorted(checked if isinstance(checked, tuple | list) else [checked] if checked else []):
            pointer = cst.ensure_type(call.subject, cst.Name)
            index, extent = (self.parts.value(pointer, Part(kind, axis))[0] for kind in ("index", "extent"))
            bounds += [] if self.signs.stays_inside(pointer, axis) else [f"{index} >= 0"]
            bounds += [f"{index} < {_term(extent)}"]
        added = (
            {"mask": " & ".join(f"({each})" for each in bounds) if bounds[1:] else bounds[0]}
            if bounds
            else {}
        )
        if bounds and call.name == "load":
            added["other"] = 'float("nan")' if padding == "nan" else "0.0"
        gone = {*BOUNDARY_OPTIONS, *(("mask", "other") if self.flow.migrates(call.subject) else ())}
        names = {value: name for name, value in call.arguments.items()}

        def rewrite(updated: cst.Call) -> cst.Call:
            kept = []
            for name, given in zip((names[each.value] for each in node.args), updated.args, strict=True):
                if name not in gone:
                    is_placed = given.keyword or name in ("pointer", "value", "mask", "other")
                    kept.append((name, given if is_placed else syntax.keyword(name, given.value)))
            new = [syntax.keyword(name, syntax.expression(text)) for name, text in added.items()]
            place = sum(name in ("pointer", "value") for name, _ in kept)
            arguments = [given for _, given in kept]
            arguments[place:place] = new
            if isinstance(updated.func, cst.Attribute) and not self.file.tl(node):
                arguments.insert(0, cst.Arg(updated.func.value))
                updated = updated.with_changes(func=syntax.expression(f"{self.tl}.{call.name}"))
            return syntax.with_arguments(updated, arguments)

        self.edits.update(node, rewrite)
        if comments := [
            each for given in node.args if names[given.value] in gone for each in _comments(given)
        ]:
            self.edits.update(self.file.statement_of(node), functools.partial(_with_comments, comments))

    def _element_type(self, node: cst.CSTNode) -> None:
        """A block pointer's `element_ty` was the type of its whole block."""
        match list(self.file.ancestors(node))[:3]:
            case [cst.Attribute() as kind, cst.Attribute(attr=cst.Name("element_ty")) as block, outer]:
                is_doubled = isinstance(outer, cst.Attribute) and outer.attr.value == "element_ty"
                if is_doubled or kind.attr.value == "type":
                    self.edits.replace(outer if is_doubled else block, f"{_text(node)}.dtype.element_ty")

    def _assignment(self, target: cst.Name, value: cst.BaseExpression) -> None:
        if value in self.flow.axes:
            lines = self._made(target, value)
        elif isinstance(source := moved_from(self.flow, value), cst.Name):
            lines = self._moved(target, source, self.flow.steps(value) if value is not source else [])
        else:
            return
        statement = self.file.statement_of(target)
        comments = _comments(value)
        self.edits.replace(statement, "\n".join([*comments, *lines]) if lines else [])

    def _made(self, target: cst.Name, make: cst.BaseExpression) -> list[str]:
        axes, needed = self.flow.axes[make], self.parts.needed[target]
        lines, terms = [], [_term(_text(self.flow.calls[make].arguments["base"]))]
        for place, axis in enumerate(axes):
            spread = ", ".join(":" if each is axis else "None" for each in axes)
            lanes = f"{self.tl}.arange(0, {_text(axis.size)})" + (f"[{spread}]" if axes[1:] else "")
            index, stride = self.parts.name(target, Part("index", place)), _text(axis.stride)
            start = "" if syntax.literal(axis.offset) == 0 else f"{_term(_text(axis.offset))} + "
            lines.append(f"{index} = {start}{lanes}")
            for part in sorted(each for each in needed if each.axis == place and each.kind != "index"):
                lines.append(
                    f"{self.parts.name(target, part)} = {self._wide(_text(getattr(axis, part.kind)))}"
                )
            if Part("stride", place) in needed:
                terms.append(f"{index} * {self.parts.name(target, Part('stride', place))}")
            else:
                terms.append(index if stride == "1" else f"{index}.to({self.tl}.int64) * {_factor(stride)}")
        lines += [
            f"{self.parts.name(target, part)} = None" for part in sorted(needed) if part.axis >= len(axes)
        ]
        return [*lines, self._sum(target, "=", terms)]

    def _moved(self, target: cst.Name, source: cst.Name, steps: Sequence[cst.BaseExpression]) -> list[str]:
        moves = {axis: _text(step) for axis, step in enumerate(steps) if syntax.literal(step) != 0}
        terms = []
        for axis, step in moves.items():
            stride, is_wide = self.parts.value(source, Part("stride", axis))
            if "1" in (stride, step) and len(moves) == 1:
                terms.append(_term(step if stride == "1" else stride))
            elif stride == "1":
                terms.append(_term(step))
            else:
                terms.append(f"{_factor(step) if is_wide else self._wide(step)} * {_factor(stride)}")
        in_place = target.value == source.value
        if in_place:
            lines = [self._sum(target, "+=", terms)] if terms else []
        else:
            lines = [self._sum(target, "=", [source.value, *terms])]
        for part in self._needs(target):
            name, before = self.parts.name(target, part), self._handed(source, part)
            if part.kind == "index" and part.axis in moves:
                step = moves[part.axis]
                lines.append(
                    _added(name, "+=", [step]) if in_place else _added(name, "=", [before, _term(step)])
                )
            elif name != before:
                lines.append(f"{name} = {before}")
        return lines

    def _placeholders(self, binding: cst.Name) -> None:
        """A variable that holds a block pointer on one path may hold None or a plain pointer on another."""
        reads = self.definitions.reads(binding)
        if all(any(call.subject is read for call in self.flow.calls.values()) for read in reads):
            return  # on that path, nothing reads the parts
        read = next(filter(self.flow.migrates, reads))
        lines = "\n".join(f"{self.parts.name(read, part)} = None" for part in self._needs(binding))
        if self.definitions.is_parameter(binding):
            body = cst.ensure_type(self.file.statement_of(binding), cst.FunctionDef).body.body
            first: Any = next(each for each in body if binding.value in syntax.names_written(each))
            self.edits.insert_before(first, lines)
        else:
            self.edits.insert_after(self.file.statement_of(binding), lines)

    def _parameters(self, helper: cst.FunctionDef) -> None:
        """A parameter's parts follow it, in the signature and in every call."""
        added: dict[cst.CSTNode, list[Any]] = {}
        calls: dict[cst.Call, None] = {}
        for parameter in (each for each in helper.params.params if self.flow.migrates(each.name)):
            names = {part: self.parts.name(parameter.name, part) for part in self._needs(parameter.name)}
            default = cst.Name("None") if parameter.default else None
            added[parameter] = [
                cst.Param(cst.Name(name), default=default, equal=parameter.equal) for name in names.values()
            ]
            for call, pointer in self.definitions.arguments(parameter.name) if names else ():
                if pointer and isinstance(given := self.file.parent(pointer), cst.Arg):
                    values = {
                        name: syntax.expression(self._handed(pointer, part)) for part, name in names.items()
                    }
                    added[given] = [
                        syntax.keyword(name, value) if given.keyword else cst.Arg(value)
                        for name, value in values.items()
                    ]
                    calls[call] = None
        if calls:
            old = helper.params.params
            self.edits.update(
                helper, lambda new: syntax.with_parameters(new, _with(added, old, new.params.params))
            )
        for call in calls:
            self.edits.update(call, functools.partial(_with_arguments, added, call))

    def _results(self, helper: cst.FunctionDef, calls: Sequence[cst.Call]) -> None:
        """A result's parts follow it too."""
        targets = [
            _items(assign.targets[0].target)
            for call in calls
            if isinstance(assign := self.file.parent(call), cst.Assign)
        ]
        needs: dict[int, set[Part]] = {}
        for place, target in (each for names in targets for each in enumerate(names)):
            if isinstance(target, cst.Name) and self.flow.migrates(target):
                needs.setdefault(place, set()).update(self.parts.needed[target])
        returned = [_items(each.value) for each in syntax.find(helper.body, cst.Return) if each.value]
        for spell, lists in ((self.parts.name, targets), (self._handed, returned)):
            for items in lists if any(needs.values()) else ():
                extras = [
                    [spell(item, part) for part in sorted(needs.get(at, ()))] for at, item in enumerate(items)
                ]
                whole = (
                    items[0] if len(items) == 1 else self.file.parent(self.file.parent(items[0]) or items[0])
                )
                self.edits.update(whole or items[0], functools.partial(_with_elements, extras))

    def _needs(self, binding: cst.Name) -> list[Part]:
        return sorted(self.parts.needed[binding])

    def _handed(self, pointer: cst.BaseExpression, part: Part) -> str:
        """Extents and strides travel as 64-bit values, so that a loop or a branch sees one type."""
        if not (isinstance(pointer, cst.Name) and self.flow.migrates(pointer)):
            return "None"
        text, is_variable = self.parts.value(pointer, part)
        return text if is_variable else self._wide(text)

    def _wide(self, text: str) -> str:
        return f"{self.tl}.cast({text}, {self.tl}.int64)"

    def _sum(self, target: cst.Name, operator: str, terms: Sequence[str]) -> str:
        margin = 4 * sum(isinstance(each, cst.IndentedBlock) for each in self.file.ancestors(target))
        line = _added(target.value, operator, terms)
        if margin + len(line) <= LINE_LENGTH:
            return line
        return f"{target.value} {operator} (\n    " + "\n    + ".join(terms) + "\n)"


def _added(name: str, operator: str, terms: Sequence[str]) -> str:
    """`name = a + b` or `name += a + b`, with a minus where a term is a negated product."""

    def signed(term: str) -> tuple[str, str]:
        is_negated = term[0] == "-" and not set(term[1:]) & set("+-/%<>&|^")
        return ("-", term[1:]) if is_negated else ("+", term)

    if operator == "+=" and len(terms) == 1:
        return "{} {}= {}".format(name, *signed(terms[0]))
    return " ".join([name, operator, terms[0], *(word for term in terms[1:] for word in signed(term))])


def _text(node: Any) -> str:
    return syntax.canonical(node)


def _factor(text: str) -> str:
    node = syntax.expression(text)
    return (
        text if isinstance(node, cst.UnaryOperation) and text[0] == "-" else syntax.code(syntax.operand(node))
    )


def _term(text: str) -> str:
    """In brackets, unless it binds at least as tightly as `+`."""
    node = syntax.expression(text)
    arithmetic = (cst.Add, cst.Subtract, cst.Multiply, cst.FloorDivide, cst.Modulo)
    return text if isinstance(getattr(node, "operator", None), arithmetic) else _factor(text)


def _items(node: Any) -> list[Any]:
    return [element.value for element in node.elements] if isinstance(node, cst.Tuple) else [node]


def _with(added: dict[cst.CSTNode, list[Any]], old: Sequence[Any], new: Sequence[Any]) -> list[Any]:
    return [each for before, now in zip(old, new, strict=True) for each in (now, *added.get(before, ()))]


def _with_arguments(added: dict[cst.CSTNode, list[Any]], old: cst.Call, new: cst.Call) -> cst.Call:
    return syntax.with_arguments(new, _with(added, old.args, new.args))


def _with_elements(extras: Sequence[Sequence[str]], node: Any) -> cst.Tuple:
    old = node.elements if isinstance(node, cst.Tuple) else [cst.Element(node)]
    elements = [
        each
        for element, texts in zip(old, extras, strict=True)
        for each in (element, *(cst.Element(syntax.expression(text)) for text in texts))
    ]
    brackets = (
        {"lpar": node.lpar, "rpar": node.rpar} if isinstance(node, cst.Tuple) else {"lpar": (), "rpar": ()}
    )
    return cst.Tuple(elements, **brackets)


def _comments(node: cst.CSTNode) -> list[str]:
    if isinstance(node, cst.Comment):
        return [node.value]
    return [each for child in node.children for each in _comments(child)] if "#" in syntax.code(node) else []


def _with_comments(comments: Sequence[str], statement: Any) -> Any:
    kept = _comments(statement)
    lines = [cst.EmptyLine(comment=cst.Comment(text)) for text in comments if text not in kept]
    return statement.with_changes(leading_lines=[*statement.leading_lines, *lines])
