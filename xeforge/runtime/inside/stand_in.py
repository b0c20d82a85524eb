"""Takes the place of `torch.cuda`, `torch.xpu` or Triton's driver where that vendor's card is absent."""

import contextlib
import functools
import types
from typing import Any
from unittest import mock

import torch

from xeforge.runtime.inside.backend import Backend

# Few cores, so that a persistent loop goes round several times even on a small case.
_INTERPRETER_CORES = 3


class _Event:
    """Scripts time their calls, and divide by the result."""

    cuda_stream = 0

    def __getattr__(self, name: str) -> Any:
        return lambda *args: 1.0


class _Markers:
    """For NVIDIA's profiler."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args: contextlib.nullcontext()


class _Generator:
    """A GPU's generator is a Philox seed and an offset, which kernels that draw numbers are given."""

    def __getitem__(self, device: object) -> "_Generator":
        return self

    def initial_seed(self) -> int:
        return torch.initial_seed() % 2**63

    def get_offset(self) -> int:
        return 0

    def get_state(self) -> torch.Tensor:
        return torch.tensor([self.initial_seed(), self.get_offset()], device="cpu").view(torch.uint8)

    def set_state(self, state: object) -> None:
        pass

    set_offset = manual_seed = set_state


_IDLE = {
    **dict.fromkeys(("Event", "current_stream", "default_stream"), _Event()),
    **dict.fromkeys(("set_device", "init", "reset_peak_memory_stats", "reset_max_memory_allocated")),
    **dict.fromkeys(("memory_allocated", "max_memory_allocated", "memory_reserved", "device_count"), 1),
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
}


class StandIn:
    def __init__(self, backend: Backend, local: str, available: bool) -> None:
        self._backend, self._local, self._available = backend, local, available

    def __getattr__(self, name: str) -> Any:
        if name.endswith("Tensor") and not self._backend.on_gpu:
            return getattr(torch, name)
        if name == "default_generators" and not self._backend.on_gpu:
            return _Generator()
        if name == "nvtx":
            return _Markers()
        if name in _IDLE and not self._backend.on_gpu:
            return lambda *args, **options: _IDLE[name]
        own = name != "amp" and hasattr(self._backend.api, name)
        return getattr(self._backend.api if own else torch.cuda, name)

    def is_available(self) -> bool:
        return self._available

    def current_device(self) -> int | str:
        return 0 if self._local == self._backend.setup.vendor else self._local

    def device(self, device: object) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    device_of = _DeviceGuard = device

    def synchronize(self, device: object = None) -> None:
        if self._local != "meta":
            self._backend.api.synchronize()

    def empty_cache(self) -> None:
        pass

    def manual_seed(self, seed: int) -> None:
        pass

    manual_seed_all = manual_seed

    def get_device_name(self, device: object = None) -> str:
        return self._local

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return 9, 0

    def get_device_properties(self, device: object = None) -> types.SimpleNamespace:
        setup = self._backend.setup
        cores = _INTERPRETER_CORES if setup.mode == "interpreter" else setup.cores
        return types.SimpleNamespace(
            name=self._local,
            major=9,
            minor=0,
            multi_processor_count=cores,
            gpu_subslice_count=cores,
            gpu_eu_count=8 * cores,
            max_compute_units=8 * cores,
            max_work_group_size=1024,
            sub_group_sizes=[16, 32],
            total_memory=setup.memory_bytes,
            L2_cache_size=setup.l2_bytes,
            last_level_cache_size=setup.l2_bytes,
            local_mem_size=setup.shared_bytes,
            warp_size=32,
            regs_per_multiprocessor=65536,
            max_threads_per_multi_processor=2048,
            shared_memory_per_block=setup.shared_bytes,
            shared_memory_per_multiprocessor=setup.shared_bytes,
            shared_memory_per_block_optin=setup.shared_bytes,
        )


def cuda_amp_for(local: str) -> contextlib.AbstractContextManager[Any]:
    """Inside it, `torch.cuda.amp` acts on the local device."""

    def autocast(enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True) -> Any:
        return torch.autocast(local, dtype, enabled, cache_enabled)

    return mock.patch.multiple(
        torch.cuda.amp,
        autocast=autocast,
        custom_fwd=functools.partial(torch.amp.custom_fwd, device_type=local),
        custom_bwd=functools.partial(torch.amp.custom_bwd, device_type=local),
    )


def driver_stand_in(backend: Backend, local: str) -> types.SimpleNamespace:
    """What host code asks of `triton.runtime.driver.active`."""
    card = StandIn(backend, local, available=True).get_device_properties()
    properties = {
        "multiprocessor_count": card.multi_processor_count,
        "max_shared_mem": card.local_mem_size,
        "max_num_regs": 65536,
        "max_work_group_size": card.max_work_group_size,
        "sub_group_sizes": card.sub_group_sizes,
        "warpSize": 32,
    }
    return types.SimpleNamespace(
        get_active_torch_device=lambda: torch.device(local),
        get_current_device=lambda: 0,
        get_current_stream=lambda device=None: 0,
        get_current_target=lambda: types.SimpleNamespace(backend=local, arch=90, warp_size=32),
        utils=types.SimpleNamespace(get_device_properties=lambda index: properties),
    )
