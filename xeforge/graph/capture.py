"""Run a reference on meta tensors and record its steps. This module imports torch, so it runs in a worker."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, resolve_name

from xeforge.graph.attention import multi_head
from xeforge.graph.buffers import held_by, with_examples
from xeforge.graph.records import (
    DEVICE,
    Argument,
    CaptureError,
    Graph,
    Items,
    Number,
    Ref,
    Setting,
    Step,
    Tensor,
    Verbatim,
    Weight,
    refs,
)
from xeforge.graph.sizes import words
from xeforge.graph.traced import Held, formula_of, is_number, plain, traced
from xeforge.graph.watching import watching

Build = Callable[[tuple[Any, ...]], torch.nn.Module]
IN_PLACE_OPERATORS = {
    f"__i{name}__": f"__{name}__" for name in ("add", "sub", "mul", "truediv", "pow", "and", "or", "xor")
}
MOST_ASSIGNMENTS = 16  # more are a loop over a size
NAMESPACES = (("torch.nn.functional", torch.nn.functional), ("torch", torch))


def capture(
    build: Build,
    init_args: tuple[Any, ...],
    args: Sequence[Any],
    build_real: Callable[[], torch.nn.Module] | None = None,
) -> Graph:
    """The steps of `build(init_args)(*args)`, with the conditions under which they hold.

    `build_real` gives the module with storage, so that its masks can be looked at.
    """
    try:
        namespace = getattr(build(init_args).forward, "__globals__", {})
        subject = _Subject(build, init_args, tuple(args), namespace)
        graph = subject.record({})
    except CaptureError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise CaptureError(f"the reference cannot run on shapes alone: {cause}") from error
    if build_real and graph.attends:
        graph = with_examples(graph, subject.module({}, []), build_real)
    pinned = _pinned(subject, graph)
    settings = tuple(
        Setting(name, _constant(value), name in pinned or not is_number(value))
        for name, value in (*_settings(init_args, "a"), *subject.passed().items())
    )
    sizes = tuple(f"{name} == {size}" for name, size in subject.sizes().items() if name in pinned)
    permuted = subject.attempt({}, permuted=True)
    return replace(
        graph,
        weights=_with_sizes(subject, graph),
        settings=settings,
        conditions=tuple(dict.fromkeys(graph.conditions + sizes)),
        needs_eval=subject.attempt({}, training=True) != graph,
        follows_layout=permuted is None or _output_orders(permuted) != _output_orders(graph),
    )


@dataclass(frozen=True)
class _Subject:
    """A reference and its call. `changes` gives other values to settings and input sizes, by name."""

    build: Build
    init_args: tuple[Any, ...]
    args: tuple[Any, ...]
    namespace: dict[str, Any]  # of its file

    def tensors(self) -> list[torch.Tensor]:
        return [arg for arg in self.args if isinstance(arg, torch.Tensor)]

    def sizes(self) -> dict[str, int]:
        shapes = (tensor.shape for tensor in self.tensors())
        return {f"t{n}_{dim}": size for n, shape in enumerate(shapes) for dim, size in enumerate(shape)}

    def settings(self) -> dict[str, int | float]:
        return {name: value for name, value in _settings(self.init_args, "a") if is_number(value)}

    def passed(self) -> dict[str, int | float]:
        return {f"p{n}": arg for n, arg in enumerate(self.args) if is_number(arg)}

    def module(self, changes: Mapping[str, float], conditions: list[str]) -> torch.nn.Module:
        def follow(value: Any, name: str) -> Any:
            if type(value) in (list, tuple):
                return type(value)(follow(item, f"{name}_{n}") for n, item in enumerate(value))
            return traced(changes.get(name, value), name, conditions)

        # A constructor's loops fill masks and tables, which are read at each call. Trials find the others.
        with watching(self.namespace, with_builtins=False):
            return self.build(tuple(follow(value, f"a{n}") for n, value in enumerate(self.init_args)))

    def record(
        self,
        changes: Mapping[str, float],
        training: bool = False,
        permuted: bool = False,
        like: Graph | None = None,
    ) -> Graph:
        recorder = _Recorder(like)
        module = self.module(changes, recorder.conditions)
        # A constructor often rounds just to size a weight, and kernels read that size from the weight.
        recorder.conditions[:] = [each for each in recorder.conditions if not self._only_sizes_weights(each)]
        if training:
            module.train()
        args = [
            recorder.add_input(arg, changes, permuted)
            if isinstance(arg, torch.Tensor)
            else traced(changes.get(f"p{n}", arg), f"p{n}", recorder.conditions)
            for n, arg in enumerate(self.args)
        ]
        inputs = tuple(map(recorder.argument, args))
        recorder.state = {id(value): key for key, value in held_by(module).items()}
        recorder.saved = set(module.state_dict())
        with (
            warnings.catch_warnings(action="ignore"),
            watching(self.namespace),
            torch.no_grad(),
            torch.device("meta"),
            recorder,
        ):
            result = module(*args)
        output = recorder.argument(result)
        steps, conditions = tuple(recorder.steps), tuple(recorder.conditions)
        return Graph(tuple(recorder.tensors), inputs, tuple(recorder.weights), steps, output, conditions)

    def _only_sizes_weights(self, condition: str) -> bool:
        return isinstance(condition, Held) and self.sizing.issuperset(
            self.settings().keys() & words(condition)
        )

    @cached_property
    def sizing(self) -> set[str]:
        """The settings that decide the shape of a tensor that the module holds."""

        def shapes(changes: Mapping[str, float]) -> list[torch.Size] | None:
            try:
                return [each.shape for each in held_by(self.module(changes, [])).values()]
            except Exception:
                return None

        usual = shapes({})
        return {
            name
            for name, value in self.settings().items()
            if any(shapes({name: other}) != usual for other in _others(value))
        }

    def attempt(self, changes: Mapping[str, float], **modes: Any) -> Graph | None:
        try:
            return self.record(changes, **modes)
        except Exception:  # The reference may refuse other values in any way that it likes.
            return None


def _pinned(subject: _Subject, graph: Graph) -> set[str]:
    """The settings and input sizes that change the steps in a way that no formula recorded."""
    values = subject.settings() | subject.passed() | subject.sizes()
    convolves = any(step.name.startswith("conv") for step in graph.steps)

    def is_free(names: Sequence[str]) -> bool:
        value = values[names[0]]
        trials = [dict.fromkeys(names, other) for other in _others(value)]
        attempts = filter(None, map(subject.attempt, trials))
        found = next(attempts, None)
        if found is None and isinstance(value, int) and value > 1:  # It may be tied by a sum or a product.
            found = subject.attempt(
                {name: v * 2 for name, v in values.items() if isinstance(v, int) and v > 1}
            )
        # A convolution's output size ties its arguments to the image, and to whatever must match that size.
        if found is None and convolves and not any(name.startswith("a") and "_" in name for name in names):
            found = subject.attempt(trials[0], like=graph)
        # Where a trial meets other conditions, the guards refuse such a call anyway.
        return found == graph and all(
            each == graph for each in attempts if each.conditions == graph.conditions
        )

    # Equal values change together first, since they are often one size in several places.
    alike = defaultdict(list)
    for name, value in values.items():
        alike[repr(value)].append(name)
    suspects = [names for names in alike.values() if not is_free(names)]
    return {name for names in suspects for name in names if len(names) == 1 or not is_free([name])}


def _others(value: float) -> list[float]:
    """Values to try in its place: near ones, which the reference is likely to accept, then far ones."""
    if isinstance(value, int):
        return [other for other in dict.fromkeys((value * 2, value + 1, value + 256)) if other != value]
    return [other for other in (value * 0.75, 0.03125, 0.96875, 300.5, -300.5) if other != value]


def _with_sizes(subject: _Subject, graph: Graph) -> tuple[Weight, ...]:
    """Name the setting behind each size of a matrix, for kernel files that store it in another shape."""
    sizes = {weight.key: list(weight.sizes) for weight in graph.weights}
    shapes = {weight.key: graph.tensors[weight.tensor].shape for weight in graph.weights}
    wanted = {size for shape in shapes.values() if len(shape) > 1 for size in shape if size > 1}
    for name, value in subject.settings().items():
        if value not in wanted:
            continue
        try:
            state = subject.module({name: value * 2}, []).state_dict()
        except Exception:
            continue
        for key in sizes.keys() & state.keys():
            for dim, pair in enumerate(zip(shapes[key], state[key].shape, strict=False)):
                if pair == (value, value * 2):
                    sizes[key][dim] = name
    return tuple(replace(weight, sizes=tuple(sizes[weight.key])) for weight in graph.weights)


def _settings(values: Sequence[Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for position, value in enumerate(values):
        yield f"{prefix}{position}", value
        if type(value) in (list, tuple):
            yield from _settings(value, f"{prefix}{position}_")


def _output_orders(graph: Graph) -> list[tuple[int, ...]]:
    return [graph.tensors[tensor].order for tensor in refs(graph.output)]


class _Recorder(TorchFunctionMode):
    def __init__(self, like: Graph | None) -> None:
        """A step that kept its argument's shape in `like` does so here, even if its sizes disagree."""
        super().__init__()
        self._like = like
        self.tensors: list[Tensor] = []
        self.weights: list[Weight] = []
        self.steps: list[Step] = []
        self.conditions: list[str] = []
        self.state: dict[int, str] = {}
        self.saved: set[str] = set()
        self._numbers: dict[int, int] = {}  # by id()
        self._alive: list[torch.Tensor] = []  # so that no id() is used twice
        self._outside: set[int] = set()  # storages that the caller can see

    def add_input(self, like: torch.Tensor, changes: Mapping[str, float], permuted: bool) -> torch.Tensor:
        prefix = f"t{len(self.tensors)}_"
        shape = [int(changes.get(f"{prefix}{dim}", size)) for dim, size in enumerate(like.shape)]
        order = _order(like)[:: -1 if permuted else 1]
        tensor = torch.empty_permuted(shape, order, dtype=like.dtype, device="meta")
        self._outside.add(_storage(tensor))
        self._add(tensor)
        return tensor

    def argument(self, value: Any) -> Argument:
        if isinstance(value, torch.Tensor):
            return Ref(self._number(value))
        return _constant(value, self.argument)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.nn.functional.multi_head_attention_forward:
            with self:
                if steps := multi_head.in_steps(*args, **kwargs):
                    return steps
        result = self._run(func, _untraced(args), {key: _untraced(value) for key, value in kwargs.items()})
        is_property = func.__name__ == "__get__"
        name = func.__self__.__name__ if is_property else func.__name__
        if name in ("shape", "size", "numel"):
            return self._sizes(name, *args, **kwargs)
        if name == "__setitem__":
            return self._assign(*args)
        if name == "__set__" or kwargs.get("out") is not None:
            raise CaptureError("the reference assigns into a tensor")
        returns_tuple = isinstance(result, tuple | list)
        results = list(result) if returns_tuple else [result]
        if not any(isinstance(item, torch.Tensor) for item in results):
            return result
        if not all(isinstance(item, torch.Tensor) for item in results):
            raise CaptureError(f"{name} returns tensors among other values")
        arguments = tuple(map(self.argument, args))
        keywords = {
            key: self.argument(value) for key, value in kwargs.items() if key not in ("inplace", "out")
        }
        pure = IN_PLACE_OPERATORS.get(name, name if name.endswith("__") else name.removesuffix("_"))
        function = f".{name}" if is_property else _public_name(func, pure)
        if pure != name or (kwargs.get("inplace") and kwargs.get("training", True)):
            self._overwrite(result)
        elif args and result is args[0] and name not in ("dropout", "to", "contiguous"):
            return result
        numbers = tuple(map(self._add, results))
        self.steps.append(Step(function, arguments, keywords, numbers, returns_tuple, is_property))
        return result

    def _assign(self, tensor: torch.Tensor, index: Any, value: Any) -> None:
        """A step whose result is the tensor after the assignment, as when a mask is filled in."""
        if sum(step.name == "__setitem__" for step in self.steps) >= MOST_ASSIGNMENTS:
            raise CaptureError("the reference assigns into a tensor")
        arguments = tuple(map(self.argument, (tensor, index, value)))
        self._overwrite(tensor)
        self.steps.append(Step(".__setitem__", arguments, {}, (self._add(tensor),)))

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        try:
            return func(*args, **kwargs)
        except RuntimeError:
            if self._like is None:
                raise
            step, tensors = self._like.steps[len(self.steps)], self._like.tensors
            if [tensors[n].shape for n in step.results] != [tensors[n].shape for n in refs(step.args[0])]:
                raise
            return torch.empty_like(args[0])

    def _sizes(self, name: str, tensor: torch.Tensor, dim: int | None = None) -> Any:
        prefix = f"t{self._number(tensor)}_"
        sizes = [traced(size, f"{prefix}{n}", self.conditions) for n, size in enumerate(tensor.shape)]
        if name == "numel":
            product = " * ".join(size.formula for size in sizes) or "1"
            return traced(tensor.numel(), f"({product})", self.conditions)
        return torch.Size(sizes) if dim is None else sizes[dim]

    def _add(self, tensor: torch.Tensor) -> int:
        self._alive.append(tensor)
        number = self._numbers[id(tensor)] = len(self.tensors)
        self.tensors.append(
            Tensor(str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), _order(tensor))
        )
        return number

    def _number(self, tensor: torch.Tensor) -> int:
        if id(tensor) in self._numbers:
            return self._numbers[id(tensor)]
        if any(tensor is other for other in self._alive):
            raise CaptureError("the reference reads a tensor after changing it through a view")
        if id(tensor) not in self.state:
            raise CaptureError("the reference uses a tensor that is neither an input nor held by its module")
        self._outside.add(_storage(tensor))
        sizes = tuple("1" if size == 1 else None for size in tensor.shape)
        key = self.state[id(tensor)]
        self.weights.append(Weight(key, len(self.tensors), sizes, key in self.saved))
        return self._add(tensor)

    def _overwrite(self, tensor: torch.Tensor) -> None:
        """An in-place step becomes a pure one, which is right unless someone else sees the change."""
        if _storage(tensor) in self._outside:
            raise CaptureError("the reference changes an input or a weight in place")
        for other in self._alive:
            if _storage(other) == _storage(tensor):
                self._numbers.pop(id(other), None)


