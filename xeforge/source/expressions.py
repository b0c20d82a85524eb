"""The symbolic value of an expression in a kernel."""

import abc
import functools
import math
from collections.abc import Mapping, Sequence

import libcst as cst

from xeforge.source import syntax
from xeforge.source.dataflow import Access, Loop
from xeforge.source.file import Kernel, SourceFile
from xeforge.source.symbolic import (
    INFINITY,
    ONE,
    ZERO,
    Lane,
    Operation,
    Poly,
    ProgramId,
    Result,
    Symbol,
    apply,
    of,
)

REDUCTIONS = ("sum", "max", "min", "argmax", "argmin", "xor_sum", "reduce_or")

_HINTS = ("multiple_of", "max_contiguous", "max_constancy", "constexpr")
_LANE_BY_LANE = (
    "abs", "add", "cdiv", "ceil", "clamp", "cos", "div_rn", "erf", "exp", "exp2", "fdiv", "floor", "fma",
    "log", "log2", "maximum", "minimum", "mul", "num_programs", "rand", "randint", "randn", "rsqrt",
    "sigmoid", "sin", "sqrt", "sqrt_rn", "sub", "umulhi", "where",
)  # fmt: skip
_BUILTINS = {"min": "minimum", "max": "maximum", "abs": "abs", "float": "constexpr", "range": "range"}
_OPERATORS: dict[type, str] = {cst.FloorDivide: "//", cst.Modulo: "%", cst.BitAnd: "&", cst.And: "&"}
_SIGNATURES = {
    "arange": ("start", "end"),
    "atomic": ("pointer", "val", "mask"),
    "cast": ("input", "dtype"),
    "dot": ("input", "other", "acc"),
    "expand_dims": ("input", "axis"),
    "full": ("shape", "value", "dtype"),
    "load": ("pointer", "mask", "other"),
    "make_tensor_descriptor": ("base", "shape", "strides", "block_shape"),
    "program_id": ("axis",),
    "store": ("pointer", "value", "mask"),
    "where": ("condition", "x", "y"),
    "zeros": ("shape", "dtype"),
} | dict.fromkeys(REDUCTIONS, ("input", "axis"))
_NONE = of(Symbol("None"))
_TRANSPOSE = {-1: -2, -2: -1}


def arithmetic(operator: type, left: Poly, right: Poly) -> Poly:
    match operator:
        case cst.Add:
            return left + right
        case cst.Subtract:
            quotients = (of(atom).arguments_of("//") for atom in right.atoms)
            for dividend, divisor in filter(None, quotients):
                if dividend == left and right == apply("//", left, divisor) * divisor:
                    return apply("%", left, divisor)
            return left - right
        case cst.Multiply:
            return left * right
        case cst.LessThan | cst.LessThanEqual:
            return apply("positive", right - left + (ZERO if operator is cst.LessThan else ONE))
        case cst.GreaterThan | cst.GreaterThanEqual:
            return apply("positive", left - right + (ZERO if operator is cst.GreaterThan else ONE))
    return apply(_OPERATORS.get(operator, operator.__name__), left, right)


