"""Losses and distances, without weights for classes or elements."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from xeforge.graph.builder import Builder, Lowering, only
from xeforge.graph.nodes import Iota, Node, expand, reduce, reshape
from xeforge.graph.operators.folds import fold, softmax, vector_norm
from xeforge.graph.sizes import ONE


def _reduced(b: Builder, losses: Node, reduction: Any, **unsupported: Any) -> Node:
    only(all(value is None for value in unsupported.values()) and reduction in ("none", "sum", "mean"))
    return losses if reduction == "none" else fold(reduction, b, losses)


def _by_element(
    loss: Callable[..., Node], b: Builder, input: Any, target: Any, *, reduction: Any = "mean", **others: Any
) -> Node:
    own = {key: others.pop(key) for key in ("beta", "delta") if key in others}
    return _reduced(b, loss(b, input, target, **own), reduction, **others)


def _huber(b: Builder, input: Node, target: Node, delta: Any = 1.0) -> Node:
    gap = b.map("abs", b.map("sub", input, target))
    near = b.map("minimum", gap, delta)
    return b.map("mul", near, b.map("sub", gap, b.map("mul", near, 0.5)))


def _smooth_l1(b: Builder, input: Node, target: Node, beta: Any = 1.0) -> Node:
    only(b.constant(beta) > 0)
    return b.map("div", _huber(b, input, target, beta), beta)


def _with_logits(b: Builder, input: Node, target: Node) -> Node:
    """Each term is small where the loss is, so nothing cancels."""
    if_one, if_zero = b.map("softplus", b.map("neg", input)), b.map("softplus", input)
    return b.map("add", b.map("mul", target, if_one), b.map("mul", b.map("sub", 1, target), if_zero))


def _kl_div(
    b: Builder, input: Any, target: Any, *, reduction: Any = "mean", log_target: Any = False, **others: Any
) -> Node:
    if log_target:
        losses = b.map("mul", b.map("exp", target), b.map("sub", target, input))
    else:
        logarithm = b.map("where", b.test("eq", target, 0), 0, b.map("log", target))
        losses = b.map("mul", target, b.map("sub", logarithm, input))
    if reduction == "batchmean":
        return b.map("div", _reduced(b, losses, "sum", **others), b.count(input.shape[:1]))
    return _reduced(b, losses, reduction, **others)


def _by_class(
    of_logits: bool,
    b: Builder,
    input: Any,
    target: Any,
    *,
    ignore_index: Any = -100,
    reduction: Any = "mean",
    label_smoothing: Any = 0.0,
    **others: Any,
) -> Node:
    """Classes lie along dimension 1."""
    only(len(input.shape) > 1)
    smoothing = b.constant(label_smoothing)
    if target.dtype != "int64":
        only(of_logits and not smoothing and target.dtype == input.dtype)
        losses = b.map("neg", reduce("sum", b.map("mul", softmax(True, b, input, 1), target), [1]))
        return _reduced(b, b.without(_per_sample(losses, reduction), [1]), reduction, **others)

    batch, classes, *rest = input.shape
    for own, whole in zip(target.shape, (batch, *rest), strict=True):
        b.scope.equate(own, whole)
    labels = reshape(target, (batch, ONE, *rest))
    is_label = b.test("eq", reshape(Iota(shape=(classes,)), (classes, *(ONE,) * len(rest))), labels)
    picked = reduce("sum", b.map("where", is_label, input, 0), [1])
    if smoothing:
        picked = b.map(
            "add", b.map("mul", picked, 1 - smoothing), b.map("mul", b.mean(input, [1]), smoothing)
        )
    losses = b.map("sub", reduce("logsumexp", input, [1]), picked) if of_logits else b.map("neg", picked)
    # PyTorch refuses a label that is no class. A kernel cannot, but it can give no plausible number.
    is_class = b.test("and", b.test("ge", labels, 0), b.test("lt", labels, b.count([classes])))
    losses = b.map("where", is_class, losses, math.nan)
    counts = b.test("ne", labels, ignore_index)
    losses = b.without(_per_sample(b.map("where", counts, losses, 0), reduction), [1])
    if reduction != "mean":
        return _reduced(b, losses, reduction, **others)
    return b.map("div", _reduced(b, losses, "sum", **others), fold("sum", b, counts))


def _per_sample(losses: Node, reduction: Any) -> Node:
    """With a label, it is where a kernel ends; without, each of its folds would get one."""
    return losses if reduction == "none" else replace(losses, label="sample_loss")


def _cosine_similarity(b: Builder, x1: Any, x2: Any, dim: Any = 1, eps: Any = 1e-8) -> Node:
    products = b.map("mul", x1, x2)
    lengths = (b.map("maximum", vector_norm(b, expand(x, products.shape), 2, dim), eps) for x in (x1, x2))
    return b.map("div", fold("sum", b, products, dim), b.map("mul", *lengths))


def _pairwise_distance(
    b: Builder, x1: Any, x2: Any, p: Any = 2.0, eps: Any = 1e-6, keepdim: Any = False
) -> Node:
    return vector_norm(b, b.map("add", b.map("sub", x1, x2), eps), p, -1, keepdim)


BY_CLASS: dict[str, Lowering] = {
    "cross_entropy": partial(_by_class, True),
    "nll_loss": partial(_by_class, False),
}
OPERATORS: dict[str, Lowering] = {
    "mse_loss": partial(_by_element, lambda b, x, y: b.map("square", b.map("sub", x, y))),
    "l1_loss": partial(_by_element, lambda b, x, y: b.map("abs", b.map("sub", x, y))),
    "huber_loss": partial(_by_element, _huber),
    "smooth_l1_loss": partial(_by_element, _smooth_l1),
    "binary_cross_entropy_with_logits": partial(_by_element, _with_logits),
    "kl_div": _kl_div,
    **BY_CLASS,
    "cosine_similarity": _cosine_similarity,
    "pairwise_distance": _pairwise_distance,
}
