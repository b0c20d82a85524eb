"""The workers that serve one kernel at a time."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from xeforge.facts import Build, CompileCheck, Trace
from xeforge.knowledge import Device
from xeforge.runtime.cards import Card
from xeforge.runtime.intel.building import Order
from xeforge.runtime.intel.toolchain import Places, Toolchain, places
from xeforge.runtime.messages import (
    DryRun,
    Machine,
    Mode,
    Outcome,
    Profile,
    Race,
    RaceTimes,
    Run,
    Setup,
)
from xeforge.runtime.scratch import gpu_lock_folder
from xeforge.runtime.worker import Task, Worker, WorkerError

_INSIDE = "xeforge.runtime.inside"
SURVEY: Task[Places | None, Machine] = Task(f"{_INSIDE}.survey:survey", Machine)
BUILD_FOR_INTEL: Task[Order, Build] = Task("xeforge.runtime.intel.building:build", Build)
DRY_RUN: Task[DryRun, Trace] = Task(f"{_INSIDE}.dry_run:dry_run", Trace)
RUN: Task[Run, tuple[Outcome, ...]] = Task(f"{_INSIDE}.running:run", tuple[Outcome, ...])
RACE: Task[Race, RaceTimes] = Task(f"{_INSIDE}.timing:race", RaceTimes)
PROFILE: Task[Profile, tuple[tuple[float, ...], ...]] = Task(
    f"{_INSIDE}.timing:profile", tuple[tuple[float, ...], ...]
)


def _half_of_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2


@dataclass(frozen=True)
class Limits:
    seconds: float = 120  # for one request: a compile, a case or a race
    memory_bytes: int = _half_of_memory()


@dataclass(frozen=True)
class Target:
    device: Device
    machine: Machine
    present: bool

    @property
    def triton_version(self) -> str:
        return self.machine.triton or ""

    @property
    def needs_intel_tools(self) -> bool:
        """Without them, only Triton's vendor-neutral front end sees the code."""
        return self.device.vendor == "xpu" and not self.present

    @property
    def intel_tools(self) -> Toolchain | None:
        """Those that compile for it in the card's absence."""
        tools = self.machine.intel
        return (
            tools if tools and not tools.fault and self.needs_intel_tools and self.device.ocloc_name else None
        )

    @property
    def compile_check(self) -> CompileCheck:
        """The best that a result can get."""
        if self.intel_tools:
            return self.intel_tools.compile_check
        return "not run" if self.needs_intel_tools else "exact"

    @property
    def toolchain_name(self) -> str:
        gpu, name = self.machine.gpu, f"Triton {self.triton_version}"
        if self.intel_tools:
            return f"{name}; compiled with {self.intel_tools.name}"
        return f"{name}, driver {gpu.driver}" if gpu and self.present else name


class Lab:
    """Candidates run in `runner` and `compiler`; the original, the oracle and the verdict in `judge`."""

    def __init__(
        self, target: Target, scratch: Path, name: str, limits: Limits, card: Card | None = None
    ) -> None:
        self.target = target
        device = target.device
        base = replace(
            _plain_setup(scratch, limits, card),
            vendor=device.vendor,
            cores=device.cores,
            shared_bytes=device.shared_bytes,
            l2_bytes=device.l2_bytes or 0,
            has_fp64=device.has_fp64,
            trusted_cache=scratch / "judge-cache",
        )

        def worker(role: str, mode: Mode, trusted: bool = False) -> Worker:
            setup = replace(base, mode=mode, scratch=scratch / f"{name}-{role}")
            # Separate caches, so that a candidate cannot plant code for the judge to load.
            cache = scratch / ("judge-cache" if trusted else "candidate-cache")
            return Worker(setup, cache, limits.seconds, confine=not trusted, card=card)

        mode: Mode = "gpu" if target.present else "interpreter"
        self.judge = worker("judge", mode, trusted=True)
        self.runner = worker("runner", mode)
        # Triton cannot compile in a process where it interprets.
        self.compiler = self.runner if target.present else worker("compiler", "offline")
        self._workers = (self.judge, self.runner, self.compiler)

    @property
    def card_seconds(self) -> float:
        return self.judge.card_seconds + self.runner.card_seconds

    def to_machine_code(self, builds: Iterable[Build]) -> tuple[Build, ...]:
        """The builds with what Intel's offline tools add, if they are here. A new one takes seconds."""
        return tuple(replace(self._for_intel(build), recipe=None) for build in builds)

    def _for_intel(self, build: Build) -> Build:
        tools = self.target.intel_tools
        if not (tools and build.recipe):
            return build
        try:
            order = Order(tools, self.target.device, build)
            return self.judge.call(BUILD_FOR_INTEL, order, patience=5)
        except WorkerError as error:
            return replace(build, not_compiled=str(error))

    def start(self) -> None:
        for worker in self._workers:
            worker.start()

    def interrupt(self) -> None:
        for worker in self._workers:
            worker.interrupt()

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()


def survey(scratch: Path) -> Machine:
    """The installed versions, the first GPU and Intel's offline tools."""
    limits = Limits()
    worker = Worker(
        _plain_setup(scratch / "survey", limits), scratch / "survey", limits.seconds, confine=False
    )
    try:
        return worker.call(SURVEY, places(), patience=3)
    finally:
        worker.stop()


def _plain_setup(scratch: Path, limits: Limits, card: Card | None = None) -> Setup:
    return Setup("offline", "xpu", scratch, gpu_lock_folder((card or Card()).name), limits.memory_bytes)
