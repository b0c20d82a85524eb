"""A host function run on symbols: the sizes that it computes, the tensors it allocates, who uses them."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import libcst as cst

from xeforge.source import syntax
from xeforge.source.expressions import arithmetic
from xeforge.source.file import Site, SourceFile
from xeforge.source.options import entries
from xeforge.source.purity import METADATA, is_pure, only_binds
from xeforge.source.symbolic import ONE, ZERO, Poly, Symbol, apply, of

CONTIGUOUS = ZERO

_FILLS = ("empty", "zeros", "ones", "full")
_META = of(Symbol("<meta>"))


@dataclass(frozen=True, eq=False)
class Buffer:
    """Memory that the function allocates itself."""

    call: cst.Call
    fill: str  # "empty", "zeros", "ones", "full" or "clone"


@dataclass(frozen=True)
class Tensor:
    """A dense tensor that spans its whole buffer; without a buffer, one that came from elsewhere."""

    buffer: Buffer | None
    shape: Poly
    dtype: Poly
    layout: Poly  # CONTIGUOUS, or a token that tensors of the same strides share


@dataclass(frozen=True, eq=False)
class Step:
    statement: cst.BaseStatement
    variables: Mapping[str, Poly]  # as it begins
    definitions: Mapping[str, cst.CSTNode]  # the expression or `def` behind each variable, where known
    certain: bool  # it runs exactly once, outside branches and loops
    touched: set[Buffer] = field(default_factory=set)  # whose contents it may use, change or hand on


class Host:
    def __init__(
        self, file: SourceFile, function: cst.FunctionDef | None, callers: Sequence[object] = ()
    ) -> None:
        self.file, self._callers = file, (*callers, function)
        self.steps: dict[cst.CSTNode, Step] = {}  # in order
        self._tensors: dict[Poly, Tensor] = {}
        self._ranked: dict[Poly, Poly] = {}  # shapes of other tensors, once unpacking has shown their length
        parameters = syntax.names_written(function.params) if function else ()
        self._variables = {name: of(Symbol(f"<given {name}>")) for name in parameters}
        self._definitions: dict[str, cst.CSTNode] = {}
        self._captured = _captured(file, function) if function else set()
        self._block(function.body.body if function else file.module.body, certain=True)

    def value(
        self, node: cst.BaseExpression, at: cst.CSTNode, meta: Mapping[str, Poly] | None = None
    ) -> Poly:
        """An expression's value as the statement `at` begins."""
        return self._value(node, {**self.steps[at].variables, **(meta or {})})

    def tensor(self, value: Poly) -> Tensor:
        known = self._tensors.get(value) or Tensor(None, apply("shape", value), apply("dtype", value), value)
        return Tensor(known.buffer, self._ranked.get(known.shape, known.shape), known.dtype, known.layout)

    def elements(self, tensor: Tensor) -> Poly:
        sizes = tensor.shape.arguments_of("tuple")
        return apply("numel", tensor.shape) if sizes is None else math.prod(sizes, start=ONE)

    def touching(self, buffer: Buffer) -> list[cst.BaseStatement]:
        return [step.statement for step in self.steps.values() if buffer in step.touched]

    def arguments(self, site: Site) -> dict[str, Poly]:
        """The value of each of a kernel's parameters. One that an autotuner chooses stands for itself."""
        found = {name: of(Symbol(f"<{site.kernel.name} {name}>")) for name in site.kernel.parameters}
        found |= {name: self._value(node, {}) for name, node in site.kernel.defaults.items()}
        positional: list[Poly] = []
        for given in site.call.args:
            value = self.value(given.value, site.statement)
            parts = value.arguments_of("tuple") if given.star else (value,)
            if given.keyword or parts is None:
                break
            positional += parts
        found |= dict(zip(site.kernel.parameters, positional, strict=False))
        for given in (each.value for each in site.call.args if each.star == "**"):
            found |= {name: self._value(node, {}) for name, node in (entries(self.file, given) or {}).items()}
        return found | {name: self.value(node, site.statement) for name, node in site.arguments.items()}

    def passes_only_whole(self, site: Site, buffer: Buffer) -> bool:
        """Whether every argument that is made from a buffer is that buffer, and no slice or copy of it."""
        variables = self.steps[site.statement].variables
        return all(
            self.tensor(self.value(given.value, site.statement)).buffer is buffer
            for given in site.call.args
            if buffer in self._mentioned(given, variables)
        )

    def on_host(self, site: Site, constants: Mapping[str, int]) -> dict[Symbol, Poly]:
        """What to substitute in a value of the kernel to have it in the host's terms."""
        known = {name: of(value) for name, value in constants.items()} | self.arguments(site)
        return {Symbol(name): value for name, value in known.items()}

    def grid(self, site: Site) -> tuple[Poly, ...] | None:
        grid: cst.CSTNode = site.grid
        if isinstance(grid, cst.Name):
            grid = self.steps[site.statement].definitions.get(grid.value, grid)
        if (function := grid_function(grid)) is None:
            return self.value(site.grid, site.statement).arguments_of("tuple")
        return self.value(function[1], site.statement, self.meta(site, function[0])).arguments_of("tuple")

    def meta(self, site: Site, parameter: str) -> dict[str, Poly]:
        """What `value` needs to read `parameter["BLOCK"]` inside a grid function."""
        return {parameter: _META} | {f"[{name}]": value for name, value in self.arguments(site).items()}

    def _block(self, statements: Sequence[cst.CSTNode], certain: bool) -> None:
        for statement in statements:
            if isinstance(statement, cst.BaseStatement):
                step = Step(statement, dict(self._variables), dict(self._definitions), certain)
                self.steps[statement] = step
                self._statement(step)

    def _statement(self, step: Step) -> None:
        statement = step.statement
        small = syntax.simple(statement)
        if isinstance(statement, cst.With):
            for item in statement.items:
                self._forget(item)
            self._block(statement.body.body, step.certain)
            return
        value = getattr(small, "value", None) if isinstance(small, cst.Assign | cst.AnnAssign) else None
        result = self._value(value, step.variables) if value else ZERO
        step.touched.update(self._mentioned(statement, step.variables))
        if buffer := self.tensor(result).buffer:
            (step.touched.discard if only_binds(self.file, statement) else step.touched.add)(buffer)
        if not isinstance(statement, cst.SimpleStatementLine | cst.FunctionDef | cst.ClassDef):
            self._compound(statement)
        self._forget(statement.name if isinstance(statement, cst.FunctionDef) else statement)
        if isinstance(statement, cst.FunctionDef):
            self._definitions[statement.name.value] = statement
        elif value and isinstance(small, cst.Assign | cst.AnnAssign):
            for target in (
                [each.target for each in small.targets] if isinstance(small, cst.Assign) else [small.target]
            ):
                self._bind(target, result, value)

    def _compound(self, statement: cst.BaseStatement) -> None:
        if not isinstance(statement, cst.If):
            self._forget(statement)
        before = self._variables, self._definitions
        for block in syntax.find(statement, cst.IndentedBlock):
            if block.body and block.body[0] not in self.steps:
                self._variables, self._definitions = dict(before[0]), dict(before[1])
                self._block(block.body, certain=False)
        self._variables, self._definitions = before

    def _forget(self, node: cst.CSTNode) -> None:
        for name in {node.value} if isinstance(node, cst.Name) else syntax.names_written(node):
            self._variables[name] = of(Symbol(f"<{name} after step {len(self.steps)}>"))
            self._definitions.pop(name, None)

    def _bind(self, target: cst.BaseExpression, value: Poly, node: cst.BaseExpression | None) -> None:
        if isinstance(target, cst.Name):
            self._variables[target.value] = value
            if node is not None:
                self._definitions[target.value] = node
        elif isinstance(target, cst.Tuple | cst.List) and not syntax.find(target, cst.StarredElement):
            parts = [_item(value, place) for place in range(len(target.elements))]
            if value.arguments_of("shape"):
                self._ranked[value] = apply("tuple", *parts)
            nodes = [each.value for each in node.elements] if isinstance(node, cst.Tuple) else []
            for place, element in enumerate(target.elements):
                self._bind(element.value, parts[place], nodes[place] if len(nodes) == len(parts) else None)

    def _mentioned(self, statement: cst.CSTNode, variables: Mapping[str, Poly]) -> set[Buffer]:
        """The buffers that it names for more than their shape or type."""
        reads = (name for name, written in syntax.variables(statement) if not written)
        names = self._captured | {name.value for name in reads if not asks_metadata(self.file, name)}
        return {buffer for name in names if (buffer := self.tensor(variables.get(name, ZERO)).buffer)}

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
                if owner == _META:
                    return variables.get(f"[{key}]", of(Symbol(f"<meta {key}>")))
                if isinstance(key, str) and key in (known := entries(self.file, node.value) or {}):
                    return self._value(known[key], {})
                if isinstance(key, int) and (owner.arguments_of("tuple") or owner.arguments_of("shape")):
                    return _item(owner, key)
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
                return _item(self.tensor(owner).shape, 0)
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

    def _returns_contiguous(self, call: cst.Call) -> bool:
        function, end = self._callee(call) or (None, None)
        if not (function and end and end.value):
            return False
        callee = Host(self.file, function, self._callers)
        return callee.tensor(callee.value(end.value, self.file.statement_of(end))).layout == CONTIGUOUS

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
                return tensor.shape if place is None else _item(tensor.shape, place)
            case "stride" if sizes and not named and (not given or place is not None):
                strides = (
                    math.prod(sizes[axis + 1 :], start=ONE)
                    if contiguous
                    else apply("stride", tensor.layout, of(axis))
                    for axis in range(len(sizes))
                )
                return apply("tuple", *strides) if place is None else _item(apply("tuple", *strides), place)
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
        buffer = known.buffer if known else Buffer(call, fill)
        # A copy of a tensor with gaps is dense, so it does not share that tensor's strides.
        layout = model.layout if model.buffer or model.layout == CONTIGUOUS else apply("dense", model.layout)
        dtype = named.get("dtype", model.dtype)
        return self._name(call, Tensor(buffer, shape or model.shape, dtype, CONTIGUOUS if shape else layout))

    def _name(self, call: cst.Call, tensor: Tensor) -> Poly:
        self._tensors[_opaque(call)] = tensor
        return _opaque(call)


