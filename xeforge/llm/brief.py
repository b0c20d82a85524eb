"""Everything that a model is told about one kernel at one stage."""

from dataclasses import dataclass

from xeforge.knowledge import Entry, Stage
from xeforge.problem import Call
from xeforge.proposal import Context


@dataclass(frozen=True)
class Brief:
    stage: Stage
    context: Context
    source: str
    reference: str | None = None
    calls: tuple[Call, ...] = ()
    launch_ms: tuple[float, ...] = ()  # for each launch of the first trace; empty when not measured
    total_ms: float | None = None  # measured, for the whole call
    flops: float | None = None
    rejections: tuple[str, ...] = ()  # earlier ones for this kernel, the oldest first

    @property
    def entries(self) -> tuple[Entry, ...]:
        context = self.context
        return context.knowledge.entries_for(self.stage, context.device, context.triton_version)
