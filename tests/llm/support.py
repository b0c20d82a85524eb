"""A small kernel with a recorded trace, as a brief."""

from dataclasses import replace

from xeforge.facts import Build, Config, Dot, Launch, Operator, TensorFacts, Trace
from xeforge.knowledge import load_knowledge
from xeforge.llm import Brief
from xeforge.problem import Call, TensorSpec
from xeforge.proposal import Context

SOURCE = """\
import torch
import triton
import triton.language as tl


@triton.jit
def double(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n).to(tl.float64)
    tl.store(y_ptr + offsets, x * 2, mask=offsets < n)


class Model(torch.nn.Module):
    def forward(self, x):
        y = torch.empty_like(x)
        double[(triton.cdiv(x.numel(), 64),)](x, y, x.numel(), BLOCK=64)
        return y
"""
KNOWLEDGE = load_knowledge()

_X = TensorFacts((1000, 1000), (1000, 1), "float16", 0, "input")
_Y = TensorFacts((1000, 1000), (1000, 1), "float16", 1, "output")
TRACE = Trace(
    (
        Operator("empty_like", "allocate", 15, (_X, _Y), True),
        Launch("double", 16, (15625,), {"x_ptr": _X, "y_ptr": _Y}, {"n": 10**6, "BLOCK": 64}, Config()),
    ),
    (Build("double", Config(), (Dot(64, 32, 16, "float16"),), features=frozenset({"fp64"}), spill_bytes=96),),
)


def brief(stage="dtype", device="arc-b70", **changes):
    context = Context(KNOWLEDGE.device(device), KNOWLEDGE, "3.6.0", (TRACE,))
    call = Call("bench-gpu", "Model", (TensorSpec((1000, 1000), "float16"),), (), timed=True)
    plain = Brief(KNOWLEDGE.select_stages([stage])[0], context, SOURCE, "def twice(x): return 2 * x", (call,))
    return replace(plain, **changes)
