"""A plan: what to compute, and the choices made about how."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from xeforge.facts import Config
from xeforge.graph.attention.nodes import Attention, LibraryAttention, MatMul
from xeforge.graph.interface import Interface
from xeforge.graph.nodes import Call, Conv, Linear, Node, rewrite, upstream
from xeforge.graph.sizes import Scope


@dataclass(frozen=True, eq=False)
class Plan:
    interface: Interface
    scope: Scope  # copy it before adding to it
    calls: tuple[Node, ...]  # steps left in PyTorch; each runs, since sizes may be read from its result
    outputs: tuple[Node, ...]
    returns: str  # what forward returns, with `{0}` and so on for the outputs

    fused: bool = False  # otherwise each of the reference's operators has a kernel
    triton_gemm: bool = False
    triton_conv: bool = False
    recomputes: bool = False  # a convolution is computed again where it would have been read back
    descriptors: bool = False
    persistent: bool = False
    caches: bool = False  # large terms of the weights are kept between calls
    folded: bool = False  # scales were folded into a weight
    algebraic: bool = False  # algebra removed matrix work
    configs: Mapping[str, tuple[Config, ...]] = field(default_factory=dict)  # by kernel, once tuned

    @property
    def roots(self) -> tuple[Node, ...]:
        return self.calls + self.outputs

    @property
    def nodes(self) -> list[Node]:
        return upstream(self.roots)

    @property
    def linears(self) -> list[Linear]:
        return [node for node in self.nodes if isinstance(node, Linear)]

    @property
    def triton_linears(self) -> list[Linear]:
        return [node for node in self.linears if self.triton_gemm and not node.in_library]

    @property
    def convs(self) -> list[Conv]:
        return [node for node in self.nodes if isinstance(node, Conv)]

    @property
    def attentions(self) -> list[Attention]:
        return [node for node in self.nodes if isinstance(node, Attention)]

    @property
    def family(self) -> str:
        """Plans of one family differ in detail; plans of two differ in structure."""
        walks = dict.fromkeys(node.walk.kind for node in self.attentions)
        return self._products + "".join(f", {kind} attention" for kind in walks)

    @property
    def _products(self) -> str:
        if self.convs:
            parts = ("Triton" if self.triton_conv else "library") + " convolution"
            parts += ", channels-last" * any(conv.channels_last for conv in self.convs)
            return parts + ", recomputed" * self.recomputes + ", Triton GEMM" * self.triton_gemm
        if not self.linears:
            return "no GEMM"
        if self.triton_gemm and self.triton_linears != self.linears:
            return "Triton and library GEMMs"
        return ("Triton GEMM" if self.triton_gemm else "library GEMM") + ", folded weights" * self.folded

    @property
    def flops(self) -> float:
        """Matrix operations in one call at benchmark size, apart from those of unlowered calls."""
        products = sum(2.0 * m.hint * n.hint * k.hint for m, n, k in (node.sizes for node in self.linears))
        batched = (node for node in self.nodes if isinstance(node, MatMul | LibraryAttention | Attention))
        return products + sum(node.flops for node in batched) + sum(conv.flops for conv in self.convs)

    @property
    def torch_calls(self) -> tuple[str, ...]:
        kinds = (Call, *[Linear] * (not self.triton_gemm), *[Conv] * (not self.triton_conv))
        return tuple(
            dict.fromkeys(node.label for node in self.nodes if isinstance(node, kinds) and node.label)
        )

    def rewritten(self, rule: Callable[[Node, Node], Node | None]) -> "Plan":
        """This very plan, if the rule changes nothing."""
        roots = rewrite(self.roots, rule)
        if roots == self.roots:
            return self
        return replace(self, calls=roots[: len(self.calls)], outputs=roots[len(self.calls) :])

    def settled(self, find: Callable[["Plan"], Iterator[tuple[Node, Node]]]) -> "Plan":
        """Make the first replacement that `find` offers, and ask again, until it offers none."""
        first = dict(itertools.islice(find(self), 1))
        return self.rewritten(lambda _, old: first.get(old)).settled(find) if first else self
