"""A call's arguments, in a form that any version of the file can take.

Tensors are kept as views of raw storages, so strides and aliases survive. What the file defines is kept by
name, and what only the driver defines, such as a grid's lambda, by value.
"""

import dis
import importlib
import io
import marshal
import pickle
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
import triton.language as tl
from torch.utils._pytree import keystr, tree_flatten_with_path

from xeforge.runtime.inside.calls.surroundings import Surroundings
from xeforge.runtime.inside.draws import dtype_named, name_of

_PLAIN = (type(None), bool, int, float, str, tuple, torch.dtype)
_TRITON_FLOATS = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}


@dataclass(frozen=True)
class Arguments:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    grid: Any = None  # for a kernel that the driver launches itself
    surroundings: Surroundings = field(default_factory=Surroundings)


@dataclass(frozen=True)
class View:
    storage: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    requires_grad: bool = False
    is_leaf: bool = True
    is_parameter: bool = False
    on_host: bool = False  # although there is a GPU


@dataclass(frozen=True)
class Parcel:
    text: bytes  # the pickled Arguments, which refer to views by number
    views: tuple[View, ...]
    names: tuple[str, ...]  # of the views, for reports
    storages: tuple[torch.Tensor, ...]  # as bytes


@dataclass(frozen=True)
class Origin:
    """How an instance of one of the file's classes was built, and what it then held."""

    instance: object
    arguments: Arguments
    attributes: dict[str, Any]


def pack(
    arguments: Arguments,
    offered: Mapping[str, object],
    origins: Mapping[int, Origin],
    is_local: Callable[[str], bool],
    device: torch.device,
) -> Parcel:
    """The storages are the live ones. `is_local` tells the modules that cannot be imported again."""
    text = io.BytesIO()
    packer = _Packer(text, offered, origins, is_local, device)
    packer.dump(arguments)
    labels = {packer.view_of(tensor): label for label, tensor in reversed([*_labelled(arguments)])}
    names = (f"argument {labels.get(view, f'tensor {place}')}" for place, view in enumerate(packer.views))
    return Parcel(text.getvalue(), tuple(packer.views), tuple(names), tuple(packer.storages.values()))


def _labelled(arguments: Arguments) -> Iterator[tuple[str, torch.Tensor]]:
    for key, value in (
        *enumerate(arguments.args),
        *arguments.kwargs.items(),
        *arguments.surroundings.globals.items(),
    ):
        for path, leaf in tree_flatten_with_path(value)[0]:
            if torch.is_tensor(leaf):
                yield f"{key}{keystr(path)}", leaf
            elif isinstance(leaf, torch.nn.Module):
                for name, held in (*leaf.named_parameters(), *leaf.named_buffers()):
                    yield f"{key}{keystr(path)}.{name}", held


def unpack(
    parcel: Parcel,
    tensors: list[torch.Tensor],
    module: types.ModuleType,
    device: torch.device,
    numbers: Mapping[int, int],
    widened: Callable[[torch.dtype], torch.dtype],
) -> Arguments:
    """`tensors` take the place of the views, and `numbers` that of the integers which it names."""
    resolve: dict[str, Callable[[str], Any]] = {
        "tensor": lambda key: tensors[int(key)],
        "integer": lambda key: numbers.get(int(key), int(key)),
        "name": lambda key: getattr(module, key, None),
        "module": importlib.import_module,
        "device": lambda key: device.type if key else device,
        "dtype": lambda key: widened(dtype_named(key)),
        "tl": lambda key: getattr(tl, name_of(widened(dtype_named(key)))),
    }

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, pid: str) -> Any:
            kind, _, key = pid.partition(" ")
            return resolve[kind](key)

    arguments: Arguments = Unpacker(io.BytesIO(parcel.text)).load()
    return arguments


class _Packer(pickle.Pickler):
    def __init__(
        self,
        file: io.BytesIO,
        offered: Mapping[str, object],
        origins: Mapping[int, Origin],
        is_local: Callable[[str], bool],
        device: torch.device,
    ) -> None:
        super().__init__(file)
        self._names = {id(value): name for name, value in offered.items() if callable(value)}
        self._origins, self._is_local, self._device = origins, is_local, device
        self.views: dict[View, int] = {}
        self.storages: dict[int, torch.Tensor] = {}

    def view_of(self, tensor: torch.Tensor) -> View:
        storage = tensor.untyped_storage()
        if storage._cdata not in self.storages:
            self.storages[storage._cdata] = tensor.new_empty(0, dtype=torch.uint8).set_(storage)
        return View(
            list(self.storages).index(storage._cdata),
            name_of(tensor.dtype),
            tuple(tensor.shape),
            tensor.stride(),
            int(tensor.storage_offset()),
            tensor.requires_grad,
            tensor.is_leaf,
            isinstance(tensor, torch.nn.Parameter),
            tensor.device.type != self._device.type,
        )

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, torch.Tensor):
            return f"tensor {self.views.setdefault(self.view_of(value), len(self.views))}"
        if type(value) is int:
            return f"integer {value}"
        if isinstance(value, torch.dtype):
            return f"dtype {name_of(value)}"
        if isinstance(value, tl.dtype) and value.name in _TRITON_FLOATS:
            return f"tl {_TRITON_FLOATS[value.name]}"
        if isinstance(value, torch.device) or (type(value) is str and value == self._device.type):
            return "device" if isinstance(value, torch.device) else "device name"
        if isinstance(value, types.ModuleType):
            return f"module {value.__name__}"
        is_offered = id(value) in self._names and self._is_local(getattr(value, "__module__", None) or "")
        is_kernel = id(value) in self._names and hasattr(value, "arg_names")
        return f"name {self._names[id(value)]}" if is_offered or is_kernel else None

    def reducer_override(self, value: Any) -> Any:
        if origin := self._origins.get(id(value)):
            # A setting that is as the constructor left it is the next constructor's to make.
            state = {
                name: held
                for name, held in vars(value).items()
                if not (isinstance(held, _PLAIN) and origin.attributes.get(name, origin) is held)
            }
            return _build, (type(value), origin.arguments), state, None, None, _update
        if not isinstance(value, types.FunctionType | type):
            return NotImplemented
        if not (self._is_local(value.__module__ or "") or "<" in value.__qualname__):
            return NotImplemented
        if isinstance(value, type):
            members = {name: each for name, each in vars(value).items() if not name.startswith("__")}
            return type, (value.__name__, value.__bases__, members)
        used = {name: value.__globals__[name] for name in _globals(value.__code__) & value.__globals__.keys()}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return _function, (
            marshal.dumps(value.__code__),
            dict(sorted(used.items())),
            value.__defaults__,
            cells,
        )


def _globals(code: types.CodeType) -> set[str]:
    names = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    return names.union(*(_globals(inner) for inner in code.co_consts if isinstance(inner, types.CodeType)))


def _function(code: bytes, used: dict[str, Any], defaults: Any, cells: list[Any]) -> types.FunctionType:
    return types.FunctionType(marshal.loads(code), used, None, defaults, tuple(map(types.CellType, cells)))


def _build(kind: type, arguments: Arguments) -> object:
    return kind(*arguments.args, **arguments.kwargs)


def _update(instance: object, state: dict[str, Any]) -> None:
    vars(instance).update(state)
