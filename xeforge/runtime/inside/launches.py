"""Intercepts Triton launches, and chooses the autotune config in place of the autotuner."""

import contextlib
import inspect
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal
from unittest import mock

import torch
from triton.runtime import JITFunction
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources
from triton.runtime.interpreter import InterpretedFunction

from xeforge.facts import Config, Scalar

Choice = int | Literal["sweep", "each"]

_VENDOR_OPTIONS = {"xpu": {"grf_mode", "warp_size", "threads_per_warp"}, "cuda": {"maxnreg", "launch_pdl"}}
_BUILT_WITHOUT_GPU = types.SimpleNamespace(
    n_regs=32, n_spills=0, metadata=types.SimpleNamespace(shared=1024), _init_handles=lambda: None
)


@dataclass(frozen=True)
class Intercepted:
    kernel: Any
    arguments: dict[str, Any]  # by parameter name
    grid: tuple[int, ...]
    config: Config
    configs: tuple[Config, ...]
    is_rehearsal: bool  # a config being tried or built, not the launch that counts
    _run: Callable[..., Any]

    @property
    def name(self) -> str:
        return str(self.kernel.fn.__name__)

    def run(self, grid: tuple[int, ...] | None = None) -> Any:
        return self._run(grid or self.grid, warmup=False)

    def build(self) -> Any:
        return self._run(self.grid, warmup=True)


class _WarmedUp:
    """What `kernel.warmup` or a launch gives. Host code sizes its grid by it, and may launch through it."""

    def __init__(self, kernel: Any, options: dict[str, Any], built: Any) -> None:
        self._kernel, self._options, self._built = kernel, options, built

    def __getattr__(self, name: str) -> Any:
        return getattr(self._built, name)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        def launch(*args: Any, stream: object = None) -> Any:
            given = self._kernel.arg_names[: len(args)]
            return self._kernel[grid](*args, **{k: v for k, v in self._options.items() if k not in given})

        return launch


@contextlib.contextmanager
def intercept(handle: Callable[[Intercepted], Any], choice: Choice, compiler: str) -> Iterator[None]:
    """Send each launch to `handle`. Options that `compiler` (a vendor) lacks are recorded, but not passed."""
    tuning: list[tuple[Any, list[Any], bool]] = []  # the config in use, all configs, and whether it rehearses
    foreign = {name for vendor, names in _VENDOR_OPTIONS.items() if vendor != compiler for name in names}

    def hook(run: Callable[..., Any]) -> Callable[..., Any]:
        def launch(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
            signature = inspect.signature(kernel.fn)
            names = signature.parameters
            passed = {name: value for name, value in kwargs.items() if name in names or name not in foreign}
            if warmup and not (torch.cuda.is_initialized() or torch.xpu.is_initialized()):
                return _WarmedUp(kernel, kwargs, _BUILT_WITHOUT_GPU)
            if warmup:
                return _WarmedUp(kernel, kwargs, run(kernel, *args, grid=grid, warmup=True, **passed))
            bound = signature.bind(*args, **{name: value for name, value in kwargs.items() if name in names})
            bound.apply_defaults()
            sizes = tuple(int(size) for size in (grid(dict(bound.arguments)) if callable(grid) else grid))
            chosen, configs, rehearsal = tuning[-1] if tuning else (None, [], False)
            tiles = {name: kwargs[name] for name in (chosen.kwargs if chosen else ()) if name in names}
            options = {name: value for name, value in kwargs.items() if name not in names}
            built = handle(
                Intercepted(
                    kernel,
                    dict(bound.arguments),
                    sizes,
                    _config(tiles | options, names),
                    tuple(_config(config.all_kwargs(), names) for config in configs),
                    rehearsal,
                    lambda grid, warmup: run(kernel, *args, grid=grid, warmup=warmup, **passed),
                )
            )
            return _WarmedUp(kernel, kwargs, _BUILT_WITHOUT_GPU if built is None else built)

        return launch

    def tune(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        try:
            return choose(tuner, args, kwargs)
        finally:
            tuner.nargs = None  # its module stays loaded, and must not keep full-size tensors alive

    def choose(tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        configs = list(tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs)

        def under(config: Any, rehearsal: bool) -> Any:
            if clash := kwargs.keys() & config.kwargs.keys():
                raise ValueError(f"the launch passes {', '.join(clash)}, which the autotuner sets too")
            if config.pre_hook:
                config.pre_hook(tuner.nargs | kwargs | config.all_kwargs())
            tuning.append((config, configs, rehearsal))
            try:
                return tuner.fn.run(*args, **kwargs, **config.all_kwargs())
            finally:
                tuning.pop()

        if choice == "each":
            kernels = [under(config, place > 0) for place, config in enumerate(configs)]
            return kernels[0]
        if choice == "sweep" and len(configs) > 1:
            _sweep(tuner, kwargs, configs, under)
        first = choice % len(configs) if isinstance(choice, int) else 0
        *preferred, last = configs[first:] + configs[:first]
        for config in preferred:
            with contextlib.suppress(OutOfResources):  # as the autotuner does
                return under(config, False)
        return under(last, False)

    with (
        mock.patch.object(JITFunction, "run", hook(JITFunction.run)),
        mock.patch.object(InterpretedFunction, "run", hook(InterpretedFunction.run)),
        mock.patch.object(Autotuner, "run", tune),
    ):
        yield


def as_scalar(value: Any) -> Scalar:
    value = getattr(value, "value", value)  # tl.constexpr
    if isinstance(value, JITFunction | InterpretedFunction):
        return str(value.fn.__name__)
    return value if value is None or isinstance(value, bool | int | float | str) else str(value)


def _sweep(tuner: Any, kwargs: dict[str, Any], configs: list[Any], under: Callable[[Any, bool], Any]) -> None:
    """What tuning does to memory: a kernel that updates in place is wrong after it unless it restores."""
    arguments = tuner.nargs | kwargs
    for config in configs:
        tuner.pre_hook(arguments | config.all_kwargs())
        with contextlib.suppress(OutOfResources):
            under(config, True)
        tuner.post_hook(arguments | config.all_kwargs(), exception=None)
    tuner.pre_hook(arguments | configs[0].all_kwargs(), reset_only=True)


def _config(keywords: dict[str, Any], parameters: Any) -> Config:
    values = {name: as_scalar(value) for name, value in keywords.items()}
    if values.get("num_ctas") == 1:  # every triton.Config carries it
        del values["num_ctas"]
    warps, stages = values.pop("num_warps", 4), values.pop("num_stages", None)
    return Config(
        {name: value for name, value in values.items() if name in parameters},
        warps if isinstance(warps, int) else 4,
        stages if isinstance(stages, int) else None,
        {name: value for name, value in values.items() if name not in parameters},
    )
