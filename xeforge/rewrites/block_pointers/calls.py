"""The calls of the block-pointer API, however their arguments are spelt."""

from dataclasses import dataclass
from typing import Any

import libcst as cst

from xeforge.source import syntax
from xeforge.source.definitions import Definitions
from xeforge.source.file import SourceFile

_SIGNATURES = {
    "make_block_ptr": ("base", "shape", "strides", "offsets", "block_shape", "order"),
    "advance": ("base", "offsets"),
    "load": (
        *("pointer", "mask", "other", "boundary_check", "padding_option"),
        *("cache_modifier", "eviction_policy", "volatile"),
    ),
    "store": ("pointer", "value", "mask", "boundary_check", "cache_modifier", "eviction_policy"),
}
BOUNDARY_OPTIONS = ("boundary_check", "padding_option")
UNKNOWN = object()


@dataclass(frozen=True)
class ApiCall:
    name: str
    arguments: dict[str, cst.BaseExpression]  # by parameter

    @property
    def subject(self) -> cst.BaseExpression | None:
        return self.arguments.get(_SIGNATURES[self.name][0])


@dataclass(frozen=True)
class Axis:
    extent: cst.BaseExpression
    stride: cst.BaseExpression
    offset: cst.BaseExpression
    size: cst.BaseExpression


def api_call(file: SourceFile, node: cst.CSTNode | None) -> ApiCall | None:
    """`tl.advance(p, steps)` and `p.advance(steps)` read alike. What `p` is, is for the caller to find."""
    if not isinstance(node, cst.Call):
        return None
    name, given = file.tl(node), [each.value for each in node.args if not each.keyword and not each.star]
    if isinstance(node.func, cst.Attribute) and not file.qualified(node):
        name, given = node.func.attr.value, [node.func.value, *given]
    if name not in _SIGNATURES:
        return None
    named = {each.keyword.value: each.value for each in node.args if each.keyword}
    return ApiCall(name, dict(zip(_SIGNATURES[name], given, strict=False)) | named)


def axes_of(definitions: Definitions, make: ApiCall) -> list[Axis] | None:
    """None if the text does not show how many there are."""
    given = [make.arguments.get(name) for name in _SIGNATURES[make.name][1:]]
    lengths = {len(items) for each in given if each and (items := _written_out(definitions, each))}
    if not lengths and isinstance(syntax.literal(given[-1]), int):
        lengths = {1}
    if len(lengths) != 1 or None in given or not make.subject:
        return None
    columns = [per_axis(definitions, each, min(lengths)) for each in given[:4] if each]
    return [Axis(*parts) for parts in zip(*columns, strict=True)]


def per_axis(definitions: Definitions, given: cst.BaseExpression, rank: int) -> list[cst.BaseExpression]:
    """The items of a tuple. With one axis, Triton takes a bare number too."""
    if items := _written_out(definitions, given):
        return items
    bindings = definitions.bindings(given) if isinstance(given, cst.Name) else []
    if rank == 1 and not any(
        isinstance(definitions.assigned(each), cst.Tuple | cst.List) for each in bindings
    ):
        return [given]
    return [syntax.expression(f"{syntax.code(syntax.operand(given))}[{axis}]") for axis in range(rank)]


def constant(definitions: Definitions, given: cst.BaseExpression | None) -> Any:
    """The literal behind an argument, or UNKNOWN. None stands for one that is not given."""
    file = definitions.file
    if isinstance(given, cst.Call) and file.tl(given) == "constexpr" and given.args:
        return constant(definitions, given.args[0].value)
    if not isinstance(given, cst.Name) or given.value == "None":
        return syntax.literal(given, UNKNOWN) if given else None
    bindings = definitions.bindings(given)
    if len(bindings) == 1 and definitions.is_parameter(bindings[0]):
        values = [each for _, each in definitions.arguments(bindings[0])]
    else:
        values = [file.definition(given)]
    found = [constant(definitions, each) if each and each is not given else UNKNOWN for each in values]
    return found[0] if found and all(each == found[0] for each in found) else UNKNOWN


def _written_out(definitions: Definitions, given: cst.BaseExpression) -> list[cst.BaseExpression] | None:
    value: cst.BaseExpression | None = given
    if isinstance(given, cst.Name) and len(bindings := definitions.bindings(given)) == 1:
        value = definitions.assigned(bindings[0])
        value = value if value and definitions.unchanged(value, bindings[0], given) else None
    if isinstance(value, cst.Tuple | cst.List) and not syntax.find(value, cst.StarredElement):
        return [element.value for element in value.elements]
    return None
