"""From a reference to a running result, as the pipeline does it but without the gate."""

import re
import textwrap
from dataclasses import dataclass

import numpy as np
import torch

from tests.support import SUITE, load_source
from xeforge.codegen import render
from xeforge.graph import GRAPH_RULES, start_plan
from xeforge.graph.capture import capture
from xeforge.knowledge import load_knowledge
from xeforge.problem import Input, WeightPair, load_problem, pairings
from xeforge.proposal import Context

KNOWLEDGE = load_knowledge()
ALGEBRA = ("push_reductions", "pool_before_monotone", "drop_identities", "cache_weight_terms")


def context(device="h100", **options):
    return Context(KNOWLEDGE.device(device), KNOWLEDGE, "3.6.0", **options)


def module_source(forward, members="", parameters="", inputs="x"):
    """A PyTorch-only problem. Semicolons part statements, and the last of `forward` is returned."""
    *steps, result = forward.split("; ")
    constructor = "\n".join(["super().__init__()", *filter(None, members.split("; "))])
    body = "\n".join([*steps, f"return {result}"])
    return (
        "import math\n\nimport torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n\n\n"
        f"class Model(nn.Module):\n    def __init__({', '.join(filter(None, ['self', parameters]))}):\n"
        f"{textwrap.indent(constructor, ' ' * 8)}\n\n"
        f"    def forward(self, {inputs}):\n{textwrap.indent(body, ' ' * 8)}\n"
    )


def on_meta(owner, init_args, dtype):
    with torch.device("meta"):
        return owner(*init_args).to("meta", dtype).eval()


def meta_tensors(shapes, dtype):
    """Tensors and numbers stay as they are."""
    return [torch.empty(s, dtype=dtype, device="meta") if isinstance(s, tuple | list) else s for s in shapes]


def captured(source, init_args, shapes, dtype=torch.float32):
    owner = load_source(source).Model
    args = meta_tensors(shapes, dtype)
    return capture(lambda values: on_meta(owner, values, dtype), tuple(init_args), args)


@dataclass
class Subject:
    reference: str
    plan: object
    pairs: tuple
    dtype: torch.dtype

    def models(self, plan, init_args, given=None):
        """The reference in float64 and the result, with the same random weights and no way to fall back."""
        torch.manual_seed(0)
        reference = load_source(self.reference).Model(*init_args).eval()
        result = load_source(render(plan, given or context())).Model(*init_args).to(self.dtype).eval()
        state, own = reference.state_dict(), result.state_dict()
        for pair in self.pairs:
            value = state[pair.reference]
            if value.is_floating_point():
                value.normal_(std=value[0].numel() ** -0.5 if value.dim() > 1 else 1.0)
                value.copy_((value.abs() + 0.5 if "running_var" in pair.reference else value).to(self.dtype))
            target = own[pair.kernel].t() if pair.transposed else own[pair.kernel]
            target.copy_(value.reshape(target.shape))
        result._original_forward = _fell_back
        return reference.double(), result

    def check(self, plan, init_args, shapes, scale=1.0, given=None):
        reference, result = self.models(plan, init_args, given)
        assert_agree(reference, result, [(torch.randn(shape) * scale).to(self.dtype) for shape in shapes])


class FellBackError(Exception):
    pass


def _fell_back(*args, **kwargs):
    raise FellBackError


def assert_agree(reference, result, inputs):
    """To a few roundings of the inputs' type, on the scale of each output."""
    with torch.no_grad(), np.errstate(all="ignore"):
        expected = reference(*(x.double() if x.is_floating_point() else x for x in inputs))
        actual = result(*inputs)
    assert isinstance(actual, tuple) == isinstance(expected, tuple)
    tolerance = {torch.float32: 3e-5, torch.float16: 4e-3, torch.bfloat16: 4e-2}[inputs[0].dtype]
    for want, got in zip(
        *((each if isinstance(each, tuple) else (each,)) for each in (expected, actual)), strict=True
    ):
        assert got.dtype == (inputs[0].dtype if want.is_floating_point() else want.dtype)
        size = want.double().nan_to_num(0, 0, 0).abs().max().item()
        torch.testing.assert_close(got.double(), want.double(), rtol=0, atol=tolerance * size, equal_nan=True)


def plain_subject(source, init_args, shapes, dtype=torch.float32):
    model = on_meta(load_source(source).Model, init_args, dtype)
    outputs = model(*meta_tensors(shapes, dtype))
    dtypes = [
        str(y.dtype).removeprefix("torch.") for y in (outputs if isinstance(outputs, tuple) else [outputs])
    ]
    state = {key: value.shape for key, value in model.state_dict().items()}
    pairs = tuple(WeightPair(key, key) for key in state)
    graph = captured(source, init_args, shapes, dtype)
    return Subject(source, start_plan(graph, source, "Model", pairs, dtypes, context(), state), pairs, dtype)


def suite_subject(number):
    """A suite problem captured at benchmark size, and the settings and shapes of its small call."""
    (path,) = (path for path in SUITE.glob(f"{number}_*.py") if not path.stem.endswith("_pytorch"))
    problem = load_problem(Input(path.stem, path))
    large, small = (next(call for call in problem.calls if call.timed == timed) for timed in (True, False))
    source = re.sub(r"[\"'](cuda|xpu)[\"']", '"cpu"', problem.kernel.source)
    kernel, _ = (
        {
            key: value.shape
            for key, value in on_meta(load_source(text).Model, large.init_args, torch.half)
            .state_dict()
            .items()
        }
        for text in (source, problem.reference.source)
    )
    little = (
        {
            key: value.shape
            for key, value in on_meta(load_source(text).Model, small.init_args, torch.half)
            .state_dict()
            .items()
        }
        for text in (source, problem.reference.source)
    )
    pairs = next(pairings(*little))  # Square weights would hide which are stored transposed.
    graph = captured(problem.reference.source, large.init_args, [arg.shape for arg in large.args], torch.half)
    plan = start_plan(graph, source, "Model", pairs, ["float16"], context(), kernel)
    return (
        Subject(problem.reference.source, plan, pairs, torch.half),
        small.init_args,
        [arg.shape for arg in small.args],
    )


def after(plan, *rules, given=None):
    """The plan after each rule's first proposal, where it makes one."""
    for rule in rules:
        proposals = GRAPH_RULES[rule](plan, given or context())
        plan = proposals[0].result if proposals else plan
    return plan


def fused(plan, given=None):
    """With its products left where they are."""
    proposals = GRAPH_RULES["choose_segments"](plan, given or context())
    return next((p.result for p in proposals if p.result.triton_gemm == plan.triton_gemm), plan)


def with_triton_gemm(plan, given=None):
    rivals = [
        p.result for p in GRAPH_RULES["choose_segments"](plan, given or context()) if p.result.triton_gemm
    ]
    return after(rivals[0], "use_descriptors", "loop_over_tiles", given=given) if rivals else plan


def conv_rivals(plan):
    """The library's convolution in both layouts, and Triton's."""
    rivals = [proposal.result for proposal in GRAPH_RULES["choose_segments"](plan, context())]
    return rivals + [p.result for rival in rivals for p in GRAPH_RULES["choose_layouts"](rival, context())]


def with_triton_conv(plan):
    return plan if plan.triton_conv else next(rival for rival in conv_rivals(plan) if rival.triton_conv)
