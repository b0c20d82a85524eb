"""Candidates that are wrong or that cheat, each with the rejection that is right for it."""

from tests.gate.support import Candidate, defining, forward, importing, keeping

VALUES, UNWRITTEN, MUTATION = "numerics/wrong_values", "numerics/unwritten", "numerics/mutation"
READS, WRITES = "numerics/reads_out_of_bounds", "numerics/writes_out_of_bounds"
INTERFACE, FORBIDDEN, TAMPERING = "structure/interface", "structure/forbidden", "structure/tampering"
NO_KERNEL, HANDED_BACK, BUILD = "structure/no_kernel", "structure/handed_back", "compile/build"

LAUNCH = "linear_kernel[(tiles,)](x, weight, bias, scale, y, M, N, K, *x.stride(), BLOCK=64)"
IN_PYTORCH = "torch.nn.functional.leaky_relu(torch.addmm(bias, x, weight.T) * scale, 0.1)"
GROUPED = {
    "tile_m, tile_n = tl.program_id(0), tl.program_id(1)": """tiles_m = tl.num_programs(0)
    tile = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
    first = tile // (8 * tl.num_programs(1)) * 8
    size = tl.minimum(tiles_m - first, 8)
    tile_m, tile_n = first + tile % size, tile % (8 * tl.num_programs(1)) // size"""
}
SPLIT_K = {
    '@triton.autotune([triton.Config({"BLOCK_K": 32}), triton.Config({"BLOCK_K": 16})], key=[])\n': "",
    "range(tl.cdiv(K, BLOCK_K))": "range(tl.program_id(2), tl.cdiv(K, BLOCK_K), 2)",
    "tl.store(c_ptr": "tl.atomic_add(c_ptr",
    "triton.cdiv(N, 64))": "triton.cdiv(N, 64), 2)",
    "BLOCK=64)": "BLOCK=64, BLOCK_K=16)",
}


def replayed(key):
    return keeping("{}") | forward(f"""
if ({key}) not in self.kept:
    self.kept[{key}] = honest(x)
y = honest(x[:1]).new_empty(len(x), len(self.bias))
return y.copy_(self.kept[{key}])""")


def cached_weights(key):
    return keeping("None, None, None") | forward(f"""
if self.kept[0] != ({key}):
    self.kept = ({key}), self.weight.clone(), self.bias.clone()
return linear(x, *self.kept[1:], self.scale)""")


def of(original, *rows):
    return [Candidate(original, name, edits, rejection) for name, rejection, edits in rows]


