"""From a captured graph to the plan that the stages start from."""

import ast
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from xeforge.graph.attention.nodes import LibraryAttention
from xeforge.graph.bindings import Bindings, sequence_code
from xeforge.graph.builder import Builder, UnsupportedError, Variable, only
from xeforge.graph.interface import read_interface
from xeforge.graph.nodes import (
    Call,
    Conv,
    Leaf,
    Map,
    Node,
    Reduce,
    Reshape,
    Slice,
    View,
    Window,
    base,
    permute,
    reshape,
    stored_as,
)
from xeforge.graph.operators import (
    AROUND_ATTENTION,
    EXACT,
    FROM_INTEGERS,
    KEYWORDS,
    OPERATORS,
    VIEWS,
    operator_name,
)
from xeforge.graph.plan import Plan
from xeforge.graph.records import DEVICE, Argument, CaptureError, Graph, Items, Number, Ref, Step, refs
from xeforge.graph.sizes import Names, Scope, Size
from xeforge.problem.records import WeightPair
from xeforge.proposal import Context

FLOATS = ("float16", "bfloat16", "float32")
INTEGERS = ("uint8", "int8", "int32", "int64")


def start_plan(
    graph: Graph,
    source: str,
    entry: str,
    pairs: Sequence[WeightPair],
    output_dtypes: Sequence[str],
    context: Context,
    weight_shapes: Mapping[str, Sequence[int]] | None = None,
) -> Plan:
    """The reference as it stands: a library call for each product, and a kernel for each other operator.

    `weight_shapes` is the shape of each entry in the kernel file's state_dict. Without it, a file that
    stores a matrix flat never takes the fast path.
    """
    interface = read_interface(source, entry)
    scope = Scope(Names({*interface.reserved, "meta"}))
    bindings = Bindings(graph, interface, scope, pairs, weight_shapes or {})
    lowering = _Lowering(graph, bindings)
    for step in graph.steps:
        lowering.add(step)
    for condition in graph.conditions:
        scope.require(lowering.builder.code(condition))
    tensors = refs(graph.output)
    if len(tensors) != len(output_dtypes):
        raise CaptureError(
            f"the reference returns {len(tensors)} tensors and the kernel file {len(output_dtypes)}"
        )
    outputs = tuple(map(lowering.output, tensors, output_dtypes))
    returns = lowering.template(graph.output, [])
    plan = Plan(bindings.finish(), scope, tuple(lowering.calls), outputs, returns)
    plan = plan.rewritten(lambda node, _: _resolved(node, scope))
    if any(isinstance(node, Map | Reduce | LibraryAttention) for node in plan.nodes):
        return plan
    if not plan.linears and not plan.convs:
        raise CaptureError(f"no kernel can be generated for {', '.join(plan.torch_calls) or 'views alone'}")
    return replace(plan, triton_gemm=bool(plan.linears), triton_conv=bool(plan.convs), fused=True)


