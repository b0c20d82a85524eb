"""How PyTorch's operators lower to nodes.

Each function has the parameters of the operator that it is named for, after the builder. A call that does
not fit them, or that raises UnsupportedError, stays in PyTorch.
"""

from xeforge.graph.operators import attention, convolutions, folds, masks, pointwise, products, slices, views
from xeforge.graph.operators.pointwise import COMPARISONS

__all__ = ["AROUND_ATTENTION", "COMPARISONS", "EXACT", "OPERATORS", "SYNONYMS", "VIEWS"]

OPERATORS = (
    pointwise.OPERATORS | folds.OPERATORS | products.OPERATORS | convolutions.OPERATORS | views.OPERATORS
)
# Lowered only in a reference with attention, where masks, heads and rotations are made of them.
AROUND_ATTENTION = masks.OPERATORS | slices.OPERATORS | attention.OPERATORS
VIEWS = {*views.OPERATORS, *slices.VIEWS}
# Those that kernels compute on integers and booleans as such.
EXACT = {
    *masks.OPERATORS,
    *COMPARISONS,
    *slices.REPEATS,
    "add",
    "sub",
    "__rsub__",
    "mul",
    "neg",
    "abs",
    "clone",
    "where",
}
SYNONYMS = {
    **masks.SYNONYMS,
    **{f"__{op}__": op for op in ("add", "sub", "mul", "neg", "pow", "matmul", *COMPARISONS)},
    **{
        "__radd__": "add",
        "__rmul__": "mul",
        "__truediv__": "div",
        "__div__": "div",
        "__rtruediv__": "__rdiv__",
    },
    **{"subtract": "sub", "multiply": "mul", "divide": "div", "true_divide": "div", "clip": "clamp"},
    **{"mm": "matmul", "mv": "matmul"},
    **dict.fromkeys(("dropout1d", "dropout2d", "dropout3d"), "dropout"),
    **dict.fromkeys(("contiguous", "detach", "to", "float", "half", "bfloat16", "type_as"), "clone"),
}
