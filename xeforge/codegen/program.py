"""A plan's steps, each segment written as a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

from xeforge.codegen.attention import write_attention
from xeforge.codegen.gemm import write_gemm
from xeforge.codegen.helpers import Helpers
from xeforge.codegen.kernel import Kernel
from xeforge.codegen.layout import Layout, is_tuned, lay_out
from xeforge.codegen.packing import write_packing
from xeforge.codegen.planes import write_planes
from xeforge.codegen.rows import write_rows
from xeforge.codegen.tile import Tile
from xeforge.facts import item_bytes
from xeforge.graph.attention.segment import Attend
from xeforge.graph.nodes import Call, Conv, Leaf, Linear, Node, Partial, base, upstream
from xeforge.graph.plan import Plan
from xeforge.graph.schedule import schedule, worth_keeping
from xeforge.graph.segments import Gemm, Planes, Rows, Segment, Step
from xeforge.graph.sizes import Size, product, words
from xeforge.graph.terms import Fold, Load, extent, flatten
from xeforge.proposal import Context

SMALL_KERNEL = 2**22  # elements


@dataclass(frozen=True)
class Program:
    plan: Plan
    steps: Sequence[Kernel | Call | Linear | Conv]
    buffers: dict[Node, str]  # the host's variable for each value in memory
    helpers: Helpers
    device: str
    packed: Sequence[Node]  # images that only convolutions read

    @property
    def kernels(self) -> list[Kernel]:
        return [step for step in self.steps if isinstance(step, Kernel)]


def name_segments(plan: Plan) -> tuple[Plan, list[Step], dict[Segment, str]]:
    """`schedule`, with a name for each kernel that is the same at every call."""
    plan, steps = schedule(plan)
    stems = {step: "_".join(_operators(step)[:3]) for step in steps if isinstance(step, Segment)}
    return plan, steps, {step: plan.scope.names.new(f"_{stem}_kernel") for step, stem in stems.items()}


def write_program(plan: Plan, context: Context) -> Program:
    plan, steps, kernel_names = name_segments(plan)
    names = plan.scope.names
    buffers: dict[Node, str] = {node: node.name for node in plan.nodes if isinstance(node, Leaf | Call)}
    for node in (node for step in steps for node in _results(step)):
        if node not in buffers and not isinstance(node, Partial):
            stem = node.label or ("weight_term" if node.from_weights else "partial")
            is_output = node in map(base, plan.outputs)
            buffers[node] = names.new("out" if is_output else f"{stem}_out" if node.label else stem)
    for planes in (step for step in steps if isinstance(step, Planes)):
        buffers |= {node: names.new(f"partial_{node.op}") for node in planes.partials}
    helpers, device = Helpers(names), names.new("device")
    coarse = all(item_bytes(output.dtype) == 2 for output in plan.outputs)

    layouts: dict[Node, Layout] = {}

    def blank(name: str, summary: str, root: Node, spans: Sequence[Size]) -> Kernel:
        return Kernel(
            name, summary, root, plan.scope, helpers, buffers, device, spans, varying=_varying(plan)
        )

    def pack(conv: Conv) -> Kernel:
        frames = [step.frame for step in steps if isinstance(step, Planes) and step.frame.image is conv]
        computed = [frame for frame in frames if frame.pixel]
        # A descriptor's patches are rows that overlap, which Intel's block loads do not take.
        is_described = plan.descriptors and context.device.vendor == "cuda"
        layout = lay_out(conv, computed, plan.scope, is_tuned(conv, context), is_described)
        layouts[conv] = layout
        made = {layout.image: "packed_image"} if layout.is_packed else {}
        made[layout.filters] = "packed_filters"
        buffers.update({node: names.new(stem) for node, stem in made.items()})
        spans = [*_packed_spans(layout), product(conv.args[0].shape[1:])]
        summary = "The image channels-last with its padding, and the" if layout.is_packed else "The"
        root, *others = made
        kernel = blank(names.new("_pack_kernel"), f"{summary} filters as the product reads them", root, spans)
        kernel.more_outputs = others
        write_packing(kernel, layout, context)
        return kernel

    def write(segment: Segment) -> Kernel:
        layout = layouts[segment.frame.image] if isinstance(segment, Planes) and segment.frame.pixel else None
        spans = _spans(segment) + (_packed_spans(layout) if layout else [])
        summary = " -> ".join(_operators(segment))
        kernel = blank(kernel_names[segment], summary, segment.root, spans)
        if plan.caches and worth_keeping(plan, segment):
            kernel.sampled = [node for node in upstream([segment.root]) if isinstance(node, Leaf)]
            kernel.summary += "; it exits at once unless the weights have changed"
        if isinstance(segment, Gemm):
            write_gemm(Tile(kernel, coarse), segment, plan, context)
        elif isinstance(segment, Rows):
            kernel.more_outputs = _results(segment)[:-1]
            write_rows(Tile(kernel, coarse), segment, context)
            if plan.convs:  # Beside a convolution, tuning a small kernel is not worth the compiler's time.
                kernel.space = kernel.space[: 1 if max(span.hint for span in spans) < SMALL_KERNEL else 3]
        elif isinstance(segment, Planes):
            kernel.more_outputs = [node for node in segment.partials if node is not segment.root]
            write_planes(kernel, coarse, segment, layout, context)
        return kernel

    written: list[Kernel | Call | Linear | Conv] = []
    for step in steps:
        if isinstance(step, Planes) and (pixel := step.frame.pixel) and pixel.conv not in layouts:
            written.append(pack(pixel.conv))
        if isinstance(step, Attend):
            written += write_attention(step, kernel_names[step], blank, buffers, plan, context)
        else:
            written.append(write(step) if isinstance(step, Segment) else step)
    return Program(
        plan,
        written,
        buffers,
        helpers,
        device,
        [layout.image for layout in layouts.values() if layout.is_packed],
    )


def _results(step: Step) -> list[Node]:
    riders = [step.rider.root] if isinstance(step, Rows) and step.rider else []
    return [*riders, step.root if isinstance(step, Segment) else step]


def _varying(plan: Plan) -> set[str] | None:
    """Dividing by an image's or a head's sizes is slow, and accesses narrow, unless they are compiled in."""
    if plan.convs:
        return set(words(plan.scope.code(plan.convs[0].shape[0])))
    if not plan.attentions:
        return None
    # What follows from weights, settings and the width of the first input stays the same from call to call.
    found = {parameter.name for parameter in plan.interface.forward}
    found |= {node.name for node in plan.calls if isinstance(node, Call)}
    inputs = (
        node for node in plan.nodes if isinstance(node, Leaf) and node.name == plan.interface.first_tensor
    )
    widths = {f"{node.name}.shape[{len(node.shape) - 1}]" for node in inputs}
    for name, formula in plan.scope.definitions.items():
        if formula not in widths and not found.isdisjoint(words(formula)):
            found.add(name)
    return found


def _spans(segment: Segment) -> list[Size]:
    terms = segment.term.terms
    accesses = [(segment.root, segment.position), *((t.node, t.index) for t in terms if isinstance(t, Load))]
    if isinstance(segment, Planes):  # It finds each image's start in 64 bits.
        batch = segment.frame.batch
        return [extent(segment.frame.rows)] + [
            (flatten(index)[: len(batch)] == batch and node.size.over(extent(batch))) or node.size
            for node, index in accesses
        ]
    folds = [extent(term.over) for term in terms if isinstance(term, Fold) and not term.is_unrolled]
    return [node.size for node, _ in accesses] + folds


def _packed_spans(layout: Layout) -> list[Size]:
    return [product(layout.image.shape[1:]), layout.filters.size]


def _operators(segment: Segment) -> list[str]:
    if isinstance(segment, Attend):
        return [segment.root.label]
    computed = [term for term in segment.term.terms if not isinstance(term, Load)]
    labels = [term.node.label for term in computed if term.node.label]
    if isinstance(segment, Planes) and segment.partials:
        labels.append("partials")
    elif not segment.root.label:
        last = segment.term.op if isinstance(segment.term, Fold) else "term"
        labels.append(f"weight_{last}" if segment.root.from_weights else f"partial_{last}")
    return list(dict.fromkeys(labels)) or [segment.root.label]
