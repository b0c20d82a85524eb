"""The workers that serve one kernel at a time."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from xeforge.facts import Trace
from xeforge.knowledge import Device
from xeforge.runtime.cards import Card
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
from xeforge.runtime.worker import Task, Worker

_INSIDE = "xeforge.runtime.inside"
SURVEY: Task[None, Machine] = Task(f"{_INSIDE}.survey:survey", Machine)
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
    def compile_check(self) -> Literal["exact", "not run"]:
        """Without Intel's compiler, only Triton's vendor-neutral front end sees the code."""
        return "exact" if self.present or self.device.vendor == "cuda" else "not run"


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
    """The installed versions and the first GPU."""
    limits = Limits()
    worker = Worker(
        _plain_setup(scratch / "survey", limits), scratch / "survey", limits.seconds, confine=False
    )
    try:
        return worker.call(SURVEY, None)
    finally:
        worker.stop()


def _plain_setup(scratch: Path, limits: Limits, card: Card | None = None) -> Setup:
    return Setup("offline", "xpu", scratch, gpu_lock_folder((card or Card()).name), limits.memory_bytes)