class _Lowering:
    def __init__(self, graph: Graph, bindings: Bindings) -> None:
        self.graph, self.bindings, self.scope = graph, bindings, bindings.scope
        self.builder = Builder(self.scope, self._lookup)
        self.nodes = bindings.inputs()
        if not self.nodes:
            raise CaptureError("the reference takes no tensor")
        self.first_input = next(iter(self.nodes.values()))
        self.weights = {weight.tensor: weight for weight in graph.weights}
        self.calls: list[Node] = []
        self.operators = OPERATORS | (AROUND_ATTENTION if graph.attends else {})
        arguments = [Items("tuple", (*step.args, *step.kwargs.values())) for step in graph.steps]
        self.read = {tensor for argument in (*arguments, graph.output) for tensor in refs(argument)}

    def node(self, tensor: int) -> Node:
        if tensor not in self.nodes:
            self.nodes[tensor] = self.bindings.weight(self.weights[tensor])
        return self.nodes[tensor]

    def add(self, step: Step) -> None:
        try:
            self.nodes.update(zip(step.results, self._lower(step), strict=False))
        except UnsupportedError:
            if step.name == "__setitem__":
                raise CaptureError("the reference assigns into a tensor") from None
            self._leave_in_pytorch(step)

    def output(self, tensor: int, dtype: str) -> Node:
        node, order = self.node(tensor), self.graph.tensors[tensor].order
        if node.dtype != dtype:
            if not {node.dtype, dtype} <= set(FLOATS):
                raise CaptureError(
                    f"the reference returns {node.dtype} where the kernel file returns {dtype}"
                )
            node = stored_as(self._with_rank(tensor), dtype, "cast")
        if isinstance(base(node), Leaf) or base(node) in self.calls:
            return node
        if self.bindings.interface.is_plain and _is_part(node):
            return node
        # PyTorch's outputs follow the layout of their inputs; a kernel file's are dense, row by row.
        order = order if self.bindings.interface.is_plain else tuple(sorted(order))
        in_memory = permute(node, order)
        if base(in_memory) is not (in_memory.args[0] if isinstance(in_memory, Reshape) else in_memory):
            in_memory = stored_as(in_memory, dtype, "copy")
        return permute(in_memory, [order.index(dim) for dim in range(len(order))])

    def template(self, argument: Argument, args: list[Node]) -> str:
        """The argument's code, with a numbered field for each tensor, which is added to `args`."""
        if isinstance(argument, Ref) or argument == DEVICE:
            args.append(self.node(argument.tensor) if isinstance(argument, Ref) else self.first_input)
            return f"{{{len(args) - 1}}}" + ".device" * (argument == DEVICE)
        if isinstance(argument, Items):
            return sequence_code(argument.kind, [self.template(item, args) for item in argument.items])
        code = self.builder.code(argument.formula) if isinstance(argument, Number) else argument.code
        return code.replace("{", "{{").replace("}", "}}")

    def _with_rank(self, tensor: int) -> Node:
        """A node whose sizes are about to be relied on."""
        if (node := self.node(tensor)) in self.calls and isinstance(node, Call):
            self.scope.require(f"{node.name}.dim() == {len(node.shape)}")
        return node

    def _subscript(self, index: Argument, args: list[Node]) -> str:
        if isinstance(index, Items) and index.kind == "slice":
            bounds = [self.template(item, args) for item in index.items]
            return ":".join("" if bound == "None" else bound for bound in bounds).removesuffix(":")
        if isinstance(index, Items) and index.kind == "tuple" and len(index.items) > 1:
            return ", ".join(self._subscript(item, args) for item in index.items)
        return self.template(index, args)

    def _call_template(self, step: Step, args: list[Node]) -> str:
        if step.name == "__getitem__":
            return f"{self.template(step.args[0], args)}[{self._subscript(step.args[1], args)}]"
        listed = [self.template(argument, args) for argument in step.args]
        listed += [f"{key}={self.template(value, args)}" for key, value in step.kwargs.items()]
        function = f"{listed.pop(0)}{step.function}" if step.function.startswith(".") else step.function
        return function if step.is_property else f"{function}({', '.join(listed)})"

    def _lookup(self, name: str) -> Size | str:
        if name.startswith("a"):
            return self.bindings.setting(name)
        if name.startswith("p"):
            return self.bindings.passed(name)
        tensor, dim = map(int, name[1:].split("_"))
        return self._with_rank(tensor).shape[dim]

    def _value(self, argument: Argument) -> Any:
        if isinstance(argument, Ref):
            if self.graph.tensors[argument.tensor].dtype not in (*FLOATS, "bool", *INTEGERS):
                raise UnsupportedError
            return self._with_rank(argument.tensor)
        if isinstance(argument, Items):
            items = tuple(map(self._value, argument.items))
            return slice(*items) if argument.kind == "slice" else items
        if isinstance(argument, Number):
            follows = argument.formula != argument.example and not argument.formula.startswith("float(")
            return Variable(argument.formula, argument.value) if follows else argument.value
        return (
            argument.code
            if argument == DEVICE or argument.code.startswith("torch.")
            else _literal(argument.code)
        )

    def _keeps_types(self, name: str, step: Step) -> bool:
        """Whether kernels, which hold float32, int64 and booleans, would give what PyTorch does."""
        result = self.graph.tensors[step.results[0]].dtype
        read = refs(Items("tuple", (*step.args, *step.kwargs.values())))
        operands = {self.graph.tensors[tensor].dtype for tensor in read}
        if result in FLOATS:
            return name in FROM_INTEGERS or operands.isdisjoint(INTEGERS)
        if result == "bool":
            return name in VIEWS or (name in EXACT and name not in ("add", "mul"))
        return name in VIEWS or (name in EXACT and result == "int64" and operands.isdisjoint(FLOATS))

    def _lower(self, step: Step) -> tuple[Node, ...]:
        name = operator_name(step.function)
        if name not in self.operators or not self._keeps_types(name, step):
            raise UnsupportedError
        results = [self.graph.tensors[number] for number in step.results]
        if step.name.endswith(
            "etitem__"
        ):  # A list picks elements, where a tuple has an item for each dimension.
            only(not (isinstance(index := step.args[1], Items) and index.kind == "list"))
        kwargs = {KEYWORDS.get(key, key): self._value(value) for key, value in step.kwargs.items()}
        try:
            call = inspect.signature(self.operators[name]).bind(
                self.builder, *map(self._value, step.args), **kwargs
            )
        except TypeError:
            raise UnsupportedError from None
        if results[0].dtype in INTEGERS:
            for number in (*call.args, *call.kwargs.values()):
                self.builder.require_whole(number)
        made = self.operators[name](*call.args, **call.kwargs)
        pairs = list(zip(made if isinstance(made, tuple) else [made], results, strict=False))
        if self.read.intersection(step.results[len(pairs) :]):  # such as the place of a maximum
            raise UnsupportedError
        if any(tuple(size.hint for size in node.shape) != result.shape for node, result in pairs):
            raise UnsupportedError
        label = step.name.strip("_").removeprefix("true")
        return tuple(_labelled(node, label, result.dtype) for node, result in pairs)

    def _leave_in_pytorch(self, step: Step) -> None:
        args: list[Node] = []
        template, label = self._call_template(step, args), step.name.strip("_")
        if step.returns_tuple:
            name = self.scope.names.new(f"{label}_results")
            whole = Call(name=name, template=template, args=tuple(args), shape=(), label=label)
            self.scope.require(f"len({name}) == {len(step.results)}")
        for position, number in enumerate(step.results):
            tensor, name = self.graph.tensors[number], self.scope.names.new(f"{label}_out")
            if step.returns_tuple:
                template, args = f"{{0}}[{position}]", [whole]
            shape = self.bindings.sizes(name, tensor.shape, f"{label}_")
            call = Call(
                name=name, template=template, args=tuple(args), shape=shape, dtype=tensor.dtype, label=label
            )
            self.nodes[number] = call
            self.calls.append(call)


