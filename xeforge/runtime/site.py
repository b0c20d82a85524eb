"""Where a run's workers live."""

import functools
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from xeforge.runtime.cards import Card, cards
from xeforge.runtime.lab import Lab, Limits, Target, survey
from xeforge.runtime.messages import Machine

JOBS_PER_CARD = 4  # at least: while one times, the others compile or wait for the model
_CARD_BYTES_PER_JOB = 5 << 30  # its two idle workers take about 1.5 GB of that


class Site(Protocol):
    def survey(self) -> Machine: ...

    def card_count(self, target: Target) -> int: ...

    def default_jobs(self, target: Target) -> int: ...

    def lab(self, target: Target, job: int, limits: Limits) -> Lab: ...


@dataclass(frozen=True)
class ThisHost:
    scratch: Path

    def survey(self) -> Machine:
        return survey(self.scratch)

    def card_count(self, target: Target) -> int:
        return len(_cards(target))

    def default_jobs(self, target: Target) -> int:
        """A job keeps one core busy, and its workers take about 2 GB."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        per_card = max(JOBS_PER_CARD, target.device.memory_bytes // _CARD_BYTES_PER_JOB)
        return max(min(cores, memory >> 32, per_card * self.card_count(target) or JOBS_PER_CARD), 1)

    def lab(self, target: Target, job: int, limits: Limits) -> Lab:
        present = _cards(target)
        return Lab(
            target, self.scratch, f"job{job}", limits, present[job % len(present)] if present else None
        )


def _cards(target: Target) -> tuple[Card, ...]:
    return cards(target.machine.gpu) if target.present and target.machine.gpu else ()


@functools.cache
def code_digest() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
