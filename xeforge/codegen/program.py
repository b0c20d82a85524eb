"""A plan's steps, each segment written as a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

from xeforge.codegen.gemm import write_gemm
from xeforge.codegen.helpers import Helpers
from xeforge.codegen.kernel import Kernel
from xeforge.codegen.rows import write_rows
from xeforge.codegen.tile import Tile
from xeforge.facts import item_bytes
from xeforge.graph.nodes import Call, Leaf, Linear, Node, base, upstream
from xeforge.graph.plan import Plan
from xeforge.graph.segments import Gemm, Rows, Segment, schedule, worth_keeping
from xeforge.graph.terms import Fold, Load, extent
from xeforge.proposal import Context


@dataclass(frozen=True)
class Program:
    plan: Plan
    steps: Sequence[Kernel | Call | Linear]
    buffers: dict[Node, str]  # the host's variable for each value in memory
    helpers: Helpers
    device: str

    @property
    def kernels(self) -> list[Kernel]:
        return [step for step in self.steps if isinstance(step, Kernel)]


def name_segments(plan: Plan) -> tuple[Plan, list[Segment | Call | Linear], dict[Segment, str]]:
    """`schedule`, with a name for each kernel that is the same at every call."""
    plan, steps = schedule(plan)
    stems = {step: "_".join(_operators(step)[:3]) for step in steps if isinstance(step, Segment)}
    return plan, steps, {step: plan.scope.names.new(f"_{stem}_kernel") for step, stem in stems.items()}


def write_program(plan: Plan, context: Context) -> Program:
    plan, steps, kernel_names = name_segments(plan)
    names = plan.scope.names
    buffers: dict[Node, str] = {node: node.name for node in plan.nodes if isinstance(node, Leaf | Call)}
    for node in (step.root if isinstance(step, Segment) else step for step in steps):
        if node not in buffers:
            stem = node.label or ("weight_term" if node.from_weights else "partial")
            is_output = node in map(base, plan.outputs)
            buffers[node] = names.new("out" if is_output else f"{stem}_out" if node.label else stem)
    helpers, device = Helpers(names), names.new("device")
    coarse = all(item_bytes(output.dtype) == 2 for output in plan.outputs)

    def write(segment: Segment) -> Kernel:
        terms = segment.term.terms
        spans = [segment.root.size, *(term.node.size for term in terms if isinstance(term, Load))]
        spans += [extent(term.over) for term in terms if isinstance(term, Fold) and not term.is_unrolled]
        summary = " -> ".join(_operators(segment))
        kernel = Kernel(
            kernel_names[segment], summary, segment.root, plan.scope, helpers, buffers, device, spans
        )
        if plan.caches and worth_keeping(plan, segment):
            kernel.sampled = [node for node in upstream([segment.root]) if isinstance(node, Leaf)]
            kernel.summary += "; it exits at once unless the weights have changed"
        if isinstance(segment, Gemm):
            write_gemm(Tile(kernel, coarse), segment, plan, context)
        elif isinstance(segment, Rows):
            write_rows(Tile(kernel, coarse), segment, context)
        return kernel

    written = [write(step) if isinstance(step, Segment) else step for step in steps]
    return Program(plan, written, buffers, helpers, device)


def _operators(segment: Segment) -> list[str]:
    computed = [term for term in segment.term.terms if not isinstance(term, Load)]
    labels = [term.node.label for term in computed if term.node.label]
    if not segment.root.label:
        last = segment.term.op if isinstance(segment.term, Fold) else "term"
        labels.append(f"weight_{last}" if segment.root.from_weights else f"partial_{last}")
    return list(dict.fromkeys(labels)) or [segment.root.label]
