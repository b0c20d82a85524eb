"""The functions that a result carries with it, and the Triton for each pointwise operation."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from xeforge.graph.sizes import Names, words
from xeforge.source import snippets
from xeforge.source.snippets import Snippet

SAMPLES = 2048

POINTWISE = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "square": "{0} * {0}",
    "cube": "{0} * {0} * {0}",
    "reciprocal": "1.0 / {0}",
    "maximum": "_maximum({0}, {1})",
    "minimum": "_minimum({0}, {1})",
    "relu": "_maximum({0}, 0.0)",
    "leaky_relu": "tl.where({0} > 0.0, {0}, {0} * {1})",
    "silu": "{0} / (1.0 + tl.exp(-{0}))",
    "where": "tl.where({0}, {1}, {2})",
    "floor_divide": "({0} - _remainder({0}, {1})) // {1}",
    "remainder": "_remainder({0}, {1})",
    "elu": "_elu({0}, {1})",
    "to_float16": "tl.cast({0}, tl.float16).to(tl.float32)",
    "to_bfloat16": "_to_bfloat16({0})",
    **{op: f"tl.{op}({{0}})" for op in ("abs", "sqrt", "rsqrt", "sin", "cos", "erf", "sigmoid")},
    **{op: f"tl.{op}({{0}})" for op in ("exp", "exp2", "log", "log2")},
    **{op: f"_{op}({{0}})" for op in ("expm1", "log1p")},
    **{op: f"_{op}({{0}})" for op in ("tanh", "mish", "softplus", "tanh_softplus", "gelu", "gelu_tanh")},
}
# Where only 16-bit values come of them. tl.exp and division each spend most of their time on subnormals.
COARSE = {
    "exp": "_exp({0})",
    "sigmoid": "_sigmoid_16bit({0})",
    "silu": "{0} * _sigmoid_16bit({0})",
    "tanh": "_tanh_16bit({0})",
    "tanh_softplus": "_tanh_softplus_16bit({0})",
    "mish": "{0} * _tanh_softplus_16bit({0})",
    "gelu": "_gelu_16bit({0})",
}
COMPARE = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
LOGIC = {"and": "&", "or": "|", "xor": "^"}
# For each kind of fold: how to join two values, and how to fold an axis of a tile.
JOIN = {
    "sum": "{0} + {1}",
    "peak": "tl.maximum({0}, {1})",
    "max": "_maximum({0}, {1})",
    "min": "_minimum({0}, {1})",
    "logsumexp": "_logaddexp({0}, {1})",
}
FOLD = {
    "sum": "tl.sum({0}, {1}, keep_dims=True)",
    "peak": "tl.max({0}, {1}, keep_dims=True)",
    "max": "_max({0}, {1})",
    "min": "-_max(-{0}, {1})",
    "logsumexp": "_logsumexp({0}, {1})",
}

_DEVICE_FUNCTIONS = f'''
def _maximum(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)

def _minimum(a, b):
    return tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL)

def _max(x, axis: tl.constexpr):
    """tl.max skips NaN, where PyTorch returns it."""
    return tl.max(x, axis, keep_dims=True) + tl.sum(tl.where(x != x, x, 0.0), axis, keep_dims=True)

def _exp(x):
    return tl.exp2(x * 1.4426950408889634)

def _logsumexp(x, axis: tl.constexpr):
    peak = tl.max(x, axis, keep_dims=True)
    peak = tl.where(tl.abs(peak) == float("inf"), 0.0, peak)
    return peak + tl.log(tl.sum(_exp(x - peak), axis, keep_dims=True))

def _logaddexp(a, b):
    peak = tl.maximum(a, b)
    peak = tl.where(tl.abs(peak) == float("inf"), 0.0, peak)
    return peak + tl.log(tl.exp(a - peak) + tl.exp(b - peak))

def _remainder(a, b):
    """With the divisor's sign, as in PyTorch."""
    return (a % b + b) % b

def _to_bfloat16(x):
    """To the nearest, and on a tie to the even one. The interpreter's own cast cuts digits off."""
    bits = tl.cast(x, tl.float32).to(tl.int32, bitcast=True)
    nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16
    return tl.where(x == x, nearest.to(tl.float32, bitcast=True), x)

