"""What machine code says of a config or a finalist, where there is no card to time it on."""

from collections.abc import Iterable, Sequence

from xeforge.facts import Build, CompileCheck
from xeforge.gate.verdict import reject
from xeforge.knowledge import Device
from xeforge.runtime.lab import Target

HOPELESS_SPILL_BYTES = 2048

Flaws = tuple[bool, bool, bool, bool, int]
FLAWLESS: Flaws = (False, False, False, False, 0)

_WEAKEST_FIRST: tuple[CompileCheck, ...] = ("not run", "proxy", "exact")


def flaws(builds: Sequence[Build], device: Device) -> Flaws:
    """Of one config, the gravest first, so that less is better."""
    return (
        any(build.error for build in builds),
        any(_overflows(build, device) for build in builds),
        any(build.compile_check == "not run" for build in builds),
        any(misses_dpas(build, device) for build in builds),
        max((build.spill_bytes or 0 for build in builds), default=0),
    )


def is_worth_shipping(found: Flaws) -> bool:
    *grave, spill_bytes = found
    return not any(grave) and spill_bytes <= HOPELESS_SPILL_BYTES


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
