"""Small kernels in several authors' styles, from which tests put files together."""

import textwrap

from tests.rewrites.support import HEADER

PRODUCT = """

@triton.jit
def product(A, B, C, M, N, K, scm, scn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        a = tl.load(A + rows[:, None] * K + ks[None, :], (rows[:, None] < M) & (ks[None, :] < K), 0.0)
        b = tl.load(B + ks[:, None] * N + cols[None, :], (ks[:, None] < K) & (cols[None, :] < N), 0.0)
        acc += tl.dot(a, b)
    # Write the tile.
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    tl.store(C + rows[:, None] * scm + cols[None, :] * scn, acc.to(C.dtype.element_ty), mask=inside)
"""

MULTIPLY = """
M, K = a.shape
N = b.shape[1]
c = torch.empty((M, N), dtype=a.dtype)
product[(triton.cdiv(M, 16), triton.cdiv(N, 16))](a, b, c, M, N, K, *c.stride(), BM=16, BN=16, BK=16)
"""


MODEL = "\n\nclass Model:\n    pass\n"  # with it, a file offers nothing else to others


def flat(body="y = tl.maximum(x, 0.0)", parameters="", name="flat"):
    """A one-dimensional kernel that makes `y` of `x`."""
    return f"""

@triton.jit
def {name}(src, dst, n, {parameters}BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = i < n
    x = tl.load(src + i, mask=live).to(tl.float32)
{indented(body)}
    tl.store(dst + i, y, mask=live)
"""


def indented(text):
    return textwrap.indent(textwrap.dedent(text).strip("\n"), "    ")


def program(*kernels, run, parameters="a, b"):
    """A file whose function `run` has the given statements, or list of statements."""
    body = "\n".join(map(indented, [run] if isinstance(run, str) else run))
    return f"{HEADER}{''.join(kernels)}\n\ndef run({parameters}):\n{body}\n"