def _grouped(x, size: tl.constexpr):
    return tl.reshape(x, [x.shape[0], x.shape[1] // size, size])

def _spread(x, size: tl.constexpr):
    """Give each column its group's value."""
    x = tl.broadcast_to(x, [x.shape[0], x.shape[1], size])
    return tl.reshape(x, [x.shape[0], x.shape[1] * size])

def _peak(x, axis: tl.constexpr, interpreted: tl.constexpr):
    """As _max, in one pass. The interpreter would take that an element at a time."""
    if interpreted:
        return _max(x, axis)
    else:
        return tl.reduce(x, axis, _maximum, keep_dims=True)

def _trough(x, axis: tl.constexpr, interpreted: tl.constexpr):
    if interpreted:
        return -_max(-x, axis)
    else:
        return tl.reduce(x, axis, _minimum, keep_dims=True)

def _stacked(x, size: tl.constexpr):
    return tl.reshape(x, [x.shape[0], size, x.shape[1] // size])

def _moments(count, total, scatter, x, inside):
    """Welford's update by a tile's columns. Squares are taken near the mean, so a large one costs nothing."""
    more = tl.sum(inside.to(tl.float32))
    centre = total / tl.maximum(count, 1.0)
    if count == 0.0:
        centre = tl.sum(tl.where(inside[None, :], x, 0.0), 1, keep_dims=True) / tl.maximum(more, 1.0)
    gaps = tl.where(inside[None, :], x - centre, 0.0)
    shift, squares = tl.sum(gaps, 1, keep_dims=True), tl.sum(gaps * gaps, 1, keep_dims=True)
    squares -= shift * (shift / tl.maximum(count + more, 1.0))
    return count + more, total + (centre * more + shift), scatter + _maximum(squares, 0.0)

def _filter_rows(cell: tl.constexpr, channels: tl.constexpr, run: tl.constexpr):
    """A run of channels for each of the cell's members in turn, and then the next run."""
    index = tl.arange(0, cell * channels)
    return index // run % cell * channels + index // (run * cell) * run + index % run

def _by_channel(acc, cell: tl.constexpr, run: tl.constexpr):
    """From [cells, runs * members * channels of a run] to [channels, cells * members]."""
    x = tl.permute(tl.reshape(acc, [acc.shape[0], acc.shape[1] // (cell * run), cell, run]), (1, 3, 0, 2))
    return tl.reshape(x, [acc.shape[1] // cell, acc.shape[0] * cell])

def _staggered(index, phase, split: tl.constexpr, cell: tl.constexpr):
    """From a position among the cells of one phase to one among all."""
    if split > 1:
        index = (index // cell * split + phase) * cell + index % cell
    return index

def _tanh(x):
    """A series near zero, where the exponential form cancels."""
    square = x * x
    near = x + x * square * (-1 / 3 + square * (2 / 15 - square * (17 / 315)))
    far = 1.0 - 2.0 / (tl.exp(2.0 * x) + 1.0)
    return tl.where(square < 0.0625, near, far)

def _mish(x):
    """tanh(softplus(x)) is n / (n + 2), so one exponential serves."""
    e = tl.exp(tl.minimum(x, 20.0))
    n = e * (e + 2.0)
    return x * (n / (n + 2.0))

def _tanh_softplus(x):
    e = tl.exp(_minimum(x, 20.0))
    n = e * (e + 2.0)
    return n / (n + 2.0)

def _softplus(x):
    e = tl.exp(-tl.abs(x))
    series = e * (1.0 - e * (1 / 2 - e * (1 / 3 - e * (1 / 4 - e * (1 / 5)))))
    return _maximum(x, 0.0) + tl.where(e < 0.0625, series, tl.log(1.0 + e))

def _expm1(x):
    series = x * (1.0 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    return tl.where(tl.abs(x) < 0.125, series, tl.exp(x) - 1.0)

def _log1p(x):
    series = x * (1.0 - x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5)))))
    return tl.where(tl.abs(x) < 0.0625, series, tl.log(1.0 + x))

def _elu(x, alpha):
    series = x * (1.0 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    return tl.where(x > 0.0, x, alpha * tl.where(x > -0.125, series, tl.exp(x) - 1.0))

def _gelu(x):
    return 0.5 * x * (1.0 + tl.erf(x * 0.7071067811865476))

def _gelu_tanh(x):
    return x * tl.sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x))

def _sigmoid_16bit(x):
    root = tl.rsqrt(1.0 + tl.exp2(x * -1.4426950408889634))
    return root * root

def _tanh_16bit(x):
    """sinh / sqrt(1 + sinh^2), which damps the polynomial's error to 1.4e-5 of the result."""
    x = _minimum(_maximum(x, -10.0), 10.0)
    square = x * x
    sinh = x * (1.0 + square * (0.16676992 + square * (0.008182025 + square * 0.00024314964)))
    return sinh * tl.rsqrt(1.0 + sinh * sinh)

def _tanh_softplus_16bit(x):
    e = _exp(_minimum(x, 20.0))
    n = e * (e + 2.0)
    root = tl.rsqrt(n + 2.0)
    return n * root * root

def _gelu_16bit(x):
    """GELU to well within 16-bit rounding: the polynomial fits log2 of the normal tail."""
    a = tl.minimum(tl.abs(x), 6.0)
    high = -0.05243594 + a * (0.007642517 + a * (-0.0006833893 + a * 2.730159e-05))
    tail = tl.exp2(-1.0 + a * (-1.150898 + a * (-0.4597083 + a * high)))
    return _maximum(x, 0.0) - a * tail

def _sample(pointer, count):
    """Scattered elements of a weight; all of them, if it has at most {SAMPLES}."""
    return tl.load(pointer + tl.arange(0, {SAMPLES}).to(tl.int64) * 2654435761 % count).to(tl.float32)
'''

KEPT = Snippet(
    "_kept",
    ("torch",),
    f'''\
def _kept(cache, name, weights, settings, shape, dtype):
    """A term of the weights, and each program's samples of the weights that it was built from.

    New samples are NaN, which equals nothing, so the kernel then builds the term.
    """
    key = [settings]
    for weight in weights:
        key += weight.data_ptr(), weight.stride(), weight.device, weight.is_inference() or weight._version
    if name not in cache or cache[name][0] != key:
        device = weights[0].device
        size = (_core_count(device), len(weights), {SAMPLES})
        samples = torch.full(size, torch.nan, dtype=torch.float32, device=device)
        cache[name] = key, torch.empty(shape, dtype=dtype, device=device), samples
    return cache[name][1:]
''',
)

MATRIX_FITS = Snippet(
    "_matrix_fits_descriptor",
    (),
    '''\
def _matrix_fits_descriptor(matrix):
    """Its rows must not overlap, as those from `unfold` do."""
    return matrix.size(1) <= matrix.stride(0) and _fits_descriptor(matrix, *matrix.stride())
''',
)

HEADS_FIT = Snippet(
    "_heads_fit_descriptors",
    (),
    '''\
def _heads_fit_descriptors(tensor):
    """Each head must start on a 16-byte boundary of its own."""
    head = tensor.as_strided(tensor.shape[-2:], tensor.stride()[-2:])
    aligned = all(stride and stride * tensor.element_size() % 16 == 0 for stride in tensor.stride()[:-2])
    return aligned and _matrix_fits_descriptor(head)
''',
)

TILES_OF = Snippet(
    "_tiles_of",
    (),
    '''\
def _tiles_of(pointer, rows, columns):
    """A heuristic that describes one head's tiles. NVIDIA GPUs are slow to do so inside a kernel."""
    from triton.tools.tensor_descriptor import TensorDescriptor

    def describe(meta):
        block = [1] * (meta[pointer].dim() - 2) + [meta[rows], meta[columns]]
        return TensorDescriptor.from_tensor(meta[pointer], block) if meta["DESCRIPTORS"] else None

    return describe
''',
)

ROWS_OF = Snippet(
    "_rows_of",
    (),
    '''\
def _rows_of(buffer, width, height, step, length):
    """A descriptor for tiles of rows that are `step` apart, and may overlap."""
    from triton.tools.tensor_descriptor import TensorDescriptor

    rows = (buffer.numel() - length) // step + 1
    return TensorDescriptor(buffer, [rows, length], [step, 1], [height, width])
''',
)

COUNT_TILES = Snippet(
    "_count_tiles",
    (),
    """\
def _count_tiles(meta, m, n):
    return -(-m // meta["BLOCK_M"]) * -(-n // meta["BLOCK_N"])
""",
)

COUNT_PROGRAMS = Snippet(
    "_count_programs",
    (),
    '''\
def _count_programs(meta, m, n, device):
    """Two to a core when tiles are small, so that one's epilogue overlaps the other's products."""
    per_core = 2 if meta["BLOCK_M"] * meta["BLOCK_N"] <= 128 * 128 else 1
    return min(_count_tiles(meta, m, n), per_core * _core_count(device))
''',
)

LIMIT_PROGRAMS = Snippet(
    "_limit_programs",
    (),
    '''\
def _limit_programs(per_core, device, unit, tiles):
    """A multiple of `unit`. With no limit for each core, every tile has its own program."""
    return min(tiles, max(per_core * _core_count(device) // unit, 1) * unit) if per_core else tiles
''',
)


def _device_functions() -> Iterable[Snippet]:
    for body in _DEVICE_FUNCTIONS.split("\ndef ")[1:]:
        yield Snippet(body.partition("(")[0], ("triton", "tl"), f"@triton.jit\ndef {body.rstrip()}\n")


SHARED = (snippets.TUNED_FOR, snippets.CORE_COUNT, snippets.FITS_DESCRIPTOR, snippets.PROVIDE_SCRATCH)
HELPERS = {
    snippet.name: snippet
    for snippet in (
        *SHARED,
        KEPT,
        MATRIX_FITS,
        HEADS_FIT,
        TILES_OF,
        ROWS_OF,
        COUNT_TILES,
        COUNT_PROGRAMS,
        LIMIT_PROGRAMS,
        *_device_functions(),
    )
}


@dataclass
class Helpers:
    """The helpers that one result uses, under names that its file leaves free."""

    names: Names
    used: dict[str, str] = field(default_factory=dict)
    definitions: list[str] = field(default_factory=list)
    imports: set[str] = field(default_factory=set)

    def link(self, template: str) -> str:
        """Our own code, with the helpers that it calls renamed and noted. Fill in users' names afterwards."""
        for name in words(template):
            if name in HELPERS and name not in self.used:
                self._add(HELPERS[name])
        return re.sub(r"(?<![\w.])_\w+(?=[(,])", lambda call: self.used.get(call[0], call[0]), template)

    def _add(self, snippet: Snippet) -> None:
        self.used[snippet.name] = self.names.new(snippet.name)
        self.definitions.append(self.link(snippet.code))
        self.imports.update(snippet.imports)
