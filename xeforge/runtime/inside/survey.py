"""What this machine has."""

import platform
from typing import Any

import torch

from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.intel.finding import find_toolchain
from xeforge.runtime.intel.toolchain import Places
from xeforge.runtime.messages import Gpu, Machine


def survey(backend: Backend, places: Places | None) -> Machine:
    try:
        from triton import __version__ as triton_version
    except ImportError:
        triton_version = None
    intel = find_toolchain(places) if places else None
    return Machine(platform.python_version(), str(torch.__version__), triton_version, _gpu(), intel)


def _gpu() -> Gpu | None:
    if torch.xpu.is_available():
        card = torch.xpu.get_device_properties(0)
        return Gpu(
            "xpu",
            card.name,
            getattr(card, "device_id", None),
            card.driver_version,
            _like_the_first(torch.xpu),
        )
    if torch.cuda.is_available():
        return Gpu(
            "cuda",
            torch.cuda.get_device_name(0),
            None,
            f"CUDA {torch.version.cuda}",
            _like_the_first(torch.cuda),
        )
    return None


def _like_the_first(api: Any) -> tuple[int, ...]:
    names = [api.get_device_name(index) for index in range(api.device_count())]
    return tuple(index for index, name in enumerate(names) if name == names[0])