class Expressions(abc.ABC):
    """Evaluates expressions, and notes the accesses and operations that it meets."""

    def __init__(self, file: SourceFile, variables: dict[str, Poly]) -> None:
        self.file, self.variables = file, variables
        self.values: dict[cst.CSTNode, Poly] = {}
        self.accesses: list[Access] = []
        self.operations: list[Operation] = []
        self.open_loops: tuple[Loop, ...] = ()
        self.conditions: tuple[Poly, ...] = ()
        self.helpers: tuple[Kernel, ...] = ()  # those being run
        self.complete = True

    @abc.abstractmethod
    def run_helper(self, helper: Kernel, arguments: dict[str, Poly]) -> Poly: ...

    def value(self, node: cst.BaseExpression) -> Poly:
        value = self._value(node)
        if not self.helpers:
            self.values[node] = value
        return value

    def operate(
        self, name: str, node: cst.CSTNode, arguments: Sequence[Poly], lanes: Sequence[Lane] | None = None
    ) -> Poly:
        shape = apply(name, *arguments).lanes if lanes is None else tuple(lanes)
        self.operations.append(Operation(name, tuple(arguments), shape, node))
        return of(Result(self.operations[-1], shape))

    def _value(self, node: cst.BaseExpression) -> Poly:
        match node:
            case cst.Name(value=name) if name in self.variables:
                return self.variables[name]
            case cst.Name() if (number := self.number(self.file.definition(node))) is not None:
                return _number(number)
            case cst.Name(value="True" | "False" as truth):
                return ONE if truth == "True" else ZERO
            case cst.Integer() | cst.Float():
                return _number(node.evaluated_value)
            case cst.SimpleString(raw_value="inf" | "-inf" as text):
                return _number(float(text))
            case cst.UnaryOperation(operator=cst.Minus()):
                return -self.value(node.expression)
            case cst.UnaryOperation():
                return apply(type(node.operator).__name__, self.value(node.expression))
            case cst.BinaryOperation() | cst.BooleanOperation():
                return arithmetic(type(node.operator), self.value(node.left), self.value(node.right))
            case cst.Comparison(comparisons=[only]):
                return arithmetic(type(only.operator), self.value(node.left), self.value(only.comparator))
            case cst.IfExp():
                test, outer = self.value(node.test), self.conditions
                self.conditions += (test,)
                chosen = apply("where", test, self.value(node.body), self.value(node.orelse))
                self.conditions = outer
                return chosen
            case cst.Tuple() | cst.List():
                return apply("tuple", *(self.value(element.value) for element in node.elements))
            case cst.Subscript():
                return self._subscript(node)
            case cst.Attribute(attr=cst.Name(value="T")):
                return self.value(node.value).moved(_TRANSPOSE)
            case cst.Name() | cst.Attribute() | cst.SimpleString() | cst.ConcatenatedString():
                return of(Symbol(self.file.qualified(node) or syntax.canonical(node)))
            case cst.Call():
                return self._call(node)
        self.complete = False
        return self.operate("unknown", node, [])

    def number(self, node: cst.BaseExpression | None) -> float | None:
        if isinstance(node, cst.Call) and self.file.tl(node) == "constexpr" and node.args:
            node = node.args[0].value
        value = syntax.literal(node)
        return value if isinstance(value, int | float) else None

    def _subscript(self, node: cst.Subscript) -> Poly:
        value = self.value(node.value)
        parts = [syntax.code(element.slice).strip() for element in reversed(node.slice)]
        kept = [-place for place, part in enumerate(parts, 1) if part == ":"]
        if set(parts) <= {":", "None"} and all(-lane.axis <= len(kept) for lane in value.lanes):
            return value.moved({-place: axis for place, axis in enumerate(kept, 1)})
        return self.operate("unknown", node, [value])

    def _call(self, call: cst.Call) -> Poly:
        given = [self.value(each.value) for each in call.args if not each.keyword]
        named = {each.keyword.value: self.value(each.value) for each in call.args if each.keyword}
        plain, qualified = syntax.dotted(call.func) or "", self.file.qualified(call) or ""
        helper = self.file.kernels.get(plain)
        if helper and helper not in self.helpers and not any(each.star for each in call.args):
            return self.run_helper(helper, dict(zip(helper.parameters, given, strict=False)) | named)
        if "libdevice" in qualified or qualified.startswith("triton.language.math."):
            return apply(qualified.rpartition(".")[2], *given, *named.values())
        name = self.file.tl(call) or _BUILTINS.get(plain) or ("cdiv" if qualified == "triton.cdiv" else None)
        if name is None and isinstance(call.func, cst.Attribute) and not qualified:
            name = "cast" if call.func.attr.value == "to" else call.func.attr.value
            given.insert(0, self.value(call.func.value))
        if name is None:
            self.complete = False
            return self.operate("unknown", call, [*given, *named.values()])
        for keyword in _SIGNATURES.get("atomic" if name.startswith("atomic") else name, ())[len(given) :]:
            given.append(named.pop(keyword, _NONE))
        if name in ("load", "store") or name.startswith("atomic"):
            return self._access(name, call, given, named)
        value = self._builtin(name, call, given, named)
        return self.operate(name, call, [*given, *named.values()]) if value is None else value

    def _builtin(
        self, name: str, call: cst.Call, given: list[Poly], named: Mapping[str, Poly]
    ) -> Poly | None:
        match name, given:
            case _, [value, *_] if name in _HINTS:
                return value
            case _ if name in _LANE_BY_LANE:
                return apply(name, *given, *named.values())
            case "program_id", [axis] if axis.constant is not None:
                return of(ProgramId(axis.constant))
            case "arange", [start, end]:
                return start + of(Lane(end - start, -1))
            case "cast", [value, dtype, *rest]:
                return _cast(value, dtype, [*rest, *named.values()])
            case "trans", [value] if not named:
                return value.moved(_TRANSPOSE)
            case "trans" | "permute", [value, *order] if order in ([ONE, ZERO], [apply("tuple", ONE, ZERO)]):
                return value.moved(_TRANSPOSE)
            case "expand_dims", [value, axis] if axis.constant in (0, 1, -1) and _axes(value) == [-1]:
                return value.moved({-1: -2}) if axis else value
            case "zeros" | "full", [shape, *rest] if sizes := shape.arguments_of("tuple"):
                return apply("full", rest[0] if name == "full" else ZERO, rest[-1], *map(of, _lanes(sizes)))
            case "zeros_like", [value]:
                return apply("full", ZERO, _NONE, *map(of, value.lanes))
            case "dot", [left, right, accumulator, *_]:
                lanes = [lane for lane in left.lanes if lane.axis != -1]
                lanes += [lane for lane in right.lanes if lane.axis == -1]
                product = self.operate("dot", call, [left, right], lanes)
                return product if accumulator == _NONE else product + accumulator
            case "swizzle2d", [_, _, _, _, _]:
                return apply("tuple", apply("swizzled_row", *given), apply("swizzled_column", *given))
            case "make_tensor_descriptor", [_, *layout] if all(each.arguments_of("tuple") for each in layout):
                return apply("descriptor", *given[:4])
            case _, [value, axis] if name in REDUCTIONS and set(named) <= {"keep_dims", "dtype"}:
                return self._reduce(name, call, value, axis, named.get("keep_dims", ZERO))
        return None

    def _reduce(self, name: str, call: cst.Call, value: Poly, axis: Poly, keep: Poly) -> Poly | None:
        axes = _axes(value)
        if axis == _NONE and len(axes) > 1:
            return self.operate(name, call, [value], [])
        place = -1 if axis == _NONE else axis.constant
        if place is None or keep.constant is None or not axes or axes != list(range(-len(axes), 0)):
            return None
        gone = place if place < 0 else place - len(axes)
        reduced = self.operate(name, call, [value], [lane for lane in value.lanes if lane.axis != gone])
        self.operations[-1].axis = gone
        return reduced if keep else reduced.moved({each: each + 1 for each in axes if each < gone})

    def _access(self, kind: str, call: cst.Call, given: list[Poly], named: Mapping[str, Poly]) -> Poly:
        descriptor = given[0].arguments_of("descriptor")
        if descriptor and (starts := given[1].arguments_of("tuple")):
            address, mask = _described(descriptor, starts)
            data = ZERO if kind == "load" else given[2]
        elif kind == "load":
            address, mask, data = given[:3]
        else:
            address, data, mask = given[:3]
        lanes = apply("tuple", address, mask).lanes
        result = self.operate(kind, call, [address, mask, data], lanes)
        direct = not (self.helpers or descriptor or "boundary_check" in named or kind == "atomic_cas")
        fill, value = (None if data == _NONE else data, result) if kind == "load" else (None, data)
        guard = None if mask == _NONE or kind == "atomic_cas" else mask
        self.accesses.append(
            Access(kind, call, address, guard, fill, value, self.open_loops, self.conditions, direct)
        )
        return result


