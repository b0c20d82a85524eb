"""Where the fast path finds the reference's inputs, weights and settings in the user's class."""

import keyword
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap

from xeforge.graph.interface import Interface, Parameter
from xeforge.graph.nodes import Leaf, Node, reshape, spatial_names, transpose
from xeforge.graph.records import CaptureError, Graph, Items, Number, Ref, Setting, Verbatim, Weight
from xeforge.graph.sizes import ONE, Scope, Shape, Size, product
from xeforge.graph.traced import formula_of
from xeforge.problem.records import WeightPair

DIMENSIONS = {
    1: ("length",),
    2: ("batch", "features"),
    3: ("batch", "channels", "length"),
    4: ("batch", "channels", "height", "width"),
    5: ("batch", "channels", "depth", "height", "width"),
}
SINGLETONS = ("None", "True", "False")
SEQUENCE_DIMENSIONS = {3: ("batch", "length", "features"), 4: ("batch", "heads", "length", "head_size")}


class Bindings:
    def __init__(
        self,
        graph: Graph,
        interface: Interface,
        scope: Scope,
        pairs: Sequence[WeightPair],
        weight_shapes: Mapping[str, Sequence[int]],
    ) -> None:
        self.graph, self.interface, self.scope = graph, interface, scope
        self.weight_shapes = {key: tuple(shape) for key, shape in weight_shapes.items()}
        self.pairs = {pair.reference: pair for pair in pairs}
        self.settings = {setting.name: setting for setting in graph.settings if setting.name[0] == "a"}
        self._free = {each.name for each in graph.settings if each.name[0] == "p" and not each.pinned}
        self._used: set[str] = set()
        self._added: dict[str, str] = {}
        self._by_dtype: dict[str, list[str]] = defaultdict(list)

    def inputs(self) -> dict[int, Node]:
        parameters = self.interface.forward
        if len(self.graph.inputs) > len(parameters):
            raise CaptureError("the reference's forward takes more arguments than the kernel file's")
        leaves: dict[int, Node] = {}
        for parameter, argument in zip(parameters, self.graph.inputs, strict=False):
            name = parameter.name
            if isinstance(argument, Number):
                self.scope.preconditions.append(self._number_check(name, argument))
                continue
            if not isinstance(argument, Ref):
                self.scope.preconditions.append(_was_passed(name, constant_code(argument)))
                continue
            tensor = self.graph.tensors[argument.tensor]
            if parameter.default or len(parameters) > 1:  # Another call may pass None or a number.
                self.scope.preconditions.append(f"torch.is_tensor({name})")
            self.scope.preconditions += [f"{name}.dim() == {len(tensor.shape)}", f"{name}.numel() > 0"]
            self._by_dtype[tensor.dtype].append(name)
            leaves[argument.tensor] = Leaf(
                name=name, shape=self.sizes(name, tensor.shape), dtype=tensor.dtype
            )
            if self.interface.is_plain:
                self.scope.preconditions.append(
                    f'({name}.device.type in ("xpu", "cuda") or os.environ.get("TRITON_INTERPRET") == "1")'
                )
                if (
                    self.graph.follows_layout
                    and len(tensor.shape) > 1
                    and list(tensor.order) == sorted(tensor.order)
                ):
                    self.scope.preconditions.append(
                        f"list({name}.stride()) == sorted({name}.stride(), reverse=True)"
                    )
        left_out = _defaults(parameters[len(self.graph.inputs) :])
        self.scope.preconditions += starmap(_was_passed, left_out)
        return leaves

    def _number_check(self, name: str, number: Number) -> str:
        """An integer may be a size, or meet integers, where a float would give another type."""
        check = f"type({name}) is int" if isinstance(number.value, int) else f"type({name}) is float"
        return check if number.formula in self._free else f"{check} and {name} == {formula_of(number.value)}"

    def sizes(self, name: str, hints: Sequence[int], prefix: str = "") -> Shape:
        """Sizes that are read from a tensor."""
        known = DIMENSIONS | (SEQUENCE_DIMENSIONS if self.graph.attends else {})
        stems = [prefix + stem for stem in known.get(len(hints), ("size",) * len(hints))]
        return tuple(
            self.scope.size(stems[dim], f"{name}.shape[{dim}]", hint) for dim, hint in enumerate(hints)
        )

    def weight(self, weight: Weight) -> Node:
        if not weight.is_saved and weight.key.rpartition(".")[2] in self.interface.mentioned:
            self.pairs.setdefault(weight.key, WeightPair(weight.key, weight.key))
        if weight.key not in self.pairs:
            raise CaptureError(f"the kernel file has no weight that matches the reference's {weight.key}")
        pair, tensor = self.pairs[weight.key], self.graph.tensors[weight.tensor]
        stem = "_".join("".join(c if c.isalnum() else " " for c in pair.kernel).split())
        name = self.scope.define(stem if stem.isidentifier() else f"weight_{stem}", _attribute(pair.kernel))
        self._by_dtype[tensor.dtype].append(name)
        leaf = partial(Leaf, name=name, dtype=tensor.dtype, is_weight=True, example=weight.example)
        if not weight.is_saved:  # A plain attribute does not move with its module.
            self.scope.preconditions.append(f"{name}.device == {self._tensor_inputs()[0]}.device")
        stored = self.weight_shapes.get(pair.kernel)
        if not pair.transposed and sum(size != 1 for size in tensor.shape) <= 1:
            return leaf(shape=self._vector(name, tensor.shape), exact=stored == tensor.shape)
        if not pair.transposed and stored not in (None, tensor.shape):
            return leaf(shape=self._from_settings(name, weight), exact=False)
        if stored is None and pair.transposed and len(tensor.shape) != 2:
            raise CaptureError(f"the shape of the kernel file's {pair.kernel} is not known")
        stored = stored or tensor.shape[:: -1 if pair.transposed else 1]
        self.scope.preconditions.append(f"{name}.dim() == {len(stored)}")
        stems = self._filter_stems(weight, len(stored)) or [
            f"{name}_{stem}" for stem in (("rows", "columns") if len(stored) == 2 else range(len(stored)))
        ]
        node = leaf(
            shape=tuple(self.scope.size(stems[d], f"{name}.shape[{d}]", n) for d, n in enumerate(stored))
        )
        if weight.example:  # A mask broadcasts, even where the benchmark's batch is 1 too.
            for size in (size for size in node.shape if size.hint == 1):
                self.scope.equate(size, ONE)
        if not pair.transposed:
            return node
        same = stored[::-1] == tensor.shape
        return transpose(node) if same else reshape(transpose(node), self._from_settings(name, weight))

    def _filter_stems(self, weight: Weight, rank: int) -> list[str]:
        """Names for the sizes of a convolution's weight; none for any other."""
        for step in self.graph.steps:
            if step.name.startswith("conv") and step.args[1:2] == (Ref(weight.tensor),) and 2 < rank <= 5:
                channels = ["in_channels", "out_channels"][:: 1 if "transpose" in step.name else -1]
                return [*channels, *(f"kernel_{axis}" for axis in spatial_names(rank - 2))]
        return []

    def _vector(self, name: str, hints: Sequence[int]) -> Shape:
        length = self.scope.size(f"{name}_size", f"{name}.numel()", max(hints, default=1))
        shape = tuple(ONE if hint == 1 else length for hint in hints)
        self.scope.equate(length, product(shape))
        return shape

    def _from_settings(self, name: str, weight: Weight) -> Shape:
        """The reference's shape, for a weight that the kernel file stores in another."""
        found = (
            self.setting(follows) if follows in self.settings else None for follows in map(str, weight.sizes)
        )
        hints = self.graph.tensors[weight.tensor].shape
        shape = tuple(
            size if isinstance(size, Size) else Size(hint) for size, hint in zip(found, hints, strict=True)
        )
        self.scope.require(f"{name}.numel() == {self.scope.code(product(shape))}")
        return shape

    def setting(self, name: str) -> Size | str:
        self._used.add(name)
        value, parameter = self.settings[name].value, self._parameter(name)
        assert isinstance(value, Number)
        place = self._place(name)
        attribute = self.interface.attributes.get(parameter.name)
        if attribute is None:
            known = (key for key, kept in self._added.items() if kept == parameter.name)
            attribute = next(known, None) or self.scope.names.new(f"_{parameter.name.lstrip('_')}")
            self._added[attribute] = parameter.name
        stem = place.replace("[", "_").replace("]", "")
        formula = f"self.{attribute}{place.removeprefix(parameter.name)}"
        if isinstance(value.value, int) and value.value >= 0:
            return self.scope.size(stem, formula, value.value, fixed=True)
        return self.scope.define(stem, formula)

    def passed(self, name: str) -> str:
        return self.interface.forward[int(name[1:])].name

    def finish(self) -> Interface:
        """Add the conditions that depend on all that was bound."""
        inputs = self._tensor_inputs()
        given = [name for name in self.settings if "_" not in name]
        checks = [check for setting in self.settings.values() if (check := self._check(setting))]
        checks += starmap(_has_value, _defaults(self.interface.constructor[len(given) :]))
        first = ["not self.training"] if self.graph.needs_eval else []
        if checks:
            flag = self.scope.names.new("_has_fast_path")
            self._added[flag] = (
                checks[0] if len(checks) == 1 else "(\n    " + "\n    and ".join(checks) + "\n)"
            )
            first.append(f"self.{flag}")
        self.scope.preconditions[:0] = first
        for dtype, names in self._by_dtype.items():
            for at in range(0, len(names), 3):
                chain = [f"{name}.dtype" for name in names[at : at + 3]]
                self.scope.preconditions.append(" == ".join([*chain, f"torch.{dtype}"]))
        if self.interface.is_differentiable:
            held = inputs if self.interface.is_function else [*inputs, "*self.parameters()"]
            wanted = f"any(t.requires_grad for t in {sequence_code('tuple', held)})"
            self.scope.preconditions.append(f"not (torch.is_grad_enabled() and {wanted})")
        numbers = tuple(map(self.passed, sorted(self._free)))
        return replace(self.interface, first_tensor=inputs[0], numbers=numbers, added=self._added)

    def _tensor_inputs(self) -> list[str]:
        named = zip(self.interface.forward, self.graph.inputs, strict=False)
        return [parameter.name for parameter, argument in named if isinstance(argument, Ref)]

    def _check(self, setting: Setting) -> str | None:
        if not (setting.pinned or setting.name in self._used):
            return None
        place = self._place(setting.name)
        match setting.value:
            case Items(items=items):
                return f"isinstance({place}, (list, tuple)) and len({place}) == {len(items)}"
            case Verbatim(code="None" | "True" | "False" as code):
                return f"{place} is {code}"
            case value if setting.pinned:
                return f"{place} == {constant_code(value)}"
            case Number(value=int()):  # Where one integer can stand, PyTorch often takes a tuple too.
                return f"isinstance({place}, (int, float))"
        return None

    def _parameter(self, name: str) -> Parameter:
        position = int(name[1:].partition("_")[0])
        if position >= sum(parameter.positional for parameter in self.interface.constructor):
            raise CaptureError("the reference's constructor takes more arguments than the kernel file's")
        return self.interface.constructor[position]

    def _place(self, name: str) -> str:
        return self._parameter(name).name + "".join(f"[{item}]" for item in name.split("_")[1:])


