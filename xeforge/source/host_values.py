"""The symbolic value of an expression in host code: a size, a shape, or a tensor and its layout."""

import abc
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import libcst as cst

from xeforge.source import syntax
from xeforge.source.expressions import arithmetic
from xeforge.source.file import SourceFile
from xeforge.source.options import entries
from xeforge.source.purity import is_pure
from xeforge.source.snippets import WITHIN_32_BITS
from xeforge.source.symbolic import ONE, ZERO, Poly, Symbol, apply, of

CONTIGUOUS = ZERO

_FILLS = ("empty", "zeros", "ones", "full")
META = of(Symbol("<meta>"))


@dataclass(frozen=True, eq=False)
class Buffer:
    """Memory that the function allocates itself."""

    call: cst.Call
    fill: str  # "empty", "zeros", "ones", "full" or "clone"
    passes_gradients: bool = False  # a clone of a tensor from elsewhere, whatever kernels then write into it


@dataclass(frozen=True)
class Tensor:
    """A dense tensor that spans its whole buffer; without a buffer, one that came from elsewhere."""

    buffer: Buffer | None
    shape: Poly
    dtype: Poly
    layout: Poly  # CONTIGUOUS, or a token that tensors of the same strides share


class Values(abc.ABC):
    def __init__(self, file: SourceFile, callers: Sequence[object]) -> None:
        self.file, self._callers = file, callers
        self._tensors: dict[Poly, Tensor] = {}
        self._ranked: dict[Poly, Poly] = {}  # other tensors' shapes, once unpacking has shown their length

    @abc.abstractmethod
    def _returns_contiguous(self, call: cst.Call) -> bool: ...

    def tensor(self, value: Poly) -> Tensor:
        known = self._tensors.get(value) or Tensor(None, apply("shape", value), apply("dtype", value), value)
        return Tensor(known.buffer, self._ranked.get(known.shape, known.shape), known.dtype, known.layout)

    def elements(self, tensor: Tensor) -> Poly:
        sizes = tensor.shape.arguments_of("tuple")
        return apply("numel", tensor.shape) if sizes is None else math.prod(sizes, start=ONE)

    def _value(self, node: cst.BaseExpression, variables: Mapping[str, Poly]) -> Poly:
        value = functools.partial(self._value, variables=variables)
        match node:
            case cst.Name(value=name) if name in variables:
                return variables[name]
            case cst.Name() if (definition := self.file.definition(node)) and is_pure(self.file, definition):
                return self._value(definition, {})
            case cst.Integer():
                return of(node.evaluated_value)
            case cst.UnaryOperation(operator=cst.Minus()):
                return -value(node.expression)
            case cst.BinaryOperation():
                return arithmetic(type(node.operator), value(node.left), value(node.right))
            case cst.Comparison(comparisons=[only]):
                return arithmetic(type(only.operator), value(node.left), value(only.comparator))
            case cst.Tuple() | cst.List() if not any(
                isinstance(each, cst.StarredElement) for each in node.elements
            ):
                return apply("tuple", *(value(each.value) for each in node.elements))
            case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Index(value=index))]):
                owner, key = value(node.value), syntax.literal(index)
                if owner == META:
                    return variables.get(f"[{key}]", of(Symbol(f"<meta {key}>")))
                if isinstance(key, str) and key in (known := entries(self.file, node.value) or {}):
                    return self._value(known[key], {})
                if isinstance(key, int) and (owner.arguments_of("tuple") or owner.arguments_of("shape")):
                    return item(owner, key)
            case cst.Attribute(attr=cst.Name(value=attribute)) if not self.file.qualified(node):
                owner = value(node.value)
                if attribute in ("shape", "dtype"):
                    return self.tensor(owner).shape if attribute == "shape" else self.tensor(owner).dtype
                return owner if attribute == "value" and owner.constant else apply(f".{attribute}", owner)
            case cst.Name() | cst.Attribute() | cst.Float() | cst.SimpleString():
                return of(Symbol(self.file.qualified(node) or syntax.code(node)))
            case cst.Call() if not any(each.star for each in node.args):
                if (result := self._call(node, variables)) is not None:
                    return result
        return _opaque(node)

    def _call(self, call: cst.Call, variables: Mapping[str, Poly]) -> Poly | None:
        given = [self._value(each.value, variables) for each in call.args if not each.keyword]
        named = {each.keyword.value: self._value(each.value, variables) for each in call.args if each.keyword}
        name = self.file.qualified(call)
        if name is None and isinstance(call.func, cst.Attribute):
            return self._method(
                call, call.func.attr.value, self._value(call.func.value, variables), given, named
            )
        if formula := self._formula(call):
            parameters = (each.name.value for each in formula[0].params)
            return self._value(formula[1], dict(zip(parameters, given, strict=False)) | named)
        if self._returns_contiguous(call):
            result = self.tensor(_opaque(call))
            return self._name(call, Tensor(None, result.shape, result.dtype, CONTIGUOUS))
        match name or syntax.dotted(call.func), given:
            case "len", [owner] if owner.arguments_of("tuple") is None:
                return item(self.tensor(owner).shape, 0)
            case WITHIN_32_BITS.name, [owner]:
                same = self.tensor(owner)
                return self._name(call, Tensor(None, same.shape, same.dtype, _opaque(call)))
            case "triton.cdiv", [size, step]:
                return apply("cdiv", size, step)
            case "math.ceil", [quotient] if parts := quotient.arguments_of("Divide"):
                return apply("cdiv", *parts)
            case "triton.language.constexpr", [constant]:
                return constant
            case "triton.next_power_of_2" | "min" | "max" | "float" | "int" as function, _:
                return apply(function.rpartition(".")[2], *given)
            case str(function), _ if function.startswith("torch."):
                fill, _, like = function.removeprefix("torch.").partition("_")
                if fill in _FILLS and given and like in ("", "like"):
                    shape = None if like else _shape(given[:1] if fill == "full" else given)
                    return self._allocate(call, fill, shape, given[0] if like else None, named)
        return None

    def _callee(self, call: cst.Call) -> tuple[cst.FunctionDef, cst.Return] | None:
        """A function of the file's own, if it returns at its end alone."""
        match [self.file.parent(write) for write in self.file.writes(syntax.dotted(call.func) or "")]:
            case [cst.FunctionDef(decorators=[]) as function] if function not in self._callers:
                exits = [
                    each
                    for each in syntax.find(function, cst.Return)
                    if self.file.enclosing(each, cst.FunctionDef) is function
                ]
                if exits == [syntax.simple(function.body.body[-1])]:
                    return function, exits[0]
        return None

    def _formula(self, call: cst.Call) -> tuple[cst.Parameters, cst.BaseExpression] | None:
        """A callee that is one arithmetic expression, such as a rounded-up quotient."""
        function, end = self._callee(call) or (None, None)
        if (
            function
            and end
            and end.value
            and not (syntax.find(function, cst.Call) or syntax.names_written(function.body))
        ):
            return function.params, end.value
        return None

    def _method(
        self, call: cst.Call, method: str, owner: Poly, given: list[Poly], named: Mapping[str, Poly]
    ) -> Poly | None:
        tensor = self.tensor(owner)
        sizes, place = tensor.shape.arguments_of("tuple"), given[0].constant if given else None
        contiguous = tensor.layout == CONTIGUOUS
        match method:
            case "numel" | "nelement":
                return self.elements(tensor)
            case "size" if not named and (not given or place is not None):
                return tensor.shape if place is None else item(tensor.shape, place)
            case "stride" if sizes and not named and (not given or place is not None):
                strides = (
                    math.prod(sizes[axis + 1 :], start=ONE)
                    if contiguous
                    else apply("stride", tensor.layout, of(axis))
                    for axis in range(len(sizes))
                )
                return apply("tuple", *strides) if place is None else item(apply("tuple", *strides), place)
            case "contiguous" if not given and not named:
                if contiguous:
                    return owner
                return (
                    None
                    if tensor.buffer
                    else self._name(call, Tensor(None, tensor.shape, tensor.dtype, CONTIGUOUS))
                )
            case "view" | "reshape" if (
                contiguous and given and not isinstance(call.args[0].value, cst.Attribute)
            ):
                shape = _filled_in(_shape(given), self.elements(tensor))
                return self._name(call, Tensor(tensor.buffer, shape, tensor.dtype, CONTIGUOUS))
            case "clone":
                return self._allocate(call, "clone", None, owner, named)
            case "new_empty" | "new_zeros" | "new_ones" | "new_full" if given:
                shape = _shape(given[:1] if method == "new_full" else given)
                return self._allocate(call, method.removeprefix("new_"), shape, owner, named)
        return None

    def _allocate(
        self, call: cst.Call, fill: str, shape: Poly | None, like: Poly | None, named: Mapping[str, Poly]
    ) -> Poly | None:
        if not named.keys() <= {"device", "dtype", "fill_value"}:
            return None
        model = (
            self.tensor(like)
            if like is not None
            else Tensor(None, ZERO, of(Symbol("<default dtype>")), CONTIGUOUS)
        )
        known = self._tensors.get(_opaque(call))
        is_tracked = fill == "clone" and (model.buffer is None or model.buffer.passes_gradients)
        buffer = known.buffer if known else Buffer(call, fill, is_tracked)
        # A copy of a tensor with gaps is dense, so it does not share that tensor's strides.
        layout = model.layout if model.buffer or model.layout == CONTIGUOUS else apply("dense", model.layout)
        dtype = named.get("dtype", model.dtype)
        return self._name(call, Tensor(buffer, shape or model.shape, dtype, CONTIGUOUS if shape else layout))

    def _name(self, call: cst.Call, tensor: Tensor) -> Poly:
        self._tensors[_opaque(call)] = tensor
        return _opaque(call)


def _opaque(node: cst.CSTNode) -> Poly:
    return of(Symbol(f"<expression {id(node)}>"))


def item(sequence: Poly, place: int) -> Poly:
    parts = sequence.arguments_of("tuple")
    return parts[place] if parts and -len(parts) <= place < len(parts) else apply("item", sequence, of(place))


def _shape(sizes: Sequence[Poly]) -> Poly:
    whole = len(sizes) == 1 and (sizes[0].arguments_of("tuple") is not None or sizes[0].arguments_of("shape"))
    return sizes[0] if whole else apply("tuple", *sizes)


def _filled_in(shape: Poly, elements: Poly) -> Poly:
    """A shape with its -1 worked out."""
    sizes = shape.arguments_of("tuple") or ()
    if -ONE not in sizes:
        return shape
    others = -math.prod(sizes, start=ONE)
    quotient, rest = elements.divide(others)
    return apply(
        "tuple",
        *(size if size != -ONE else apply("//", elements, others) if rest else quotient for size in sizes),
    )
