"""Small tools for LibCST nodes. Nodes compare and hash by identity; `same` compares their meaning."""

import ast
import dataclasses
import functools
import itertools
import textwrap
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import libcst as cst

Node = TypeVar("Node", bound=cst.CSTNode)

_BLANK = cst.Module(body=())
_ATOMS = (cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.BaseNumber, cst.BaseString, cst.List)
_LAYOUT = ("whitespace", "lines", "header", "footer", "lpar", "rpar", "comma", "bracket", "brace")
_BINDING_FIELDS: dict[type, str] = {
    **dict.fromkeys((cst.FunctionDef, cst.ClassDef, cst.Param, cst.AsName), "name"),
    **dict.fromkeys((cst.AssignTarget, cst.AnnAssign, cst.AugAssign, cst.NamedExpr, cst.Del), "target"),
    **dict.fromkeys((cst.For, cst.CompFor), "target"),
}


def code(node: cst.CSTNode) -> str:
    return _BLANK.code_for_node(node)


def expression(text: str) -> cst.BaseExpression:
    return cst.parse_expression(text)


def statements(text: str) -> list[cst.BaseStatement]:
    """Statements from text at any indentation. Comments and blank lines above the first stay with it."""
    module = cst.parse_module(textwrap.dedent(text).rstrip() + "\n")
    first, *rest = module.body
    return [first.with_changes(leading_lines=[*module.header, *first.leading_lines]), *rest]


def canonical(node: cst.BaseExpression) -> str:
    """An expression's text on one line, without comments or needless brackets."""
    return ast.unparse(ast.parse(f"({code(node)})", mode="eval"))


def same(left: cst.BaseExpression, right: cst.BaseExpression) -> bool:
    return canonical(left) == canonical(right)


def literal(node: cst.BaseExpression | None, otherwise: Any = None) -> Any:
    """The value of a Python literal, or `otherwise`."""
    if isinstance(node, cst.Name) and node.value not in ("True", "False", "None"):
        return otherwise
    try:
        return otherwise if node is None else ast.literal_eval(f"({code(node)})")
    except (ValueError, TypeError, SyntaxError):
        return otherwise


def operand(node: cst.BaseExpression) -> cst.BaseExpression:
    """The expression, in brackets unless it can stand anywhere without them."""
    if node.lpar or isinstance(node, _ATOMS):
        return node
    return node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def dotted(node: cst.CSTNode) -> str | None:
    """`a.b.c` for a chain of attributes on a name."""
    if isinstance(node, cst.Name):
        return node.value
    if isinstance(node, cst.Attribute) and (base := dotted(node.value)):
        return f"{base}.{node.attr.value}"
    return None


@functools.cache
def _meaningful_fields(kind: type[cst.CSTNode]) -> tuple[str, ...]:
    names = (field.name for field in dataclasses.fields(kind))
    return tuple(name for name in names if not any(word in name for word in _LAYOUT))


def children(node: cst.CSTNode) -> list[cst.CSTNode]:
    """Child nodes without white space and punctuation; many times quicker than `node.children`."""
    found: list[cst.CSTNode] = []
    for name in _meaningful_fields(type(node)):
        value = getattr(node, name)
        if isinstance(value, (list, tuple)):
            found += value
        elif hasattr(value, "_codegen_impl"):
            found.append(value)
    return found


