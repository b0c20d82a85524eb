"""Folds over all of an image's positions, in two stages, so that the first can ride in an epilogue."""

from dataclasses import replace

from xeforge.graph.frames import fit, images_among
from xeforge.graph.nodes import (
    Call,
    Conv,
    Leaf,
    Linear,
    Map,
    Node,
    Partial,
    Reduce,
    Reshape,
    pointwise,
    reduce,
    reshape,
    upstream,
)
from xeforge.graph.plan import Plan
from xeforge.graph.sizes import ONE, Size, product
from xeforge.graph.terms import extent

SHORTEST_SHARE = 512
SHARES_IN_ALL = 1536  # over the whole batch: several for each core


def with_partials(plan: Plan) -> Plan:
    """It adds to the plan's scope."""
    return plan.rewritten(_Splitter(plan).split)


class _Splitter:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.sources: dict[Node, Node | None] = {}
        self.partials: dict[tuple[Node, str], Partial] = {}

    def split(self, node: Node, old: Node) -> Node | None:
        if not isinstance(node, Reduce) or not node.dims:
            return None
        whole, first = node.args[0], node.dims[0]
        if any(size != ONE for size in node.shape[first:]):
            return None
        values, function, centre = _about_a_centre(node)
        image = values.args[0] if isinstance(values, Reshape) else values
        if image not in self.sources:
            self.sources[image] = self._source(image)
        source = self.sources[image]
        planes = source and product(whole.shape[first:]).over(source.shape[2])
        if not source or not planes:
            return None

        def shares(op: str) -> Node:
            partial = self._partial(source, op)
            return reshape(partial, (*whole.shape[:first], planes * partial.shape[2]))

        if centre is None:
            # Softmax needs no more of its peak than that it be near the largest value.
            parts = shares("logsumexp" if node.op == "peak" else node.op)
        elif function == "exp":
            centre = reshape(centre, (*centre.shape[:first], ONE))
            parts = pointwise("exp", pointwise("sub", shares("logsumexp"), centre))
        else:
            means = pointwise("div", shares("sum"), pointwise("maximum", shares("count"), 1.0))
            gaps = pointwise("square", pointwise("sub", means, reshape(centre, (*centre.shape[:first], ONE))))
            between = pointwise("where", shares("count"), pointwise("mul", gaps, shares("count")), 0.0)
            parts = pointwise("add", shares("scatter"), between)
        return reshape(replace(reduce(node.op, parts, [-1]), dtype=node.dtype, label=node.label), node.shape)

    def _is_stored(self, node: Node) -> bool:
        by_library = isinstance(node, Conv) and not self.plan.triton_conv
        return by_library or isinstance(node, Leaf | Call | Linear | Partial)

    def _source(self, image: Node) -> Node | None:
        """The image as [batch, channels, positions], if tiles can compute it."""
        view = Reshape(args=(image,), shape=image.shape, dtype=image.dtype)
        frame = fit(view, self._is_stored, images_among(upstream([image])))
        if frame is None or not frame.is_ordered or extent(frame.rows).hint < SHORTEST_SHARE:
            return None
        return replace(view, shape=tuple(map(extent, (frame.batch, frame.kept, frame.rows))))

    def _partial(self, source: Node, op: str) -> Partial:
        if (source, op) not in self.partials:
            batch, channels, positions = source.shape
            most = Size(-(-SHARES_IN_ALL // batch.hint))
            count = self.plan.scope.derive(
                "shares", f"min({{n}} // {SHORTEST_SHARE} + 1, {{most}})", n=positions, most=most
            )
            self.partials[source, op] = Partial(args=(source,), shape=(batch, channels, count), op=op)
        return self.partials[source, op]


def _about_a_centre(node: Reduce) -> tuple[Node, str, Node | None]:
    """For a sum of `function(values - centre)` in which only the values vary; else its argument alone."""
    match node.args[0]:
        case Map(op="square" | "exp" as function, args=(Map(op="sub", args=(values, centre)),)) if (
            node.op == "sum"
            and values.shape == node.args[0].shape
            and centre.shape == node.shape
            and isinstance(function, str)
        ):
            return values, function, centre
    return node.args[0], "", None
