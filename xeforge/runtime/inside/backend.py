"""The device that a worker runs on. XPU and CUDA share one path through `torch.get_device_module`."""

import contextlib
import fcntl
import gc
import inspect
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from xeforge.runtime.messages import Setup
from xeforge.runtime.worker import HELD, WAITING, WORKING


class GpuLock:
    """Small runs share the GPU; timing and full-size runs have it alone. Not held, it does nothing."""

    def __init__(self, folder: Path | None, tell_parent: Callable[[bytes], None]) -> None:
        self._tell_parent = tell_parent
        self._handles = [os.open(path, os.O_RDONLY) for path in (folder / "queue", folder)] if folder else []
        self._mode, self._since = fcntl.LOCK_UN, 0.0

    @contextlib.contextmanager
    def held(self, alone: bool) -> Iterator[None]:
        with self._switched(fcntl.LOCK_EX if alone or self._mode == fcntl.LOCK_EX else fcntl.LOCK_SH):
            yield

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """Let others time while this process compiles, unless it holds a full-size run's memory."""
        with self._switched(fcntl.LOCK_UN if self._mode == fcntl.LOCK_SH else self._mode):
            yield

    @contextlib.contextmanager
    def _switched(self, mode: int) -> Iterator[None]:
        before = self._mode
        self._switch(mode)
        try:
            yield
        finally:
            self._switch(before)

    def _switch(self, mode: int) -> None:
        if self._handles and mode != self._mode:
            queue, gpu = self._handles
            fcntl.flock(gpu, fcntl.LOCK_UN)
            if self._mode == fcntl.LOCK_EX:
                self._tell_parent(b"%s%d" % (HELD, (time.monotonic() - self._since) * 1e6))
            if mode != fcntl.LOCK_UN:
                # Whoever waits holds the queue, so a stream of small runs cannot starve a race.
                self._tell_parent(WAITING)
                fcntl.flock(queue, fcntl.LOCK_EX)
                fcntl.flock(gpu, mode)
                fcntl.flock(queue, fcntl.LOCK_UN)
                self._tell_parent(WORKING)
            self._since = time.monotonic()
        self._mode = mode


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
            self._lend_gpu_while_compiling(triton.runtime.JITFunction)
            self._load_libraries()
        else:
            from xeforge.runtime.inside.arithmetic import mend_interpreter
            from xeforge.runtime.inside.shortcuts import take_shortcuts

            mend_interpreter()
            take_shortcuts()
        gc.freeze()  # makes the collection after each full-size run cheap

    def _load_libraries(self) -> None:
        """The first GEMM and convolution take seconds, which must not be spent holding the lock."""
        image = torch.ones(1, 8, 8, 8, device=self.device, dtype=torch.float16)
        torch.nn.functional.conv2d(image @ image, image)

    def _lend_gpu_while_compiling(self, jit_function: Any) -> None:
        compile_kernel = jit_function._do_compile

        def compile_unlocked(*args: Any, **kwargs: Any) -> Any:
            with self.lock.lent():
                kernel = compile_kernel(*args, **kwargs)
                kernel._init_handles()  # builds the launcher, which takes as long as a small kernel
                return kernel

        jit_function._do_compile = compile_unlocked
