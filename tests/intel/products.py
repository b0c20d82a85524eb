"""One product in every spelling of a descriptor, and its builds."""

from xeforge.problem import Call, Module, TensorSpec
from xeforge.runtime.lab import DRY_RUN
from xeforge.runtime.messages import Draw, DryRun, Program

SPELLINGS = """\
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

HALF = tl.constexpr(0.5)


@triton.jit
def fetch(tiles, row, column):
    return tiles.load([row, column])


@triton.jit
def product(a, b, c, M, N, K, HOW: tl.constexpr, TILE: tl.constexpr, DEPTH: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    if HOW == "host":
        left = a
    else:
        left = tl.make_tensor_descriptor(a, [M, K], [K, 1], [TILE, DEPTH])
    if HOW == "batched":
        right = tl.make_tensor_descriptor(b, [1, N, K], [N * K, K, 1], [1, TILE, DEPTH])
    else:
        right = tl.make_tensor_descriptor(b, [K, N], [N, 1], [DEPTH, TILE], padding_option="zero")
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in tl.range(0, K, DEPTH, warp_specialize=False):
        if HOW == "batched":
            block = right.load([tl.program_id(2), column, k]).reshape(TILE, DEPTH).T
        else:
            block = fetch(right, k, column)
        total = tl.dot(left.load([row, k]), block, total)
    if M > 1 and N > 1 and K > 1:
        out = tl.make_tensor_descriptor(c, [M, N], [N, 1], [TILE, TILE])
        out.store([row, column], (total * HALF).to(tl.float16))


def run(a):
    c = torch.empty_like(a)
    for how in ("helper", "batched", "host"):
        left = TensorDescriptor.from_tensor(a, [256, 32]) if how == "host" else a
        product[(16, 16)](left, a, c, 4096, 4096, 4096, how, 256, 32, num_warps=32, grf_mode="256")
    return c
"""


def builds_of(source, lab, folder):
    call = Call("large", "run", (TensorSpec((4096, 4096), "float16"),))
    request = DryRun(Program(Module(folder / "k.py", source, "run")), Draw(call, (), 0, 0))
    return lab.compiler.call(DRY_RUN, request).builds
