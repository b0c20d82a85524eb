"""Takes the place of `torch.cuda` or `torch.xpu` where that vendor's card is absent."""

import contextlib
import types
from typing import Any

from xeforge.runtime.inside.backend import Backend

# Few cores, so that a persistent loop goes round several times even on a small case.
_INTERPRETER_CORES = 3


class StandIn:
    def __init__(self, backend: Backend, local: str, available: bool) -> None:
        self._backend, self._local, self._available = backend, local, available

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend.api, name)

    def is_available(self) -> bool:
        return self._available

    def current_device(self) -> int | str:
        return 0 if self._local == self._backend.setup.vendor else self._local

    def device(self, device: object) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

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
            shared_memory_per_block_optin=setup.shared_bytes,
        )
