"""Work that the pipeline gives to the judge's worker.

Source rules go there too: they then run in parallel, and one that fails or hangs costs only itself.
"""

from collections.abc import Mapping, Sequence

from xeforge.facts import Config
from xeforge.graph import Graph
from xeforge.problem import Call
from xeforge.proposal import Context, Proposal, Tunable
from xeforge.rewrites.rules import SOURCE_RULES, make_portable, tunables, with_configs
from xeforge.runtime.messages import Program
from xeforge.runtime.worker import Task

PORTABILITY = "make_portable"

Configs = Mapping[str, Sequence[Config]]

REWRITE: Task[tuple[str, str, Context], Proposal[str] | None] = Task(
    f"{__name__}:rewrite", Proposal[str] | None
)
FIND_TUNABLES: Task[tuple[str, Context], tuple[Tunable, ...]] = Task(
    f"{__name__}:find_tunables", tuple[Tunable, ...]
)
CONFIGURE: Task[tuple[str, Configs, Context], str] = Task(f"{__name__}:configure", str)
CAPTURE: Task[tuple[Program, Call], Graph] = Task("xeforge.pipeline.capturing:capture_reference", Graph)


def rewrite(backend: object, request: tuple[str, str, Context]) -> Proposal[str] | None:
    rule, source, context = request
    return (make_portable if rule == PORTABILITY else SOURCE_RULES[rule])(source, context)


def find_tunables(backend: object, request: tuple[str, Context]) -> tuple[Tunable, ...]:
    return tunables(*request)


def configure(backend: object, request: tuple[str, Configs, Context]) -> str:
    return with_configs(*request)