def constant_code(value: object) -> str:
    match value:
        case Number():
            return value.formula
        case Verbatim():
            return value.code
        case Items():
            return sequence_code(value.kind, [constant_code(item) for item in value.items])
    raise CaptureError("a tensor stands where only a constant can")


def sequence_code(kind: str, items: Sequence[str]) -> str:
    listed = ", ".join(items)
    return {"list": f"[{listed}]", "slice": f"slice({listed})"}.get(
        kind, f"({listed}{',' * (len(items) == 1)})"
    )


def _defaults(parameters: Sequence[Parameter]) -> Iterator[tuple[str, str]]:
    """Parameters that the captured call left out may mean anything when they are given."""
    for parameter in parameters:
        if parameter.default is None:
            raise CaptureError(f"the captured call gives no value for {parameter.name}")
        yield parameter.name, parameter.default


def _has_value(name: str, code: str) -> str:
    return f"{name} {'is' if code in SINGLETONS else '=='} {code}"


def _was_passed(name: str, code: str) -> str:
    """A tensor in its place would be compared element by element, and a float would give other types."""
    if code.removeprefix("-").isdigit():
        return f"type({name}) is int and {name} == {code}"
    return f"not torch.is_tensor({name}) and " * (code not in SINGLETONS) + _has_value(name, code)


def _attribute(key: str) -> str:
    code = "self"
    for part in key.split("."):
        plain = part.isidentifier() and not keyword.iskeyword(part)
        code = f"{code}.{part}" if plain else f"getattr({code}, {part!r})"
    return code
