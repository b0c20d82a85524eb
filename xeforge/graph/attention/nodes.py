"""Attention as libraries compute it, and as one node of our own."""

from dataclasses import dataclass
from typing import Literal

from xeforge.graph.nodes import Call, Node, Scalar
from xeforge.graph.sizes import product


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MatMul(Call):
    """A library's product of two batches of matrices, of one rank."""

    @property
    def flops(self) -> float:
        return 2.0 * self.size.hint * self.args[0].shape[-1].hint


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LibraryAttention(Call):
    """`scaled_dot_product_attention`, for args (q, k, v) or (q, k, v, mask)."""

    scale: Scalar
    is_causal: bool

    @property
    def flops(self) -> float:
        q, k = self.args[:2]
        scores = product(self.shape[:-1]).hint * k.shape[-2].hint / (1 + self.is_causal)
        return 2.0 * scores * (q.shape[-1].hint + self.shape[-1].hint)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Slot(Node):
    """Within an attention's own expressions: its argument of that number, or with None `q @ k.T`."""

    number: int | None = None


@dataclass(frozen=True)
class Walk:
    """How an attention's programs go through the keys."""

    kind: Literal["dense", "band", "tiles", "rows"] = "dense"
    tile: tuple[int, int] | None = None  # queries by keys, where a buffer's layout depends on it
    has_full_tiles: bool = True  # enough of them that large tiles and descriptors pay
    longest: Literal["first", "last"] | None = None  # the tiles of queries that see the most keys
    splits: int = 1  # programs that share each long tile of queries
    long: tuple[int, int] = (0, 0)  # how many tiles of queries are long, at the start and at the end
    share: float = 1.0  # of all scores, how many are computed at benchmark size


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Attention(Node):
    """`softmax(logits) @ v`, for args (q, k, v, *what the logits read), with dimensions in `order`.

    The expressions are over slots, so that rules which rewrite the plan leave them alone. Along a batch
    dimension, several queries may share one k and v.
    """

    order: tuple[int, ...]
    logits: Node
    allowed: Node | None  # elsewhere the logits are at most `floor`
    unmasked: Node  # the logits where they are allowed
    floor: Scalar
    scale: Scalar | None  # when `unmasked` is only a positive multiple of the scores
    empty_rows_are_zero: bool  # rather than NaN
    walk: Walk = Walk()

    @property
    def flops(self) -> float:
        depth = self.args[0].shape[-1].hint + self.args[2].shape[-1].hint
        return 2.0 * self.logits.size.hint * depth * self.walk.share
