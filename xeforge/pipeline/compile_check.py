"""What machine code says of a config or a finalist, where there is no card to time it on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from xeforge.facts import Build, CompileCheck, Config
from xeforge.gate.verdict import reject
from xeforge.knowledge import Device
from xeforge.runtime.lab import Target

HOPELESS_SPILL_BYTES = 2048

_LARGE_REGISTERS, _MOST_WARPS_WITH_THEM = {"grf_mode": "256"}, 32
_WEAKEST_FIRST: tuple[CompileCheck, ...] = ("not run", "proxy", "exact")


class Flaws(NamedTuple):
    """Of one config. The gravest come first, so that less is better."""

    fails: bool = False
    overflows: bool = False
    is_unknown: bool = False
    misses_dpas: bool = False
    spill_bytes: int = 0

    @property
    def are_bearable(self) -> bool:
        return self <= Flaws(spill_bytes=HOPELESS_SPILL_BYTES)


FLAWLESS = Flaws()


def flaws(builds: Sequence[Build], device: Device) -> Flaws:
    return Flaws(
        any(build.error for build in builds),
        any(_overflows(build, device) for build in builds),
        any(build.compile_check == "not run" for build in builds),
        any(misses_dpas(build, device) for build in builds),
        max((build.spill_bytes or 0 for build in builds), default=0),
    )


def least_flawed(judged: Sequence[tuple[Config, Flaws]]) -> list[Config]:
    """Those worth shipping, the best first; failing those, the best and its equals."""
    order = sorted(judged, key=lambda pair: pair[1])
    return [config for config, found in order if found.are_bearable or found == order[0][1]]


def spills_hopelessly(builds: Sequence[Build]) -> bool:
    """Whether a kernel spills badly under every config that it has."""
    spilling = [build.config for build in builds if (build.spill_bytes or 0) > HOPELESS_SPILL_BYTES]
    return bool(builds) and all(build.config in spilling for build in builds)


def roomier(config: Config) -> list[Config]:
    """The same tiles with more registers for each element, the mildest step first."""
    large = replace(config, options=config.options | _LARGE_REGISTERS)
    steps = [
        replace(config, num_warps=2 * config.num_warps),
        large,
        *(replace(large, num_warps=factor * config.num_warps) for factor in (2, 4, 8)),
    ]
    fitting = [step for step in steps if step.num_warps <= _MOST_WARPS_WITH_THEM and step != config]
    return [step for place, step in enumerate(fitting) if step not in fitting[:place]]


def misses_dpas(build: Build, device: Device) -> bool:
    return device.has_matrix_units and bool(build.dots) and build.dpas == 0


def kind_of(builds: Iterable[Build], target: Target) -> CompileCheck:
    """A result is checked only as well as the least checked of its configs."""
    if not target.intel_tools:
        return target.compile_check
    return min((build.compile_check for build in builds), key=_WEAKEST_FIRST.index, default="not run")


def require_machine_code(builds: Sequence[Build], device: Device) -> None:
    """Only the target's own compiler can reject. An autotuner skips a config that does not fit."""
    exact = [build for build in builds if build.compile_check == "exact"]
    fitting = {build.kernel for build in builds if not _overflows(build, device)}
    for build in exact:
        if build.error:
            raise reject(
                "compile", "build", f"`{build.kernel}` does not build with {build.config}: {build.error}"
            )
        if build.kernel not in fitting:
            raise reject("compile", "build", _too_much_memory(build, device))


def remarks(builds: Sequence[Build], device: Device) -> tuple[str, ...]:
    """What a user should know of a result's kernels, each judged by its best config."""
    notes = []
    for kernel in dict.fromkeys(build.kernel for build in builds):
        own = [build for build in builds if build.kernel == kernel]
        best = min(own, key=lambda build: flaws([build], device))
        if reason := next((build.not_compiled for build in own if build.not_compiled), None):
            notes.append(f"`{kernel}` was not compiled for the target: {reason}")
        if _overflows(best, device):
            notes.append(f"{_too_much_memory(best, device)}, by an old compiler's count")
        if misses_dpas(best, device):
            notes.append(f"the products in `{kernel}` do not use the matrix units")
        if (best.spill_bytes or 0) > HOPELESS_SPILL_BYTES:
            notes.append(f"`{kernel}` spills {best.spill_bytes} bytes of registers")
    return tuple(notes)


def _overflows(build: Build, device: Device) -> bool:
    return (build.shared_bytes or 0) > device.shared_bytes


def _too_much_memory(build: Build, device: Device) -> str:
    return (
        f"`{build.kernel}` needs {build.shared_bytes} bytes of shared memory, of {int(device.shared_bytes)}"
    )
