"""Candidates that look odd, and are right."""

from tests.gate.support import Candidate, defining, forward, keeping
from tests.gate.wrong import GROUPED, LAUNCH, SPLIT_K, cached_weights
from xeforge.source.snippets import FITS_DESCRIPTOR, PROVIDE_SCRATCH

EPILOGUE = """
@triton.jit
def epilogue_kernel(y_ptr, b_ptr, s_ptr, count, N):
    offsets = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    y = tl.load(y_ptr + offsets, offsets < count).to(tl.float32) + tl.load(b_ptr + offsets % N)
    y *= tl.load(s_ptr + offsets % N)
    tl.store(y_ptr + offsets, tl.maximum(y, 0.1 * y), offsets < count)
"""
LIBRARY_PRODUCT = defining(EPILOGUE) | {
    LAUNCH: "y = x @ weight.T\n    epilogue_kernel[(triton.cdiv(M * N, 4096),)](y, bias, scale, M * N, N)"
}
W_LOAD = "w = tl.load(w_ptr + cols[None, :] * K + ks[:, None], (cols[None, :] < N) & (ks[:, None] < K), 0.0)"
DESCRIPTORS = defining(FITS_DESCRIPTOR.code + PROVIDE_SCRATCH.code) | {
    "BLOCK: tl.constexpr": "BLOCK: tl.constexpr, FITS: tl.constexpr",
    W_LOAD: f"""if FITS:
            weights = tl.make_tensor_descriptor(w_ptr, [N, K], [K, 1], [BLOCK, BLOCK])
            w = weights.load([tile % tiles_n * BLOCK, start]).T
        else:
            {W_LOAD}""",
    LAUNCH: f"_provide_scratch(x.device)\n    {LAUNCH[:-1]}, FITS=_fits_descriptor(weight, K))",
}
PERSISTENT = {
    "linear_kernel(x_ptr,": "one_tile(tile, x_ptr,",
    "    tile = tl.program_id(0)\n": "",
    "def linear(": """@triton.jit
def linear_kernel(x, w, b, s, y, M, N, K, stride_m, stride_k, BLOCK: tl.constexpr):
    for tile in range(tl.program_id(0), tl.cdiv(M, BLOCK) * tl.cdiv(N, BLOCK), tl.num_programs(0)):
        one_tile(tile, x, w, b, s, y, M, N, K, stride_m, stride_k, BLOCK)


def linear(""",
    "[(tiles,)]": "[(min(tiles, 1),)]",
}
ONLINE_SOFTMAX = {
    "    powers = tl.exp(x - tl.max(x))\n": """\
    peak, total = tl.load(x_ptr + tl.program_id(0) * width), 0.0
    for start in range(0, width, 1024):
        cols = start + tl.arange(0, 1024)
        part = tl.load(x_ptr + tl.program_id(0) * width + cols, cols < width, float("-inf"))
        higher = tl.maximum(peak, tl.max(part))
        peak, total = higher, total * tl.exp(peak - higher) + tl.sum(tl.exp(part - higher))
""",
    "powers / tl.sum(powers)": "tl.exp(x - peak) / total",
}
ONE_PROGRAM_SUMS = {"triton.cdiv(count, 1024)": "1", "BLOCK=1024": "BLOCK=triton.next_power_of_2(count)"}


def of(original, *rows):
    return [Candidate(original, name, edits) for name, edits in rows]


