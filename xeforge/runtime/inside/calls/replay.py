"""A program, given the arguments of a recorded call."""

import contextlib
import dataclasses
import functools
import operator
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map

from xeforge.problem import Call, TensorSpec
from xeforge.runtime.inside.arena import Arena
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.calls import memory
from xeforge.runtime.inside.calls.packing import Arguments, Parcel, View, unpack
from xeforge.runtime.inside.draws import draw_argument, dtype_named
from xeforge.runtime.inside.launches import intercept
from xeforge.runtime.inside.storage import NamedResults, named_outputs
from xeforge.runtime.inside.subject import InterfaceError, Subject, imported
from xeforge.runtime.messages import Draw, Program


def subject_for(backend: Backend, program: Program, call: Call, device: torch.device) -> Subject:
    return (Replay if call.recorded else Subject)(backend, program, call, device)


class Replay(Subject):
    """Its results are the outputs and, if the call asks for them, the gradients of its arguments."""

    def __init__(self, backend: Backend, program: Program, call: Call, device: torch.device) -> None:
        assert call.recorded
        self.program, self.device, self._backend, self._recorded = program, device, backend, call.recorded
        self._importer = imported(backend, program, device)
        try:
            self.entry = operator.attrgetter(call.entry)(self._importer.module)
        except AttributeError:
            raise InterfaceError(f"the file defines no `{call.entry}`") from None
        self._parcel = _parcel(call.recorded.file, call.recorded.sizes)
        on_host = {view.storage for view in self._parcel.views if view.on_host}
        self._originals = [
            vector if place in on_host else vector.to(device)
            for place, vector in enumerate(memory.typed(self._parcel))
        ]
        self._memory: list[torch.Tensor] = []
        self._tensors: dict[str, torch.Tensor] = {}
        self._leaves: dict[str, torch.Tensor] = {}
        self._computed: list[tuple[torch.Tensor, torch.Tensor, object]] = []  # with its leaf and its grad_fn
        self._cotangents: dict[int, torch.Tensor] = {}

    def __call__(self) -> Any:
        arguments, with_gradients = self._unpacked, bool(self._leaves)
        entry = self.entry if arguments.grid is None else self.entry[arguments.grid]  # type: ignore[index]
        around = arguments.surroundings
        with (
            self._calling(),
            around.applied(self._importer.module, self.device),
            torch.set_grad_enabled(with_gradients),
        ):
            self._forget_updates()
            with around.autocast(self.device):
                result = entry(*arguments.args, **arguments.kwargs)
            outputs = named_outputs(_comparable(result)) if arguments.grid is None else {}
            gradients = self._gradients(list(outputs.values())) if with_gradients else {}
        results = {name: each.detach() for name, each in (outputs | gradients).items()}
        return NamedResults(
            {name: torch.view_as_real(x) if x.is_complex() else x for name, x in results.items()}
        )

    @property
    def tensors(self) -> dict[str, torch.Tensor]:
        return self._tensors

    @property
    def operands(self) -> list[torch.Tensor]:
        return self._memory

    def set_weights(self, draw: Draw, arena: Arena | None = None, shared: object = None) -> None:
        """A module's weights are among the arguments."""

    def set_arguments(self, draw: Draw, arena: Arena | None = None) -> None:
        parcel, self._seed, self._arena = self._parcel, draw.seed, arena
        pairs = list(zip(parcel.names, parcel.views, strict=True))
        owners = {view.storage: name for name, view in reversed(pairs)}
        self._memory = [
            arena.house(values, owners[place]) if arena and values.numel() else values.clone()
            for place, values in enumerate(self._values(draw))
        ]
        self._tensors = {name: self._viewed(view) for name, view in pairs}
        for place, name in owners.items():
            if 0 < self._tensors[name].numel() < self._memory[place].numel():
                self._tensors[f"{name}, or the memory around it"] = self._memory[place]
        given = [self._given(name, view) for name, view in pairs]
        numbers = dict(self._recorded.sizes if self._recorded.with_numbers else ())
        # A constructor may launch kernels, but what it computes is replaced by what was recorded.
        with self._calling(), intercept(lambda launch: None, 0, self._backend.setup.vendor):
            self._unpacked: Arguments = unpack(
                parcel, given, self._importer.module, self.device, numbers, self._wider
            )

    def overwrite_arguments(self, draw: Draw) -> None:
        self._seed = draw.seed
        for held, values in zip(self._memory, self._values(draw), strict=True):
            held.copy_(values)
        for place, held in self._cotangents.items():
            held.copy_(self._drawn_like(held, place))

    def share_arguments(self, other: Subject, draw: Draw) -> None:
        """Its arguments may be instances of its own file's classes, so it keeps its own."""
        self.set_arguments(draw)

    def _values(self, draw: Draw) -> Iterator[torch.Tensor]:
        for place, recorded in enumerate(self._originals):
            values = recorded if recorded.is_meta else memory.redrawn(recorded, draw.values, draw.seed, place)
            yield values.to(self._wider(values.dtype))

    def _wider(self, dtype: torch.dtype) -> torch.dtype:
        wide = dtype_named(self.program.widened_to) if self.program.widened_to else dtype
        return wide if dtype.is_floating_point and 1 < dtype.itemsize < wide.itemsize else dtype

    def _viewed(self, view: View) -> torch.Tensor:
        held = self._memory[view.storage]
        return memory.viewed(held, view, None if held.dtype == torch.uint8 else held.dtype)

    def _given(self, name: str, view: View) -> torch.Tensor:
        tensor, gradients = self._viewed(view), self._recorded.gradients
        is_float = tensor.is_floating_point() and tensor.element_size() > 1
        requires_grad = {"none": False, "asked": view.requires_grad, "all": is_float}[gradients]
        if view.is_parameter:
            tensor = torch.nn.Parameter(tensor, requires_grad)
        if not requires_grad:
            return tensor
        self._leaves[name] = tensor.requires_grad_()
        if view.is_parameter or (view.is_leaf and gradients == "asked"):
            return tensor
        return self._computed_from(tensor, self._viewed(view))

    def _computed_from(self, leaf: torch.Tensor, alias: torch.Tensor) -> torch.Tensor:
        with torch.enable_grad():
            computed: torch.Tensor = _Computed.apply(leaf, lambda: alias)  # type: ignore[no-untyped-call]
        self._computed.append((computed, leaf, computed.grad_fn))
        return computed

    def _forget_updates(self) -> None:
        """An argument that the last call updated in place leads into that call's graph, which is spent."""
        before, self._computed = self._computed, []
        for computed, leaf, made_by in before:
            if computed.grad_fn is made_by:
                self._computed.append((computed, leaf, made_by))
            else:
                self._computed_from(leaf, computed.detach_())

    def _gradients(self, outputs: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        outputs = [each for each in outputs if each.requires_grad]
        if not outputs:
            return {}
        with _disable_current_modes(), torch.no_grad():
            for place, output in enumerate(outputs):
                if place not in self._cotangents:
                    drawn = torch.empty_like(output).copy_(self._drawn_like(output, place))
                    self._cotangents[place] = self._arena.house(drawn, "a gradient") if self._arena else drawn
        cotangents = [self._cotangents[place] for place in range(len(outputs))]
        with torch.autograd.set_multithreading_enabled(False):
            found = torch.autograd.grad(outputs, list(self._leaves.values()), cotangents, allow_unused=True)
        pairs = zip(self._leaves, found, strict=True)
        return {f"the gradient of {name}": each for name, each in pairs if each is not None}

    def _drawn_like(self, output: torch.Tensor, place: int) -> torch.Tensor:
        """Values that every floating-point type holds, so that the oracle gets the same ones."""
        spec = TensorSpec(tuple(output.shape), "bfloat16")
        return draw_argument(spec, "normal", self._seed, -1 - place, output.device)

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        on_device = self._importer.sets_device or self._recorded.sets_device
        with self._importer.active(), self.device if on_device else contextlib.nullcontext():
            yield


class _Computed(torch.autograd.Function):
    """The same memory as a leaf, but no leaf, so that a kernel may update it in place."""

    @staticmethod
    def forward(ctx: Any, leaf: torch.Tensor, alias: Any) -> Any:
        return alias()

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return gradients[0], None


@functools.lru_cache(maxsize=16)
def _parcel(file: Path, sizes: tuple[tuple[int, int], ...]) -> Parcel:
    if sizes:
        return memory.resized(_parcel(file, ()), dict(sizes))
    parcel: Parcel = torch.load(file, mmap=True, weights_only=False)  # the judge wrote it
    return parcel


def _comparable(result: Any) -> Any:
    """Tensors and numbers, also from inside records. Text becomes its bytes, and anything else is dropped."""

    def plain(leaf: Any) -> Any:
        if dataclasses.is_dataclass(leaf) and not isinstance(leaf, type):
            return _comparable({field.name: getattr(leaf, field.name) for field in dataclasses.fields(leaf)})
        if isinstance(leaf, str):
            return torch.tensor(list(leaf.encode()), dtype=torch.uint8)
        if isinstance(leaf, torch.Tensor | int | float):
            return leaf
        held = getattr(leaf, "__dict__", {})
        return {name: each for name, each in held.items() if torch.is_tensor(each)} or None

    return tree_map(plain, result)