def walk(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """The node and all below it, parents first and statements in order."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending.extend(reversed(children(current)))


def find(node: cst.CSTNode, kind: type[Node]) -> list[Node]:
    return [found for found in walk(node) if isinstance(found, kind)]


def simple(statement: cst.CSTNode) -> cst.BaseSmallStatement | None:
    """The one small statement of a line such as `x = 1`."""
    if isinstance(statement, cst.SimpleStatementLine) and len(statement.body) == 1:
        return statement.body[0]
    return None


def assignment(statement: cst.CSTNode) -> tuple[str, cst.BaseExpression] | None:
    """The name and value of `name = value` or `name: type = value`."""
    match simple(statement) or statement:
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name(value=name))], value=value):
            return name, value
        case cst.AnnAssign(target=cst.Name(value=name), value=cst.BaseExpression() as value):
            return name, value
    return None


def argument(call: cst.Call, position: int | None, keyword: str) -> cst.BaseExpression | None:
    """The argument given by `keyword`, or at `position`."""
    for index, given in enumerate(call.args):
        if given.keyword.value == keyword if given.keyword else index == position and not given.star:
            return given.value
    return None


def keyword(name: str, value: cst.BaseExpression) -> cst.Arg:
    tight = cst.SimpleWhitespace("")
    return cst.Arg(value, cst.Name(name), cst.AssignEqual(tight, tight))


def respaced(old: Sequence[Node], new: Sequence[Node]) -> list[Node]:
    """Arguments or parameters `new`, with the line breaks and closing bracket that `old` had."""
    if not old or not new:
        return list(new)
    was: Sequence[Any] = old
    items: list[Any] = list(new)
    after = "whitespace_after_arg" if isinstance(was[-1], cst.Arg) else "whitespace_after_param"
    last, breaks = was[-1], [each.comma for each in was[:-1] if _ends_line(each.comma)]
    is_tall = len(breaks) == len(was) - 1 or "#" in code(last)
    between = breaks[-1] if breaks and is_tall else cst.MaybeSentinel.DEFAULT
    for index, item in enumerate(items[:-1]):
        if item.comma is last.comma or not isinstance(item.comma, cst.Comma):
            comma = _keeping_comment(item.comma, _without_comment(between))
            items[index] = item.with_changes(comma=comma, **{after: cst.SimpleWhitespace("")})
    if items[-1].comma is not last.comma or not isinstance(last.comma, cst.Comma):
        comma = _keeping_comment(items[-1].comma, _without_comment(last.comma))
        items[-1] = items[-1].with_changes(comma=comma, **{after: getattr(last, after)})
    return items


def _ends_line(comma: Any) -> bool:
    return isinstance(getattr(comma, "whitespace_after", None), cst.ParenthesizedWhitespace)


def _without_comment(comma: Any) -> Any:
    if not _ends_line(comma):
        return comma
    bare = comma.whitespace_after.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=())
    return comma.with_changes(whitespace_after=bare)


def _keeping_comment(own: Any, comma: Any) -> Any:
    if _ends_line(own) and _ends_line(comma):
        return comma.with_deep_changes(comma.whitespace_after, first_line=own.whitespace_after.first_line)
    return comma


def with_arguments(call: cst.Call, arguments: Sequence[cst.Arg]) -> cst.Call:
    if not arguments:
        return call.with_changes(args=(), whitespace_before_args=cst.SimpleWhitespace(""))
    return call.with_changes(args=respaced(call.args, arguments))


def with_parameters(function: cst.FunctionDef, parameters: Sequence[cst.Param]) -> cst.FunctionDef:
    spaced = respaced(function.params.params, parameters)
    return function.with_changes(params=function.params.with_changes(params=spaced))


def variables(node: cst.CSTNode) -> Iterator[tuple[cst.Name, bool]]:
    """Each use of a variable, and whether it is written. `x += 1` gives both a read and a write."""
    pending: list[Any] = [node]
    while pending:
        kind = type(current := pending.pop())  # `isinstance` is slow on LibCST's abstract classes
        if kind is tuple:
            yield current
        elif kind is cst.Name:
            if current.value not in ("True", "False", "None"):
                yield current, False
        elif kind is cst.Attribute or kind is cst.Arg:
            pending.append(current.value)
        elif kind is cst.Import or kind is cst.ImportFrom:
            for alias in () if isinstance(current.names, cst.ImportStar) else current.names:
                yield find(alias.asname or alias, cst.Name)[0], True
        elif kind in _BINDING_FIELDS:
            target = getattr(current, _BINDING_FIELDS[kind])
            read = [child for child in children(current) if child is not target or kind is cst.AugAssign]
            pending += reversed([*read, *_bound(target)])
        else:
            pending += reversed(children(current))


def _bound(target: cst.CSTNode) -> Iterator[tuple[cst.Name, bool]]:
    if isinstance(target, cst.Name):
        yield target, True
    elif isinstance(target, cst.Tuple | cst.List):
        for element in target.elements:
            yield from _bound(element.value)
    else:
        yield from variables(target)


def names_read(*nodes: cst.CSTNode) -> set[str]:
    return {name.value for node in nodes for name, written in variables(node) if not written}


def names_written(*nodes: cst.CSTNode) -> set[str]:
    return {name.value for node in nodes for name, written in variables(node) if written}


def names(node: cst.CSTNode) -> set[str]:
    return {name.value for name, _ in variables(node)}


def fresh_name(wanted: str, taken: Container[str]) -> str:
    numbered = (f"{wanted}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if name not in taken)


class _Replacer(cst.CSTTransformer):
    def __init__(self, replacements: Mapping[Any, Any]) -> None:
        self.replacements = replacements

    def on_visit(self, node: cst.CSTNode) -> bool:
        return node not in self.replacements

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        return self.replacements.get(original_node, updated_node)


def replaced(node: Node, replacements: Mapping[Any, cst.CSTNode]) -> Node:
    """A copy of the node, with the given nodes below it exchanged."""
    result: Any = node.visit(_Replacer(replacements))
    return result  # type: ignore[no-any-return]


def substitute(node: Node, values: Mapping[str, cst.BaseExpression | str]) -> Node:
    """A copy with variables replaced by expressions, bracketed where needed, or by other names."""
    whole = {each.value for each in walk(node) if isinstance(each, cst.Arg | cst.Assign | cst.Element)}
    replacements: dict[cst.CSTNode, cst.CSTNode] = {}
    for name, _ in variables(node):
        if (value := values.get(name.value)) is not None:
            new = expression(value) if isinstance(value, str) else value.deep_clone()
            replacements[name] = new if name in whole or name is node else operand(new)
    return replaced(node, replacements)