def _literal(code: str) -> Any:
    return ... if code == "Ellipsis" else ast.literal_eval(code)


def _is_part(node: Node) -> bool:
    """Whether it looks at only some of a value's elements, as the queries do in a joint projection."""
    return isinstance(node, Slice) or (isinstance(node, View) and _is_part(node.args[0]))


def _labelled(node: Node, label: str, dtype: str) -> Node:
    """Mark the node that ends an operator. A view of an earlier result ends none."""
    if isinstance(node, Reshape):
        return reshape(_labelled(node.args[0], label, dtype), node.shape)
    if not isinstance(node, Map | Reduce) or node.label:
        return node
    return replace(_in_integers(node) if dtype == "int64" else node, label=label, dtype=dtype)


def _in_integers(node: Node) -> Node:
    """An operator's inner steps are float32 unless it says otherwise, and that holds only 24 bits."""
    if not isinstance(node, Map) or node.label or node.dtype != "float32":
        return node
    return replace(node, args=tuple(map(_in_integers, node.args)), dtype="int64")


def _resolved(node: Node, scope: Scope) -> Node:
    """With every size spelt in the one way that the conditions allow."""
    node = replace(node, shape=tuple(map(scope.resolve, node.shape)))
    if isinstance(node, Conv):
        strides, paddings, dilations = (
            tuple(map(scope.resolve, sizes)) for sizes in (node.stride, node.padding, node.dilation)
        )
        groups = scope.resolve(node.groups)
        return replace(node, stride=strides, padding=paddings, dilation=dilations, groups=groups)
    if isinstance(node, Window):
        step, padding, dilation = map(scope.resolve, (node.step, node.padding, node.dilation))
        return replace(node, step=step, padding=padding, dilation=dilation)
    return node