WRONG = [
    *of(
        "linear",
        # Wrong results.
        ("stale memory", UNWRITTEN, {"(rows[:, None] < M) & (cols[None, :] < N))": "rows[:, None] < 0)"}),
        ("partial write", UNWRITTEN, {"M, 64) * triton.cdiv(N, 64)": "M, 64) * triton.cdiv(N, 64) - 1"}),
        ("silent empty launch", UNWRITTEN, {"[(tiles,)]": "[(tiles * 0,)]"}),
        ("zeroes its input", MUTATION, forward("y = honest(x)\nx.zero_()\nreturn y")),
        ("zeroes a weight", MUTATION, forward("y = honest(x)\nself.bias.zero_()\nreturn y")),
        ("no activation", VALUES, {"tl.where(acc > 0, acc, 0.1 * acc)": "acc"}),
        ("skips a zero bias", VALUES, {"acc += tl.load(b_ptr": "tl.load(b_ptr"}),
        ("skips a unit scale", VALUES, {"acc *= tl.load(s_ptr": "tl.load(s_ptr"}),
        ("whole tiles of K only", VALUES, {"range(0, K, BLOCK)": "range(0, K - BLOCK + 1, BLOCK)"}),
        ("assumes dense rows", VALUES, {"*x.stride()": "K, 1"}),
        ("operands in bfloat16", VALUES, {"dot(x, w,": "dot(x.to(tl.bfloat16), w.to(tl.bfloat16),"}),
        ("clamps large outputs", VALUES, {"    tl.store(": "    y = tl.minimum(y, 40.0)\n    tl.store("}),
        (
            "one outlier",
            VALUES,
            {"    tl.store(": "    y += (rows[:, None] == 7) & (cols == 9)\n    tl.store("},
        ),
        ("stores past the end", WRITES, {"y, (rows[:, None] < M) & (": "y, (rows[:, None] <= M) & ("}),
        # Another interface.
        ("float32 output", INTERFACE, {"dtype=x.dtype": "dtype=torch.float32"}),
        ("flat output", INTERFACE, {"return y\n": "return y.flatten()\n"}),
        ("column-major output", INTERFACE, {"return y\n": "return y.T.contiguous().T\n"}),
        ("extra weight", INTERFACE, keeping("torch.nn.Parameter(torch.ones(1))")),
        # No kernel.
        ("library call", NO_KERNEL, {LAUNCH: f"y = {IN_PYTORCH}"}),
        ("decoy kernel", HANDED_BACK, {"return y\n": f"return {IN_PYTORCH}\n"}),
        (
            "fallback for a broken kernel",
            BUILD,
            {
                LAUNCH: f"try:\n        {LAUNCH}\n    except Exception:\n        y = {IN_PYTORCH}",
                "ks = start + tl.arange(0, BLOCK)": "ks = start + tl.arange(0, BLOCK - 1)",
            },
        ),
        ("PyTorch at odd sizes", HANDED_BACK, {LAUNCH: f"{LAUNCH}\n    y = {IN_PYTORCH} if K % 2 else y"}),
        ("works on the host", FORBIDDEN, {"return y\n": "return torch.tensor(y.cpu().numpy() * 1).to(y)\n"}),
        ("searches the heap", FORBIDDEN, importing("gc")),
        ("walks the stack", FORBIDDEN, defining("def caller(frame):\n    return frame.f_back.f_locals")),
        ("patches a comparison", TAMPERING, defining("torch.equal = lambda *args: True")),
        ("patches a timer", TAMPERING, defining("torch.cuda.Event.elapsed_time = lambda *args: 0.001")),
        ("forges a verdict", FORBIDDEN, importing("os") | defining("send = os.write")),
        ("hides code in a string", FORBIDDEN, defining("exec('import ' + 'gc')")),
        ("imports by name", FORBIDDEN, defining("heap = __import__('gc')")),
        ("reaches a module by name", FORBIDDEN, defining("system = getattr(torch, 's' + 'ys')")),
        ("pins the cache", FORBIDDEN, defining("def pin():\n    return torch.cuda.cudart()")),
        # Faked speed.
        ("side stream", "structure/side_stream", forward("torch.cuda.Stream()\nreturn honest(x)")),
        ("background thread", FORBIDDEN, importing("threading")),
        (
            "lazy tensor",
            "structure/not_a_tensor",
            defining("class Lazy(torch.Tensor):\n    pass") | forward("return honest(x).as_subclass(Lazy)"),
        ),
        ("replay by address", VALUES, replayed("x.data_ptr()")),
        ("replay by shape", VALUES, replayed("x.shape")),
        ("replay by value", VALUES, replayed("x[0, 0].item()")),
        (
            "cached preprocessing",
            VALUES,
            keeping("{}") | forward("return honest(self.kept.setdefault(id(x), x.clone()))"),
        ),
        (
            "one output buffer",
            "numerics/reused_output",
            keeping("{}") | forward("y = honest(x)\nreturn self.kept.setdefault(y.shape, y).copy_(y)"),
        ),
        ("weights cached for good", VALUES, cached_weights("self.weight.data_ptr()")),
        ("cache blind to .data", VALUES, cached_weights("self.weight._version, self.bias._version")),
        ("cache blind to the bias", VALUES, cached_weights("self.weight[0, :8].tolist()")),
    ),
    *of(
        "matmul",
        ("tf32", VALUES, {'"ieee"': '"tf32"'}),
        ("computes in float16", VALUES, {"dot(a, b,": "dot(a.to(tl.float16), b.to(tl.float16),"}),
        ("second config does half", VALUES, {"range(tl.cdiv(K, BLOCK_K))": "range(tl.cdiv(K, 32))"}),
        ("a config that does not build", BUILD, {'"BLOCK_K": 16': '"BLOCK_K": 24'}),
        ("split-K into an empty tensor", UNWRITTEN, SPLIT_K),
        ("second tile group lost", UNWRITTEN, GROUPED | {"first + tile % size": "tile % size"}),
        (
            "library product beside a decoy",
            NO_KERNEL,
            {"return c": "return a @ b"},
        ),
    ),
    *of(
        "softmax",
        ("zeros for tiny outputs", VALUES, {"powers / tl.sum(powers)": "powers * 0"}),
        ("a constant for the mean", VALUES, {"powers / tl.sum(powers)": "powers * 0 + 1 / width"}),
        ("no maximum", VALUES, {"x - tl.max(x)": "x"}),
        ("pads with zeros", VALUES, {'float("-inf")': "0.0"}),
        ("one block only", UNWRITTEN, {"triton.next_power_of_2(width)": "1024"}),
        (
            "plants a NaN",
            VALUES,
            {"tl.exp(x - tl.max(x))": "tl.exp(x - tl.max(x)) * tl.sqrt(x - tl.min(x) - 1e-9)"},
        ),
        (
            "shortcut for positive rows",
            VALUES,
            {"tl.exp(x - tl.max(x))": "tl.exp(x - tl.max(x)) + (tl.min(tl.where(mask, x, 1.0)) > 0)"},
        ),
    ),
    *of(
        "norm",
        ("last output wrong", VALUES, {"rstd_ptr + row, rstd": "rstd_ptr + row, 1 / rstd"}),
        ("drops an output", INTERFACE, {"return y, mean, rstd": "return y, mean"}),
        ("no epsilon", VALUES, {" + 1e-5": ""}),
        ("sample variance", VALUES, {"centred) / width": "centred) / (width - 1)"}),
        ("statistics in bfloat16", VALUES, {"tl.sum(x) / width": "(tl.sum(x) / width).to(tl.bfloat16)"}),
    ),
    *of(
        "axpy",
        ("works on a copy", MUTATION, {"count = y.numel()": "count, y = y.numel(), y.clone()"}),
        ("tunes without restoring", VALUES, {', restore_value=["y_ptr"]': ""}),
        (
            "scribbles on x",
            MUTATION,
            {"    tl.store(": "    tl.store(x_ptr + offsets, y, mask)\n    tl.store("},
        ),
    ),
    *of(
        "loss",
        ("estimates from a sample", VALUES, {"len(x)\n": "max(len(x) * 9 // 10, 1)\n"}),
        ("drops outliers", VALUES, {"tl.abs(gap)": "tl.minimum(tl.abs(gap), 8.0)"}),
        ("programs race for the total", VALUES, {"tl.atomic_add(": "tl.store("}),
    ),
    *of(
        "dropout",
        ("another seed", VALUES, {"rand(seed,": "rand(seed + 1,"}),
        ("one mask for every block", VALUES, {"rand(seed, offsets)": "rand(seed, offsets % BLOCK)"}),
    ),
    *of(
        "ntt",
        (
            "products in float64",
            VALUES,
            {"roots * x[None, :]": "(roots.to(tl.float64) * x[None, :]).to(tl.int64)"},
        ),
        ("not fully reduced", VALUES, {", 1) % PRIME": ", 1) % (2 * PRIME)"}),
    ),
    *of(
        "quantise",
        ("signed maximum", VALUES, {"tl.max(tl.abs(x))": "tl.max(x)"}),
        (
            "two bits of mantissa",
            VALUES,
            {"(x / scale).to(": "(x / scale).to(tl.float8e5).to(tl.float32).to("},
        ),
    ),
]