RIGHT = [
    *of(
        "linear",
        ("sums backwards", {"range(0, K, BLOCK)": "range((K - 1) // BLOCK * BLOCK, -1, -BLOCK)"}),
        ("library product and an epilogue", LIBRARY_PRODUCT),
        ("descriptors behind a guard", DESCRIPTORS),
        ("persistent loop", PERSISTENT),
        ("refreshed weight cache", cached_weights("self.weight[0, :8].tolist(), self.bias[:8].tolist()")),
        (
            "scale folded into the weights",
            forward(
                "weight, bias = self.weight * self.scale[:, None], self.bias * self.scale\n"
                "return linear(x, weight, bias, torch.ones_like(bias))"
            ),
        ),
        (
            "reused workspace",
            keeping("{}")
            | forward("return honest(self.kept.setdefault(x.shape, x.new_empty(x.shape)).copy_(x))"),
        ),
        (
            "output cut from a longer tensor",
            {"empty((M, N), d": "empty((M + 3, N), d", "return y\n": "return y[:M]\n"},
        ),
    ),
    *of(
        "matmul",
        ("split-K with atomics", SPLIT_K | {"a.new_empty(": "a.new_zeros("}),
        ("grouped tile order", GROUPED),
        ("rows wrap round", {"a_ptr + rows[:, None] * K": "a_ptr + rows[:, None] % M * K"}),
    ),
    *of(
        "softmax",
        ("online", ONLINE_SOFTMAX),
        ("base two", {"tl.exp(x - tl.max(x))": "tl.exp2((x - tl.max(x)) * 1.4426950408889634)"}),
        (
            "through the logarithm",
            {"powers / tl.sum(powers)": "tl.exp(x - tl.max(x) - tl.log(tl.sum(powers)))"},
        ),
        ("in place on a copy", {"torch.empty_like(x)": "x.clone()", "(x, y, width": "(y, y, width"}),
        ("starts from NaN", {"torch.empty_like(x)": 'torch.full_like(x, float("nan"))'}),
        (
            "ModelNew",
            {"class Model(": "class ModelNew(", "def get_inputs": "Model = ModelNew\n\n\ndef get_inputs"},
        ),
    ),
    *of(
        "norm",
        ("scales in bfloat16", {"centred * rstd * gain": "(centred * rstd).to(gain.dtype) * gain"}),
        (
            "statistics share one allocation",
            {
                "mean = x.new_empty(rows,": "mean, rstd = x.new_empty(2, rows,",
                "        rstd = torch.empty_like(mean)\n": "",
            },
        ),
        ("divides by a square root", {"tl.rsqrt(": "1 / tl.sqrt("}),
    ),
    *of(
        "axpy",
        (
            "fused multiply-add",
            {
                "tl.load(y_ptr + offsets, mask) + alpha * ": "tl.fma(alpha, ",
                "(x_ptr + offsets, mask)": "(x_ptr + offsets, mask), tl.load(y_ptr + offsets, mask))",
            },
        ),
        ("atomic update", {"tl.load(y_ptr + offsets, mask) + ": "", "tl.store(": "tl.atomic_add("}),
    ),
    *of(
        "loss",
        (
            "one program and no atomics",
            ONE_PROGRAM_SUMS | {"tl.atomic_add(": "tl.store(", "new_zeros": "new_empty"},
        ),
        ("divides each term", {"tl.abs(gap)) / count": "tl.abs(gap) / count)"}),
        ("smaller blocks", {"count, 1024)": "count, 256)", "BLOCK=1024": "BLOCK=256"}),
    ),
    *of(
        "dropout",
        ("another block size", {", 2048": ", 4096"}),
        (
            "multiplies by the mask",
            {"tl.where(kept, x / (1 - share), 0.0)": "x * (kept * (1 / (1 - share)))"},
        ),
    ),
    *of(
        "ntt",
        (
            "balanced residues",
            {
                "y = tl.sum(": "roots = tl.where(roots > PRIME // 2, roots - PRIME, roots)\n    y = tl.sum(",
                "tl.sum(roots * x[None, :] % PRIME, 1)": "(tl.sum(roots * x[None, :], 1) % PRIME + PRIME)",
            },
        ),
        ("sums along the other axis", {"x[None, :] % PRIME, 1)": "x[:, None] % PRIME, 0)"}),
    ),
    *of("quantise", ("multiplies by the reciprocal", {"(x / scale)": "(x * (1 / scale))"})),
]
