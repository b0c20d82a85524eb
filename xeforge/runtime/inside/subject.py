"""A program, constructed for one call and given its drawn weights and arguments."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map

from xeforge.facts import item_bytes
from xeforge.problem.records import Call, TensorSpec
from xeforge.runtime.inside.arena import Arena
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.draws import draw_argument, draw_weight, dtype_named, laid_out
from xeforge.runtime.inside.loading import Importer, loaded
from xeforge.runtime.inside.storage import as_bytes
from xeforge.runtime.messages import Draw, Program


class InterfaceError(Exception):
    """The file does not offer what the original does."""


def imported(backend: Backend, program: Program, device: torch.device) -> Importer:
    """The program, with torch's settings as no earlier one left them."""
    torch.set_default_dtype(torch.float32)
    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("highest")
    return loaded(backend, program, device)


def construct(backend: Backend, program: Program, call: Call, device: torch.device) -> Callable[..., Any]:
    """The entry point: a module in evaluation mode, or a function."""
    importer = imported(backend, program, device)
    module = importer.module
    entry: Callable[..., Any] | None = getattr(module, program.module.entry, None)
    if entry is None:
        raise InterfaceError(f"the file defines no `{program.module.entry}`")
    if not isinstance(entry, type):
        return entry
    torch.manual_seed(0)  # for tensors that are drawn at construction but are no weights
    with device, importer.active():
        init_args: Any = (
            call.init_args if call.init_args is not None else getattr(module, "get_init_inputs", list)()
        )
        model: Any = entry(*tree_map(lambda leaf: leaf, init_args))  # it may change the lists it is given
    if isinstance(model, torch.nn.Module):
        model.eval().to(device)
        if call.dtype and dtype_named(call.dtype).is_floating_point and item_bytes(call.dtype) > 1:
            model.to(dtype_named(call.dtype))
    return model  # type: ignore[no-any-return]


def state_of(entry: object) -> dict[str, torch.Tensor]:
    if not isinstance(entry, torch.nn.Module):
        return {}
    return {key: value for key, value in entry.state_dict(keep_vars=True).items() if torch.is_tensor(value)}


class Subject:
    def __init__(self, backend: Backend, program: Program, call: Call, device: torch.device) -> None:
        self.program, self.device = program, device
        self.entry = construct(backend, program, call, device)
        self.args: list[Any] = []
        self._backend = backend
        self._importer = loaded(backend, program, device)
        if program.widened_to and isinstance(self.entry, torch.nn.Module):
            self.entry.to(dtype_named(program.widened_to))

    def __call__(self) -> Any:
        with self._importer.active(), self.device if self._importer.sets_device else contextlib.nullcontext():
            return self.entry(*self.args)

    @property
    def operands(self) -> list[torch.Tensor]:
        """The memory of `tensors`, each element once."""
        return list(self.tensors.values())

    @property
    def tensors(self) -> dict[str, torch.Tensor]:
        """Everything that a call could mutate, by the name that reports use."""
        arguments = {f"argument {place}": arg for place, arg in enumerate(self.args) if torch.is_tensor(arg)}
        return arguments | {f"weight {key}": value.detach() for key, value in state_of(self.entry).items()}

    def set_weights(
        self, draw: Draw, arena: Arena | None = None, shared: dict[str, torch.Tensor] | None = None
    ) -> None:
        """New storage for each weight. Contenders in a race pass one `shared`, and so use the same memory."""
        for key, held, values in self._weights(draw, {} if shared is None else shared):
            same_layout = values.stride() == held.stride() and values.dtype == held.dtype
            fitted = values if same_layout else torch.empty_like(held).copy_(values)
            fitted = laid_out(fitted, draw.call.memory_format)
            held.data = arena.house(fitted, f"weight {key}") if arena else fitted

    def overwrite_weights(self, draw: Draw, through_data: bool) -> None:
        for _, held, values in self._weights(draw, {}):
            if not torch.equal(as_bytes(held), as_bytes(values)):  # a write would raise its version
                (held.data if through_data else held).copy_(values)

    def set_arguments(self, draw: Draw, arena: Arena | None = None) -> None:
        self.args = list(self._arguments(draw))
        for place, arg in enumerate(self.args):
            if arena and torch.is_tensor(arg):
                name, step = f"argument {place}", 1 if draw.strided == "padded rows" else 2
                is_strided = draw.strided and arg.dim()
                self.args[place] = (
                    arena.house_strided(arg, name, step) if is_strided else arena.house(arg, name)
                )

    def share_arguments(self, other: "Subject", draw: Draw) -> None:
        """Contenders in a race use the same memory."""
        self.args = other.args

    def overwrite_arguments(self, draw: Draw) -> None:
        for held, values in zip(self.args, self._arguments(draw), strict=True):
            if torch.is_tensor(held):
                held.copy_(values)

    def _arguments(self, draw: Draw) -> Iterator[Any]:
        structured = self._structured_arguments(draw)
        for place, arg in enumerate(draw.call.args if structured is None else structured):
            if structured is not None:
                value = arg
            elif isinstance(arg, TensorSpec):
                value = draw_argument(arg, draw.values, draw.seed, place, self.device)
            else:
                value = copy.deepcopy(arg.value)
            yield self._widened(value) if torch.is_tensor(value) else value

    def _structured_arguments(self, draw: Draw) -> list[Any] | None:
        """Inputs that only the original knows how to build, such as block tables."""
        if draw.builder is None:
            return None
        builder: Any = construct(self._backend, draw.builder, draw.call, self.device)
        torch.manual_seed(draw.seed)
        return list(builder.get_example_inputs(draw.call_shapes, self.device.type))

    def _widened(self, tensor: torch.Tensor) -> torch.Tensor:
        # 8-bit floats stay: code treats them as a storage format.
        widen = self.program.widened_to and tensor.is_floating_point() and tensor.element_size() > 1
        return tensor.to(dtype_named(self.program.widened_to or "")) if widen else tensor

    def _weights(
        self, draw: Draw, drawn: dict[str, torch.Tensor]
    ) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
        """Each weight's key, the tensor that the module holds, and the values it should have."""
        state = state_of(self.entry)
        if self.program.pairs is None:
            expected = {weight.key: weight.shape for weight in draw.weights}
            _require_same(expected, {key: tuple(value.shape) for key, value in state.items()})
            routes = [(key, key, False) for key in state]
        else:
            routes = [(pair.kernel, pair.reference, pair.transposed) for pair in self.program.pairs]
        weights = {weight.key: weight for weight in draw.weights}
        for source, key, transposed in routes:
            if weights[source].kind != "kept":
                if source not in drawn:
                    drawn[source] = draw_weight(weights[source], draw.weight_seed, self.device)
                values = drawn[source].transpose(-1, -2) if transposed else drawn[source]
                yield key, state[key], values.reshape(state[key].shape)


def _require_same(expected: dict[str, tuple[int, ...]], found: dict[str, tuple[int, ...]]) -> None:
    for key in expected | found:
        if key not in found:
            raise InterfaceError(f"the state_dict lacks `{key}`")
        if key not in expected:
            raise InterfaceError(f"the state_dict gains `{key}`; register a cache with persistent=False")
        if expected[key] != found[key]:
            raise InterfaceError(f"`{key}` has shape {found[key]}, not {expected[key]}")