def _number(value: float) -> Poly:
    if math.isinf(value):
        return INFINITY if value > 0 else -INFINITY
    return of(int(value)) if value == int(value) else of(Symbol(repr(value)))


def _axes(value: Poly) -> list[int]:
    return [lane.axis for lane in value.lanes]


def _lanes(sizes: Sequence[Poly]) -> list[Lane]:
    return [Lane(size, place) for place, size in enumerate(sizes, -len(sizes))]


def _cast(value: Poly, dtype: Poly, options: Sequence[Poly]) -> Poly:
    """An index keeps its value in any integer type that is wide enough."""
    wide = dtype == of(Symbol("triton.language.int64"))
    is_index = not any(
        isinstance(atom, Result) or getattr(atom, "function", None) in ("Divide", "cast")
        for atom in value.all_atoms
    )
    keeps = is_index and not options and (wide or dtype == of(Symbol("triton.language.int32")))
    return Poly((value if keeps else apply("cast", value, dtype, *options)).terms.items(), wide)


def _described(descriptor: Sequence[Poly], starts: Sequence[Poly]) -> tuple[Poly, Poly]:
    """The addresses and mask that a block of a descriptor stands for."""
    shape, strides, sizes = (each.arguments_of("tuple") or () for each in descriptor[1:])
    indices = [start + of(lane) for start, lane in zip(starts, _lanes(sizes), strict=False)]
    offset = sum((index * stride for index, stride in zip(indices, strides, strict=False)), ZERO)
    bounds = (apply("positive", extent - index) for index, extent in zip(indices, shape, strict=False))
    return descriptor[0] + offset, functools.reduce(functools.partial(apply, "&"), bounds)
