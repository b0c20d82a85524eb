"""Takes down the outermost calls that a driver makes into a file, and the kernels that it launches itself."""

import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any
from unittest import mock

import torch
from torch.autograd.function import FunctionCtx
from torch.utils._python_dispatch import _disable_current_modes
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import KernelInterface

from xeforge.problem.harness import is_test
from xeforge.problem.records import Gradients
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.calls.choosing import Taken, chosen
from xeforge.runtime.inside.calls.packing import Arguments, Origin, Parcel, pack
from xeforge.runtime.inside.calls.surroundings import Lookout
from xeforge.runtime.inside.interpreting import Portion, Watcher, extents_of
from xeforge.runtime.inside.launches import Intercepted, as_scalar, intercept
from xeforge.runtime.inside.recording import tensors_in

# Later calls may take what earlier ones computed, so launches run as far as the interpreter can afford.
_WORK_IN_LAUNCH = 2000
_WORK_IN_ALL = 12_000
_WORK_AFTER_THAT = 200
_LARGEST_CALL_BYTES = 1 << 30


@dataclass
class _Open:
    """The call in progress."""

    kernels: set[str] = field(default_factory=set)
    switches: set[object] = field(default_factory=set)
    has_backward: bool = False
    has_written: bool = False


class Tap:
    def __init__(
        self, backend: Backend, module: types.ModuleType, lookout: Lookout, is_local: Callable[[str], bool]
    ) -> None:
        self._backend, self._module, self._lookout, self._is_local = backend, module, lookout, is_local
        self._offered: dict[str, Any] = {}
        self._origins: dict[int, Origin] = {}
        self._seen: set[object] = set()
        self._drivers_own: set[str] = set()  # functions of the file that turned out to be tests
        self._open: _Open | None = None
        self._work = 0.0
        self.calls: list[Taken] = []
        self.faults: list[str] = []
        self.is_exact = True  # every launch so far ran to its end

    def attach(self, names: Iterable[str]) -> None:
        """Wraps what the file has just defined under those names."""
        for name in filter(vars(self._module).__contains__, names):
            value = vars(self._module)[name]
            if is_test(name) and not isinstance(value, KernelInterface):
                continue
            if isinstance(value, type):
                if value.__module__ == self._module.__name__ and value not in self._offered.values():
                    self._attach_to_class(name, value)
            elif _is_function(value) and self._is_own(value):
                value = vars(self._module)[name] = self._tapped(name, value)
            self._offered[name] = value

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        bind = KernelInterface.__getitem__

        def with_grid(kernel: Any, grid: Any) -> Any:
            name = next((name for name, value in self._offered.items() if value is kernel), None)
            return self._tapped(name, bind(kernel, grid), grid) if name else bind(kernel, grid)

        with (
            intercept(self._launch, 0, self._backend.setup.vendor),
            mock.patch.object(KernelInterface, "__getitem__", with_grid),
        ):
            yield

    def _is_own(self, function: Any) -> bool:
        """Defined in the file, or a method or partial of something that is."""
        owner = getattr(function, "__self__", None) or getattr(function, "func", function)
        return getattr(owner, "__module__", None) == self._module.__name__

    def _attach_to_class(self, name: str, owner: Any) -> None:
        for key, member in list(vars(owner).items()):
            entry = f"{name}.{key}"
            if key.startswith("__") and key != "__call__":
                continue
            if isinstance(member, types.FunctionType):
                setattr(owner, key, self._tapped(entry, member))
            elif isinstance(member, staticmethod):
                setattr(owner, key, staticmethod(self._tapped(entry, member.__func__)))
        if issubclass(owner, torch.autograd.Function):
            apply = types.MethodType(vars(torch.autograd.Function)["apply"].__func__, owner)
            own = owner.apply if "apply" in vars(owner) else apply
            has_backward = owner.backward is not torch.autograd.Function.backward
            owner.apply = staticmethod(self._tapped(f"{name}.apply", own, has_backward=has_backward))
        elif inspect.isfunction(initialise := vars(owner).get("__init__")):

            @functools.wraps(initialise)
            def noted(instance: Any, *args: Any, **kwargs: Any) -> None:
                initialise(instance, *args, **kwargs)
                if type(instance) is owner and hasattr(instance, "__dict__"):
                    self._origins[id(instance)] = Origin(
                        instance, Arguments(args, kwargs), {**vars(instance)}
                    )

            owner.__init__ = noted

    def _tapped(self, entry: str, function: Any, grid: Any = None, has_backward: bool = False) -> Any:
        @functools.wraps(function)
        def tapped(*args: Any, **kwargs: Any) -> Any:
            run = functools.partial(function, *args, **kwargs)
            if self._open:
                self._open.has_backward |= has_backward
                return run()
            if args and isinstance(args[0], FunctionCtx):  # gradients are checked through the forward call
                with self._opened():
                    return run()
            if entry in self._drivers_own:
                return run()
            arguments = Arguments(args, kwargs, grid, self._lookout.surroundings(entry))
            return self._take(entry, arguments, run, has_backward)

        tapped.__module__ = self._module.__name__  # so that an alias of it is tapped in turn
        return tapped

    def _take(self, entry: str, arguments: Arguments, run: Callable[[], Any], has_backward: bool) -> Any:
        try:
            live = pack(arguments, self._offered, self._origins, self._is_local, self._backend.device)
        except Exception:  # the calls and launches that it makes in turn serve in its place
            return run()
        if not live.views:
            return self._take_without_tensors(entry, live, run)
        size = sum(each.numel() for each in live.storages)
        if is_too_large := size > _LARGEST_CALL_BYTES and not self._backend.on_gpu:
            self.faults.append(f"a call of `{entry}` is too large to keep without a GPU")
        if (signature := (entry, live.text, live.views)) in self._seen or is_too_large:
            with self._opened():
                return run()
        parcel = replace(live, storages=tuple(each.to("cpu", copy=True) for each in live.storages))
        with self._opened() as call:
            call.has_backward = has_backward
            result = run()
        if not call.kernels:
            return result
        pairs = zip(live.storages, parcel.storages, strict=True)
        is_idle = arguments.grid is None and call.has_written and not _holds_tensor(result)
        is_known = any(each.entry == entry for each in self.calls)
        if is_idle and not is_known and all(now.cpu().equal(before) for now, before in pairs):
            # It neither returns nor changes a tensor, so what counts is the calls that it makes.
            self._drivers_own.add(entry)
            return run()
        self._seen.add(signature)
        asked = any(view.requires_grad for view in parcel.views) and torch.is_grad_enabled()
        gradients: Gradients = "asked" if asked else "all" if call.has_backward else "none"
        taken = Taken(entry, parcel, frozenset(call.kernels), frozenset(call.switches), gradients)
        self.calls = chosen([*self.calls, taken])
        return result

    def _take_without_tensors(self, entry: str, parcel: Parcel, run: Callable[[], Any]) -> Any:
        """It makes its own, as a test does. But one that only launches kernels to fill them is an entry."""
        before = list(self.calls)
        result = run()
        inner = [call for call in self.calls if call not in before]
        only_launches = all(isinstance(self._offered.get(call.entry), KernelInterface) for call in inner)
        if inner and only_launches and torch.is_tensor(result):
            kernels = frozenset(kernel for call in inner for kernel in call.kernels)
            switches = frozenset(switch for call in inner for switch in call.switches)
            self.calls = chosen([*before, Taken(entry, parcel, kernels, switches, "none")])
        return result

    @contextlib.contextmanager
    def _opened(self) -> Iterator[_Open]:
        self._open = call = _Open()
        before = self._lookout.marks()
        try:
            yield call
        finally:
            self._open = None
            if call.kernels:
                self._lookout.credit_to_file(before)

    def _launch(self, launch: Intercepted) -> Any:
        call = self._open or _Open()
        call.kernels.add(launch.name)
        call.switches.update((launch.name, *switch) for switch in _switches(launch))
        try:
            with _disable_current_modes():
                if not self._backend.on_gpu:
                    return self._interpret(launch, call)
                call.has_written = True
                return launch.run()
        except Exception as error:
            if launch.configs and isinstance(error, OutOfResources):
                raise  # the next config is tried
            self.is_exact = False  # the driver goes on to its other calls, and a replay of this one tells why
            return None

    def _interpret(self, launch: Intercepted, call: _Open) -> None:
        allowed = _WORK_IN_LAUNCH if self._work < _WORK_IN_ALL else _WORK_AFTER_THAT
        watcher = Watcher(extents_of(launch), 0, lambda offence: None, portion=Portion(work=allowed))
        try:
            watcher.run(launch)
        finally:
            self._work += watcher.work
            call.has_written |= watcher.has_written
            self.is_exact &= watcher.share == 1


def _is_function(value: object) -> bool:
    return inspect.isroutine(value) or isinstance(value, functools.partial)


def _holds_tensor(result: object) -> bool:
    return bool(tensors_in((result, getattr(result, "__dict__", None))))


def _switches(launch: Intercepted) -> Iterator[tuple[str, object]]:
    for name, value in launch.arguments.items():
        if torch.is_tensor(value):
            yield name, value.dtype
        elif isinstance(scalar := as_scalar(value), bool | str | None):
            yield name, scalar
