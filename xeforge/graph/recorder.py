"""Notes each PyTorch call of one run as a step."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, resolve_name

from xeforge.graph.attention import multi_head
from xeforge.graph.records import (
    DEVICE,
    Argument,
    CaptureError,
    Graph,
    Items,
    Number,
    Ref,
    Step,
    Tensor,
    Verbatim,
    Weight,
    refs,
)
from xeforge.graph.traced import formula_of, is_number, plain, traced

IN_PLACE_OPERATORS = {
    f"__i{name}__": f"__{name}__" for name in ("add", "sub", "mul", "truediv", "pow", "and", "or", "xor")
}
MOST_ASSIGNMENTS = 16  # more are a loop over a size
NAMESPACES = (("torch.nn.functional", torch.nn.functional), ("torch", torch))


class Recorder(TorchFunctionMode):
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
        return constant(value, self.argument)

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


def constant(value: Any, convert: Callable[[Any], Argument] | None = None) -> Argument:
    convert = convert or constant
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
