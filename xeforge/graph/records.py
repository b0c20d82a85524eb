"""What one call of a PyTorch reference did. Plain records, so they cross process boundaries.

Formulas are Python expressions over three kinds of name: `a2` or `a2_0` for a constructor argument or an
item of one, `p2` for a number that the call passes, and `t3_1` for dimension 1 of tensor 3. Sizes and values
seen at capture are only examples, so they take no part in comparisons.
"""

from dataclasses import dataclass, field
from typing import Literal

from xeforge.errors import XeforgeError


class CaptureError(XeforgeError):
    """No code can be generated from this reference."""


@dataclass(frozen=True)
class Ref:
    tensor: int  # a position in Graph.tensors


@dataclass(frozen=True)
class Number:
    formula: str  # a literal, unless it follows a constructor argument or a size
    example: str = field(compare=False)  # text, so that infinities survive JSON

    @property
    def value(self) -> int | float:
        return int(self.example) if self.example.lstrip("-").isdigit() else float(self.example)


@dataclass(frozen=True)
class Verbatim:
    """Any other constant, as Python spells it. `DEVICE` stands for the device of the inputs."""

    code: str


@dataclass(frozen=True)
class Items:
    kind: Literal["tuple", "list", "slice"]
    items: tuple["Argument", ...]


Argument = Ref | Number | Verbatim | Items
DEVICE = Verbatim("device")


@dataclass(frozen=True)
class Tensor:
    dtype: str
    shape: tuple[int, ...] = field(compare=False)
    order: tuple[int, ...] = field(compare=False)  # the dimensions in memory, slowest first


@dataclass(frozen=True)
class TwoValued:
    """What a buffer such as a mask held at capture. It guides choices; no result relies on it."""

    low: str  # text, so that infinities survive JSON
    high: str
    bits: str  # set where it is high: packed, compressed, then in base 64


@dataclass(frozen=True)
class Weight:
    key: str
    tensor: int
    sizes: tuple[str | None, ...]  # "1", or the constructor argument that a size follows, if any
    is_saved: bool = True  # in the state_dict
    example: TwoValued | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Step:
    function: str  # "torch.nn.functional.linear", or ".sum" for a method or property
    args: tuple[Argument, ...]
    kwargs: dict[str, Argument]
    results: tuple[int, ...]
    returns_tuple: bool = False
    is_property: bool = False

    @property
    def name(self) -> str:
        return self.function.rpartition(".")[2]


@dataclass(frozen=True)
class Setting:
    """A constructor argument or one item of it, or a number that the call passes."""

    name: str  # as in formulas
    value: Argument  # of a sequence, only the length matters
    pinned: bool  # the steps hold for this value alone


@dataclass(frozen=True)
class Graph:
    tensors: tuple[Tensor, ...]
    inputs: tuple[Argument, ...]
    weights: tuple[Weight, ...]
    steps: tuple[Step, ...]
    output: Argument
    # Formulas that must be true for the reference to take these steps.
    conditions: tuple[str, ...] = field(default=(), compare=False)
    settings: tuple[Setting, ...] = field(default=(), compare=False)
    needs_eval: bool = False  # it takes other steps in training mode
    follows_layout: bool = False  # permuted inputs give permuted outputs

    @property
    def attends(self) -> bool:
        """Whether it may hold attention: PyTorch's own, or exponentials between two products."""
        names = [step.name.strip("_") for step in self.steps]
        products = [n for n, name in enumerate(names) if name in ("matmul", "mm", "bmm", "baddbmm", "einsum")]
        between = names[products[0] : products[-1]] if products else []
        return "scaled_dot_product_attention" in names or "softmax" in between or "exp" in between


def refs(argument: Argument) -> list[int]:
    """The tensors within an argument, in order."""
    if isinstance(argument, Items):
        return [tensor for item in argument.items for tensor in refs(item)]
    return [argument.tensor] if isinstance(argument, Ref) else []