def _constant(value: Any, convert: Callable[[Any], Argument] | None = None) -> Argument:
    convert = convert or _constant
    if is_number(value):
        number = plain(value)
        return Number(formula_of(value), repr(float(number) if isinstance(number, float) else number))
    if isinstance(value, slice):
        return Items("slice", tuple(map(convert, (value.start, value.stop, value.step))))
    if isinstance(value, tuple | list):
        return Items("list" if isinstance(value, list) else "tuple", tuple(map(convert, value)))
    if isinstance(value, torch.device) and value.type == "meta":
        return DEVICE
    if value is None or value is ... or isinstance(value, bool | str | torch.dtype | torch.memory_format):
        return Verbatim(repr(value))
    raise CaptureError(f"the reference uses a value of type {type(value).__name__}")


def _untraced(value: Any) -> Any:
    if type(value) in (list, tuple, torch.Size):
        return type(value)(map(_untraced, value))
    return plain(value)


def _public_name(func: Any, name: str) -> str:
    for prefix, namespace in NAMESPACES:
        if getattr(namespace, func.__name__, None) is func and hasattr(namespace, name):
            return f"{prefix}.{name}"
    resolved = resolve_name(func) or ""
    if resolved.startswith("torch.Tensor.") or getattr(torch.Tensor, func.__name__, None) is func:
        if hasattr(torch.Tensor, name):
            return f".{name}"
    elif resolved and name == func.__name__:
        return resolved
    raise CaptureError(f"the reference calls {func.__name__}, which has no public, pure form")


def _order(tensor: torch.Tensor) -> tuple[int, ...]:
    dims = range(tensor.dim())
    return tuple(dims if tensor.is_contiguous() else sorted(dims, key=lambda dim: -tensor.stride()[dim]))


def _storage(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)
