"""The device that a worker runs on. XPU and CUDA share one path through `torch.get_device_module`."""

import contextlib
import gc
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

import torch

from xeforge.runtime.inside.gpu_lock import GpuLock
from xeforge.runtime.messages import Setup

_LIGHT_SHARE = 1 / 32  # of the card's memory: so little may stay on it beside another's full-size run


class Backend:
    def __init__(self, setup: Setup, tell_parent: Callable[[bytes], None]) -> None:
        self.setup = setup
        self.on_gpu = setup.mode == "gpu"
        self.device = torch.device(setup.vendor if self.on_gpu else "cpu")
        self.api: Any = torch.get_device_module(self.device)
        self.lock = GpuLock(setup.gpu_lock if self.on_gpu else None, tell_parent)
        self.modules = setup.scratch / "modules"
        self.modules.mkdir(exist_ok=True)
        torch.set_grad_enabled(False)
        if setup.mode != "offline":
            self._prepare_triton()

    @property
    def card_bytes(self) -> int:
        return int(self.api.get_device_properties(self.device).total_memory)

    def line_under_test(self) -> int:
        """The line of the file under test that is executing now."""
        folder, frame = str(self.modules), inspect.currentframe()
        while frame and not frame.f_code.co_filename.startswith(folder):
            frame = frame.f_back
        return frame.f_lineno if frame else 0

    def is_healthy(self) -> bool:
        """An illegal access leaves a GPU context that fails every later call."""
        try:
            return bool(torch.ones(1, device=self.device).item())
        except RuntimeError:
            return False

    @contextlib.contextmanager
    def turn(self, large: bool) -> Iterator[None]:
        """A large one waits until no other holds the card's memory, and gives that back."""
        with self.lock.held(large):
            yield
            if large:
                self.release_memory()

    def release_memory(self) -> None:
        """Other workers share the card, so large cached blocks go back to it."""
        if self.on_gpu and self.api.memory_reserved() > 128 << 20:
            gc.collect()
            with contextlib.suppress(RuntimeError):
                self.api.empty_cache()

    def _prepare_triton(self) -> None:
        import triton

        # The choice is fixed here, and hidden from files that pick their configs by the variable.
        triton.knobs.runtime.interpret = not self.on_gpu
        os.environ.pop("TRITON_INTERPRET", None)
        if self.on_gpu:
            from xeforge.runtime.inside.caching import key_by_meaning, read_through

            key_by_meaning()
            if self.setup.trusted_cache:
                read_through(self.setup.trusted_cache / "triton")
            self._lend_gpu_while_compiling(triton.runtime.JITFunction)
            self._load_libraries()
        else:
            from xeforge.runtime.inside.arithmetic import mend_interpreter
            from xeforge.runtime.inside.shortcuts import take_shortcuts

            mend_interpreter()
            take_shortcuts()

    def _load_libraries(self) -> None:
        """First uses take seconds, which must not be spent holding the card's memory."""
        import torch.fx.experimental.symbolic_shapes
        import triton

        with self.lock.held(large=False):  # loading onto the card stalls whoever is timing there
            image = torch.ones(1, 8, 8, 8, device=self.device, dtype=torch.float16)
            torch.nn.functional.conv2d(image @ image, image)
        triton.runtime.driver.active.get_current_target()

    def _lend_gpu_while_compiling(self, jit_function: Any) -> None:
        compile_kernel = jit_function._do_compile
        light_bytes = _LIGHT_SHARE * self.card_bytes

        def compile_unlocked(*args: Any, **kwargs: Any) -> Any:
            with self.lock.lent(keep_room=self.api.memory_reserved() > light_bytes):
                kernel = compile_kernel(*args, **kwargs)
                kernel._init_handles()  # builds the launcher, which takes as long as a small kernel
                return kernel

        jit_function._do_compile = compile_unlocked
