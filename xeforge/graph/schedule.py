"""Cutting a plan into steps: which values are written to memory, and in what order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xeforge.graph.attention.nodes import Attention
from xeforge.graph.attention.segment import attend
from xeforge.graph.epilogues import choose_epilogues, fold_by_tiles, split_long_fold
from xeforge.graph.frames import Frame, fit, fit_shares, images_among
from xeforge.graph.nodes import (
    Call,
    Conv,
    Leaf,
    Linear,
    Node,
    Partial,
    base,
    consumers,
    upstream,
    with_bias_apart,
)
from xeforge.graph.partials import with_partials
from xeforge.graph.plan import Plan
from xeforge.graph.riders import with_riders
from xeforge.graph.segments import SMALL_TERM, CutError, Gemm, Planes, Rows, Step, by_rows, is_opaque
from xeforge.graph.terms import (
    Load,
    Pixel,
    Term,
    expression,
    flatten,
)


def schedule(plan: Plan) -> tuple[Plan, list[Step]]:
    """The steps in order, and the plan that they refer to, in which long folds have two stages."""
    plan = replace(plan, scope=plan.scope.copy())
    if plan.fused and plan.convs:
        plan = with_partials(_with_biases_apart(plan))
    plan = plan.rewritten(lambda node, _: split_long_fold(node, plan))
    if plan.triton_gemm and plan.fused:
        gemms = {gemm.root: gemm for gemm in choose_epilogues(plan, must_store(plan))}
        plan = plan.rewritten(lambda node, old: fold_by_tiles(node, old, gemms, plan))
    stored = must_store(plan)
    gemms = {gemm.root: gemm for gemm in choose_epilogues(plan, stored)} if plan.triton_gemm else {}
    while True:
        try:
            steps = list(_steps(plan, stored, gemms))
            return plan, with_riders(steps, stored) if plan.fused else steps
        except CutError as cut:
            stored.add(cut.node)


def worth_keeping(plan: Plan, step: Step) -> bool:
    """Whether a step is a large term of the weights that only our own kernels and products see."""
    if not isinstance(step, Rows) or not step.root.from_weights:
        return False
    exposed = (*plan.outputs, *(arg for node in plan.nodes if isinstance(node, Call) for arg in node.args))
    sources = upstream([step.root])
    large = any(node.size.hint > SMALL_TERM for node in sources)
    return large and any(isinstance(node, Leaf) for node in sources) and step.root not in map(base, exposed)


def must_store(plan: Plan) -> set[Node]:
    stored = set(map(base, plan.outputs))
    users = consumers(plan.nodes)
    for node in users:
        if isinstance(node, Leaf) or is_opaque(node):
            stored |= set(map(base, node.args))
            if not (isinstance(node, Conv) and plan.triton_conv):
                stored.add(node)
        elif isinstance(node, Partial):
            stored.add(node)
            image = node.args[0].args[0]
            if plan.triton_conv and not plan.recomputes and len(users[image]) > 1:
                stored.add(image)
        elif node.ends_segment or (node.label and not plan.fused and node.shape):
            stored.add(node)
    return stored


def _steps(plan: Plan, stored: set[Node], gemms: dict[Node, Gemm]) -> Iterator[Step]:
    nodes = plan.nodes
    images = images_among(nodes) if plan.fused else set()
    waiting: dict[Node, list[Partial]] = {}
    for node in nodes:
        if isinstance(node, Partial):
            waiting.setdefault(node.args[0].args[0], []).append(node)
    for node in nodes:
        if node not in stored or isinstance(node, Leaf):
            continue
        if node in gemms:
            yield gemms[node]
        elif isinstance(node, Attention):
            yield attend(node)
        elif isinstance(node, Call | Linear) or (isinstance(node, Conv) and not plan.triton_conv):
            yield node
        elif isinstance(node, Partial):
            if partials := waiting.pop(node.args[0].args[0], None):
                frame = fit_shares(node.args[0], stored.__contains__, images)
                if frame is None:
                    raise CutError(node.args[0].args[0])
                yield _planes(node, frame, stored, partials)
        elif node in waiting and (
            frame := fit_shares(waiting[node][0].args[0], (stored - {node}).__contains__, images)
        ):
            yield _planes(node, frame, stored, waiting.pop(node))
        else:
            yield _by_planes(node, stored, images) or by_rows(node, stored)


def _planes(root: Node, frame: Frame, stored: set[Node], partials: Sequence[Partial] = ()) -> Planes:
    for term in frame.term.terms:
        if isinstance(term, Load) and term.node not in stored:
            raise CutError(term.node)
    return Planes(root, frame.term, frame.position, frame, tuple(partials))


def _by_planes(root: Node, stored: set[Node], images: set[Node]) -> Planes | None:
    """None where rows serve as well. A convolution takes with it as much of what follows as fits."""
    if not images:
        return None
    frame = fit(root, stored.__contains__, images)
    if frame:
        loads = [term for term in frame.term.terms if isinstance(term, Load)]
        flat = all(flatten(load.index) in ((), flatten(frame.position)) for load in loads)
        return None if flat and not frame.pixel else _planes(root, frame, stored)
    for term in reversed(expression(root, stored.__contains__)[0].terms):
        ends = (
            term.node is not root
            and term.node not in stored
            and term.node.label
            and any(map(_needs_planes, term.terms))
        )
        if isinstance(term, Pixel) or (ends and fit(term.node, stored.__contains__, images)):
            raise CutError(term.node)
    return None


def _needs_planes(term: Term) -> bool:
    """A convolution that is yet to be computed, or one whose channels lie side by side in memory."""
    return isinstance(term.node, Conv) and (isinstance(term, Pixel) or term.node.channels_last)


def _with_biases_apart(plan: Plan) -> Plan:
    """A library adds a convolution's bias in a pass of its own, and an epilogue for nothing."""
    stored = {*map(base, plan.outputs), *(base(arg) for n in plan.nodes if is_opaque(n) for arg in n.args)}

    def rule(node: Node, old: Node) -> Node | None:
        if not isinstance(node, Conv) or len(node.args) < 3 or (old in stored and not plan.triton_conv):
            return None
        return replace(with_bias_apart(node), label=node.label if plan.triton_conv else "bias")

    return plan.rewritten(rule)
