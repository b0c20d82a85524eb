"""Records the launches and PyTorch operators of one call."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Literal

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from xeforge.facts import Launch, Operator, TensorFacts
from xeforge.runtime.inside.arena import Arena
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.draws import name_of
from xeforge.runtime.inside.launches import Intercepted, as_scalar
from xeforge.runtime.inside.subject import Subject

Kind = Literal["allocate", "view", "move", "library", "compute"]
Role = Literal["input", "weight", "output", "temporary"]

UNINITIALISED = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm"}
_HALVES = (torch.float16, torch.bfloat16)
_LARGE_OPERAND = 1 << 16
_KINDS: dict[Kind, set[str]] = {
    "allocate": {
        *UNINITIALISED,
        *(
            "zeros",
            "zeros_like",
            "new_zeros",
            "ones",
            "ones_like",
            "new_ones",
            "full",
            "full_like",
            "new_full",
        ),
        *("fill", "zero", "arange", "scalar_tensor", "lift_fresh", "lift_fresh_copy"),
    },
    "view": {"_unsafe_view", "set", "resize", "squeeze", "unsqueeze", "t", "transpose", "record_stream"},
    "move": {"clone", "copy", "_to_copy", "cat", "stack", "constant_pad_nd", "repeat", "_local_scalar_dense"},
    "library": {
        *("mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot", "_int_mm", "_scaled_mm", "linear", "matmul"),
        *("convolution", "_convolution", "cudnn_convolution", "convolution_overrideable"),
    },
}


def tensors_in(value: Any) -> list[torch.Tensor]:
    """Tensors in a nest, also those inside a host descriptor or a reinterpreting wrapper."""
    leaves = (leaf if torch.is_tensor(leaf) else getattr(leaf, "base", None) for leaf in tree_leaves(value))
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def dispatch(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A large 16-bit product takes most CPUs minutes, and a float32 one seconds. Both add up in float32."""
    is_product = (
        operator.overloadpacket.__name__ in _PRODUCTS and not kwargs and all(map(torch.is_tensor, args))
    )
    if is_product and args[0].is_cpu and args[0].dtype in _HALVES and args[-1].numel() > _LARGE_OPERAND:
        return operator(*(each.float() for each in args)).to(args[0].dtype)
    return operator(*args, **kwargs)


class Recorder(TorchDispatchMode):
    """With an arena, it also moves every new tensor there, and poisons the uninitialised ones."""

    def __init__(self, backend: Backend, subject: Subject, arena: Arena | None = None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._backend, self._arena = backend, arena
        self._events: list[Launch | Operator] = []
        self._storages: dict[int, Any] = {}  # kept alive, so that no identity is used twice
        self._roles: dict[int, Role] = {
            self._buffer(tensor): "input" if name.startswith("argument") else "weight"
            for name, tensor in subject.tensors.items()
        }
        self._from_input = {buffer for buffer, role in self._roles.items() if role == "input"}
        self._stream = self._current_stream()
        self.side_stream_line: int | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default wrapper imports Dynamo, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = dispatch(func, args, kwargs or {})
        name = func.overloadpacket.__name__.removesuffix("_")
        kind: Kind = (
            "view" if func.is_view else next((k for k, names in _KINDS.items() if name in names), "compute")
        )
        line = self._backend.line_under_test()
        read = tensors_in((args, kwargs))
        if self._arena and kind != "view":
            known, arena = {self._buffer(tensor) for tensor in read}, self._arena

            def house(tensor: torch.Tensor) -> torch.Tensor:
                if (
                    tensor.untyped_storage()._cdata in known
                    or tensor.device.type != self._backend.device.type
                ):
                    return tensor
                return arena.house(tensor, f"the tensor made on line {line}", name not in UNINITIALISED)

            result = tree_map_only(torch.Tensor, house, result)
        written = tensors_in(result)
        on_input = kind != "allocate" and self._spread(read, written)
        if kind != "view":
            self._note_stream(line)
        self._events.append(Operator(name, kind, line, tuple(map(self._facts, read + written)), on_input))
        return result

    def launch(self, launch: Intercepted, run: Callable[[], Any]) -> Any:
        with _disable_current_modes():
            line = self._backend.line_under_test()
            self._note_stream(line)
            if not launch.is_rehearsal:
                found = {name: tensors_in(value) for name, value in launch.arguments.items()}
                tensors = {name: each[0] for name, each in found.items() if each}
                self._spread(tensors.values(), tensors.values())
                self._events.append(
                    Launch(
                        launch.name,
                        line,
                        launch.grid,
                        {name: self._facts(tensor) for name, tensor in tensors.items()},
                        {
                            name: as_scalar(value)
                            for name, value in launch.arguments.items()
                            if name not in tensors
                        },
                        launch.config,
                        launch.configs,
                    )
                )
            return run()

    def events(self, result: Any) -> tuple[Launch | Operator, ...]:
        """What happened, now that the result says which buffers are outputs."""
        outputs: dict[int, Role] = {self._buffer(tensor): "output" for tensor in tensors_in(result)}
        roles, numbers = outputs | self._roles, {buffer: place for place, buffer in enumerate(self._storages)}

        def final(facts: TensorFacts) -> TensorFacts:
            return replace(facts, buffer=numbers[facts.buffer], role=roles.get(facts.buffer, "temporary"))

        return tuple(
            replace(event, tensors={name: final(facts) for name, facts in event.tensors.items()})
            if isinstance(event, Launch)
            else replace(event, tensors=tuple(map(final, event.tensors)))
            for event in self._events
        )

    def _buffer(self, tensor: torch.Tensor) -> int:
        storage = tensor.untyped_storage()
        self._storages.setdefault(storage._cdata, storage)
        return int(storage._cdata)

    def _facts(self, tensor: torch.Tensor) -> TensorFacts:
        return TensorFacts(
            tuple(tensor.shape), tuple(tensor.stride()), name_of(tensor.dtype), self._buffer(tensor)
        )

    def _spread(self, read: Iterable[torch.Tensor], written: Iterable[torch.Tensor]) -> bool:
        """Mark what was written as depending on the inputs, if anything read does."""
        on_input = any(self._buffer(tensor) in self._from_input for tensor in read)
        if on_input:
            buffers = map(self._buffer, written)
            self._from_input.update(buffer for buffer in buffers if self._roles.get(buffer) != "weight")
        return on_input

    def _current_stream(self) -> object:
        return self._backend.api.current_stream()

    def _note_stream(self, line: int) -> None:
        if self._current_stream() != self._stream:
            self.side_stream_line = self.side_stream_line or line