def grid_function(node: cst.CSTNode) -> tuple[str, cst.BaseExpression] | None:
    """The parameter and result of a grid given as a lambda, or as a function of one `return`."""
    match node:
        case cst.Lambda(params=cst.Parameters(params=[parameter]), body=result):
            return parameter.name.value, result
        case cst.FunctionDef(params=cst.Parameters(params=[parameter]), body=block):
            last = syntax.simple(block.body[-1]) or block.body[-1]
            if isinstance(last, cst.Return) and last.value and not syntax.names_written(block):
                return parameter.name.value, last.value
    return None


def asks_metadata(file: SourceFile, name: cst.Name) -> bool:
    """Whether this use of a tensor learns nothing of its contents."""
    parent = file.parent(name)
    if isinstance(parent, cst.Attribute):
        return parent.attr.value in METADATA
    call = file.parent(parent) if isinstance(parent, cst.Arg) else None
    return (
        isinstance(call, cst.Call)
        and call.args[0] is parent
        and (file.qualified(call) or "").endswith("_like")
    )


def _captured(file: SourceFile, function: cst.FunctionDef) -> set[str]:
    """Variables that other code can reach at any time: globals, and those that inner functions use."""
    outer = syntax.names_read(*syntax.find(function, cst.Global), *syntax.find(function, cst.Nonlocal))
    uses = (name for name, _ in syntax.variables(function.body) if file.own_scope(name) is not function)
    return outer | {name.value for name in uses if not asks_metadata(file, name)}


def _opaque(node: cst.CSTNode) -> Poly:
    return of(Symbol(f"<expression {id(node)}>"))


def _item(sequence: Poly, place: int) -> Poly:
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
