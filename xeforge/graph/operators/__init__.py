"""How PyTorch's operators lower to nodes.

Each function has the parameters of the operator that it is named for, after the builder. A call that does
not fit them, or that raises UnsupportedError, stays in PyTorch.
"""

from xeforge.graph.operators import (
    activations,
    attention,
    comparisons,
    convolutions,
    folds,
    losses,
    masks,
    norms,
    pointwise,
    pools,
    products,
    slices,
    views,
)

__all__ = ["AROUND_ATTENTION", "EXACT", "FROM_INTEGERS", "KEYWORDS", "OPERATORS", "VIEWS", "operator_name"]

OPERATORS = {
    name: lowering
    for kind in (
        pointwise,
        comparisons,
        activations,
        folds,
        norms,
        pools,
        losses,
        products,
        convolutions,
        views,
        slices,
        masks,
    )
    for name, lowering in kind.OPERATORS.items()
}
# Batches of products stay library calls, so their sizes matter only where attention may be found in them.
AROUND_ATTENTION = attention.OPERATORS
VIEWS = {*views.OPERATORS, *slices.VIEWS}
# Those that kernels compute on integers and booleans as such.
EXACT = {
    *masks.OPERATORS,
    *comparisons.OPERATORS,
    *slices.REPEATS,
    "add",
    "sub",
    "__rsub__",
    "mul",
    "neg",
    "abs",
    "clone",
    "where",
    "where_method",
}
# Those that make floats of integers as PyTorch does.
FROM_INTEGERS = {*EXACT, *VIEWS, *losses.BY_CLASS, "div", "__rdiv__", "outer", "type"}
KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}  # NumPy's, which PyTorch takes too
SYNONYMS = {
    **masks.SYNONYMS,
    **{f"__{op}__": op for op in ("add", "sub", "mul", "neg", "pow", "matmul", *comparisons.OPERATORS)},
    **{
        "__radd__": "add",
        "__rmul__": "mul",
        "__truediv__": "div",
        "__div__": "div",
        "__rtruediv__": "__rdiv__",
    },
    **{"subtract": "sub", "multiply": "mul", "divide": "div", "true_divide": "div", "clip": "clamp"},
    **{"_threshold": "threshold", "rsub": "__rsub__"},
    **dict.fromkeys(("mm", "mv", "dot"), "matmul"),
    **dict.fromkeys(("dropout1d", "dropout2d", "dropout3d"), "dropout"),
    **dict.fromkeys(("contiguous", "detach", "to", "float", "half", "bfloat16", "type_as"), "clone"),
}
# Where the namespace decides. PyTorch's own norms take other arguments than the functional ones.
BY_FULL_NAME = {
    ".where": "where_method",
    "torch.linalg.norm": "linalg_norm",
    "torch.linalg.vector_norm": "vector_norm",
    "torch.special.expit": "sigmoid",
    **{f"torch.special.{name}": name for name in ("erf", "exp2", "expm1", "log1p", "logsumexp")},
    **dict.fromkeys(("torch.batch_norm", "torch.instance_norm"), ""),
}


def operator_name(function: str) -> str:
    """What a step's function is called in the tables above; empty where they cannot mean it."""
    namespace, _, name = function.rpartition(".")
    usual = SYNONYMS.get(name, name) if namespace in ("", "torch", "torch.nn.functional") else ""
    return BY_FULL_NAME.get(function, usual)
