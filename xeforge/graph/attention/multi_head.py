"""`nn.MultiheadAttention` in steps that the planner knows. This module imports torch, as capture does."""

import functools
import inspect
import math
import operator
import types
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_SIGNATURE = inspect.signature(F.multi_head_attention_forward)
_RARE = ("bias_k", "bias_v", "static_k", "static_v")


def in_steps(*args: Any, **kwargs: Any) -> tuple[Tensor, Tensor | None] | None:
    """What `multi_head_attention_forward` returns, or None for its rare options."""
    bound = _SIGNATURE.bind(*args, **kwargs)
    bound.apply_defaults()
    call = types.SimpleNamespace(**bound.arguments)
    if (
        call.query.dim() != 3
        or call.add_zero_attn
        or any(bound.arguments[name] is not None for name in _RARE)
    ):
        return None
    q, k, v = _heads(call)
    dropout = call.dropout_p if call.training else 0.0
    is_causal = bool(call.is_causal) and call.key_padding_mask is None and not call.need_weights
    bias, weights = None if is_causal else _bias(call, q), None
    if call.need_weights:
        scores = q @ k.transpose(2, 3) * q.size(3) ** -0.5
        weights = F.dropout((scores if bias is None else scores + bias).softmax(3), dropout, call.training)
        heads = weights @ v
        weights = weights.mean(1) if call.average_attn_weights else weights
    else:
        heads = F.scaled_dot_product_attention(q, k, v, bias, dropout, is_causal)
    merged = heads.permute(2, 0, 1, 3).flatten(2)
    return F.linear(merged, call.out_proj_weight, call.out_proj_bias), weights


def _heads(call: Any) -> list[Tensor]:
    """Queries, keys and values, each as [batch, heads, length, head]."""
    # With `batch_first` they are transposed views, which a product would have to copy.
    is_view = not call.query.is_contiguous()
    inputs = [each.transpose(0, 1) if is_view else each for each in (call.query, call.key, call.value)]
    if call.query is call.key is call.value and not call.use_separate_proj_weight:
        projected = F.linear(inputs[0], call.in_proj_weight, call.in_proj_bias).chunk(3, 2)
    else:
        separate = call.q_proj_weight, call.k_proj_weight, call.v_proj_weight
        weights = separate if call.use_separate_proj_weight else call.in_proj_weight.chunk(3)
        biases = [None] * 3 if call.in_proj_bias is None else call.in_proj_bias.chunk(3)
        projected = tuple(F.linear(*each) for each in zip(inputs, weights, biases, strict=True))
    order = (0, 2, 1, 3) if is_view else (1, 2, 0, 3)
    return [each.view(each.size(0), each.size(1), call.num_heads, -1).permute(order) for each in projected]


def _bias(call: Any, q: Tensor) -> Tensor | None:
    masks = []
    if (mask := call.attn_mask) is not None:
        masks.append(mask if mask.dim() == 2 else mask.view(q.size(0), q.size(1), q.size(2), -1))
    if call.key_padding_mask is not None:
        masks.append(call.key_padding_mask[:, None, None, :])
    biases = [
        torch.zeros_like(mask, dtype=q.dtype).masked_fill(mask, -math.inf)
        if mask.dtype == torch.bool
        else mask
        for mask in masks
    ]
    return functools.reduce(operator.add, biases) if biases else None
