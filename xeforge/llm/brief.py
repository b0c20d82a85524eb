"""Everything that a model is told about one kernel at one stage."""

from dataclasses import dataclass

from xeforge.knowledge import Entry, Stage
from xeforge.problem import Call
from xeforge.proposal import Context


@dataclass(frozen=True)
class Brief:
    stage: Stage
    context: Context  # with one trace for each entry point
    source: str
    reference: str | None = None
    calls: tuple[Call, ...] = ()
    launch_ms: tuple[float, ...] = ()  # for each launch of those traces; empty when not measured
    total_ms: float | None = None  # measured, for the whole call
    flops: float | None = None
    rejections: tuple[str, ...] = ()  # earlier ones for this kernel, the oldest first
    kernel: str = ""  # its name in the run
    input_sha256: str = ""  # of the user's text, which is the same on every machine
    fenced: bool = False  # only its EVOLVE-BLOCKs may change
    mate: str | None = None  # another candidate to borrow from
    lessons: tuple[str, ...] = ()  # from a search's earlier candidates

    @property
    def entries(self) -> tuple[Entry, ...]:
        context = self.context
        return context.knowledge.entries_for(self.stage, context.device, context.triton_version)

    @property
    def entry_points(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(call.entry for call in self.calls))
