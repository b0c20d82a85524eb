"""Attention written in a reference, taken to a running result without the gate."""

from dataclasses import dataclass

import numpy as np
import torch

from tests.graph.support import after, context, module_source, on_meta
from tests.support import load_source
from xeforge.codegen import render
from xeforge.graph import GRAPH_RULES, start_plan
from xeforge.graph.capture import capture
from xeforge.graph.records import refs
from xeforge.problem import WeightPair

TOLERANCES = {torch.float32: 3e-5, torch.float16: 4e-3, torch.bfloat16: 4e-2}
POSITIONS = (
    "i = torch.arange(q.size(-2), device=q.device)[:, None]; j = torch.arange(k.size(-2), device=q.device)"
)


def qkv(batch, heads, queries, keys, head, kv_heads=None):
    return [(batch, heads, queries, head), *[(batch, kv_heads or heads, keys, head)] * 2]


def tensors(shapes, dtype, device="cpu"):
    """A shape led by `bool` is a mask. Tensors and numbers stay as they are."""
    return [
        each
        if not isinstance(each, tuple | list)
        else torch.rand(each[1:], device=device) < 0.6
        if each[0] is bool
        else torch.randn(each, dtype=dtype, device=device)
        for each in shapes
    ]


def written_out(mask, fill='float("-inf")'):
    scores = "q @ k.transpose(-1, -2) / math.sqrt(q.size(-1))"
    return f"{POSITIONS}; ({scores}).masked_fill(~({mask}), {fill}).softmax(-1) @ v"


def started(source, init_args, shapes, dtype=torch.float16, kernel_source=None):
    owner = load_source(source).Model
    args = tensors(shapes, dtype, "meta")
    graph = capture(
        lambda values: on_meta(owner, values, dtype),
        tuple(init_args),
        args,
        lambda: owner(*init_args).to(dtype),
    )
    state = {key: value.shape for key, value in on_meta(owner, init_args, dtype).state_dict().items()}
    pairs = [WeightPair(key, key) for key in state]
    dtypes = [graph.tensors[number].dtype for number in refs(graph.output)]
    return start_plan(graph, kernel_source or source, "Model", pairs, dtypes, context(), state)


def proposals(plan, given=None):
    """Those that generate the attention, the likeliest first."""
    return [
        each for each in GRAPH_RULES["choose_segments"](plan, given or context()) if each.result.attentions
    ]


@dataclass
class Attending:
    source: str
    plans: list
    dtype: torch.dtype
    device: str

    @classmethod
    def of(
        cls, forward, shapes, members="", init=None, inputs="q, k, v", dtype=torch.float16, device="arc-b70"
    ):
        """`init` holds the constructor's arguments by name."""
        source, given = module_source(forward, members, ", ".join(init or {}), inputs), context(device)
        found = proposals(started(source, list((init or {}).values()), shapes, dtype), given)
        return cls(
            source, [after(each.result, "use_descriptors", given=given) for each in found], dtype, device
        )

    @property
    def walk(self):
        return self.plans[0].attentions[0].walk

    def models(self, init_args=(), plan=None, given=None):
        """The reference, and the result with no way to fall back."""
        torch.manual_seed(0)
        reference = load_source(self.source).Model(*init_args).to(self.dtype).eval()
        torch.manual_seed(0)
        result = load_source(render(plan or self.plans[0], given or context(self.device))).Model(*init_args)
        result._original_forward = None
        return reference.float(), result.to(self.dtype).eval()

    def check(self, *calls, init_args=(), plan=None):
        models = self.models(init_args, plan)
        for shapes in calls:
            assert_same(*models, tensors(shapes, self.dtype))


def assert_same(reference, result, inputs):
    with torch.no_grad(), np.errstate(all="ignore"):
        expected = reference(*(x.float() if x.is_floating_point() else x for x in inputs))
        actual = result(*inputs)
    assert actual.dtype == inputs[0].dtype
    limit = TOLERANCES[actual.dtype] * expected.nan_to_num().abs().max().item()
    torch.testing.assert_close(actual.float(), expected.float(), rtol=0, atol=limit, equal_nan=True)
    return actual
