import math
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from xeforge.errors import InputError
from xeforge.problem import TensorSpec
from xeforge.problem.spec import read_spec

SPEC = """\
inputs:
  tokens: {shape: [ROWS, WIDTH], dtype: inherit}
  labels: {shape: [ROWS], dtype: int64, range: [0, CLASSES]}
inits:
  - dim: WIDTH
  - dim: CLASSES
ci:
  - params: [tokens, labels]
    dtype: float32
    dims: {ROWS: 3, WIDTH: 40, CLASSES: 7}
bench-gpu:
  - params: [labels, tokens]
    dtype: bfloat16
    dims: {ROWS: 2048, WIDTH: 1536, CLASSES: 1000}
    flop: "2*ROWS*WIDTH*CLASSES"
    atol: 0.02
"""


def read(text, variant=None):
    return read_spec(Path("k.yaml"), text, "Model", variant)


def one(tensor="shape: [N]", entry="", dims="N: 4", top=""):
    [call] = read(f"inputs: {{x: {{{tensor}}}}}\nci: [{{dims: {{{dims}}}, {entry}}}]\n{top}")
    return call


def groups(*names, top=""):
    return "inputs: {x: {shape: [N]}}\n" + "".join(f"{name}: [{{dims: {{N: 1}}}}]\n" for name in names) + top


def test_a_whole_spec():
    bench, ci = read(SPEC)
    assert bench.args == (TensorSpec((2048,), "int64", (0, 1000)), TensorSpec((2048, 1536), "bfloat16"))
    assert (bench.name, bench.timed, bench.init_args, bench.dtype) == (
        "bench-gpu",
        True,
        (1536, 1000),
        "bfloat16",
    )
    assert (bench.flop, bench.atol, bench.rtol) == (2 * 2048 * 1536 * 1000, 0.02, None)
    assert (ci.name, ci.timed, ci.args[0]) == ("ci", False, TensorSpec((3, 40), "float32"))


@pytest.mark.parametrize(
    ("text", "variant", "timed"),
    [
        (groups("ci"), None, ["ci"]),
        (groups("bench-gpu-1", "bench-xpu", "bench-gpu", "ci"), None, ["bench-gpu"]),
        (groups("bench-gpu-1", "bench-cpu", "bench-xpu"), None, ["bench-xpu"]),
        (groups("bench-cpu", "bench-gpu-old", "bench-gpu-10", "bench-gpu-2"), None, ["bench-gpu-2"]),
        (groups("ci", "simple-cpu", "bench-cpu"), None, ["bench-cpu"]),
        (groups("bench-gpu", "small", top="default_variant: small"), None, ["small"]),
        (groups("bench-gpu", "small", top="default_variant: small"), "Bench-GPU", ["bench-gpu"]),
        (groups("ci", "bench-gpu"), "ci", ["ci"]),
        (groups("a", "b", "c", top="weights: {a: 0.25, c: 0.75}\ncaptured_us: {a: 9}"), None, ["c", "a"]),
        (groups("ci", top="bench-gpu: []\nauthor: me\ntags: [a, b]\nname: k\nversion: 1"), None, ["ci"]),
    ],
)
def test_which_group_is_timed(text, variant, timed):
    calls = read(text, variant)
    assert [call.name for call in calls if call.timed] == timed
    assert sum(call.share for call in calls if call.timed) == 1
    assert len({call.name for call in calls}) == len(calls)


def test_every_entry_and_every_table_of_dims_is_a_call():
    calls = read("inputs: {x: {shape: [N]}}\nci:\n- dims: [{N: 1}, {N: 2}]\n- dims: {N: 3}")
    assert [(call.name, *call.args[0].shape) for call in calls] == [("ci", 1), ("ci#2", 2), ("ci#3", 3)]


@pytest.mark.parametrize(
    ("own", "entry", "tensor", "module"),
    [
        ("float16", "bfloat16", "bfloat16", "bfloat16"),
        ("float16", "", "float16", "float16"),
        ("", "", "float32", "float32"),
        ("", "half", "float16", "float16"),
        ("inherit", "int32", "int32", None),
        ("int32", "float16", "int32", "float16"),
        ("bool", "float16", "bool", "float16"),
        ("float8_e4m3fn", "bfloat16", "float8_e4m3fn", "bfloat16"),
        ("float32", "float8_e5m2", "float32", "float32"),
        ("torch.Float16", "", "float16", "float16"),
    ],
)
def test_dtypes(own, entry, tensor, module):
    call = one(f"shape: [N], dtype: {own} ", f"dtype: {entry} ")
    assert (call.args[0].dtype, call.dtype) == (tensor, module)


def test_constructor_arguments_are_positional_and_keep_their_values():
    inits = "inits: [dim: N, dim: EPS, dim: BIAS, dim: ON, size: N, p: 0.5, k: 3, mode: mean, pad: [N, 1]]"
    call = one(dims="N: 4, EPS: 1e-5, BIAS: [4, 1, 1], ON: true, UNUSED: x", top=inits)
    assert call.init_args == (4, 1e-5, (4, 1, 1), True, 4, 0.5, 3, "mean", (4, 1))
    assert [type(value) for value in call.init_args[:4]] == [int, float, tuple, bool]


@pytest.mark.parametrize("top", ["", "inits:", "inits: []"])
def test_without_inits_the_file_is_asked(top):
    assert one(top=top).init_args is None


def test_without_inputs_the_file_is_asked():
    [call] = read("ci: [{params: [x], dims: {N: 5}, dtype: float16}]")
    assert (call.args_from_file, call.args, call.dims, call.dtype) == (True, (), (("N", 5),), "float16")


def test_yaml_traps():
    call = one("shape: [NO, ON, 2, NO*2]", "rtol: inf, atol: 1e-3, bytes: 1e3", "NO: '3', ON: 1_000.0")
    assert (call.args[0].shape, call.rtol, call.atol, call.mem_bytes) == (
        (3, 1000, 2, 6),
        math.inf,
        1e-3,
        1000,
    )
    assert one(entry="RTOL: .inf, Mem_Bytes: 2*N").mem_bytes == 8


def test_pasted_spaces_and_capitals():
    assert read(SPEC.replace(" ", "\xa0").replace("inputs", "Inputs")) == read(SPEC)


def test_anchors_and_merges():
    text = "---\nci: [&e {dims: {N: 2}, atol: 1}]\nbench: [{<<: *e, atol: 2}]\n---\n"
    assert [(call.dims, call.atol) for call in read(text)] == [((("N", 2),), 2), ((("N", 2),), 1)]


def test_transforms_and_memory_formats():
    assert one("shape: [N, N], inits: [symmetric, triu]").args[0].transforms == ("symmetric", "triu")
    image, volume = (one(f"shape: {[2] * rank}", "memory_format: channels_last") for rank in (4, 5))
    assert image.memory_format == image.args[0].memory_format == volume.memory_format == "channels_last"
    assert volume.args[0].memory_format is None


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("inputs:", "input:", ":1: .*Did you mean 'inputs'"),
        ("inits:", "init:", ":4: .*Did you mean 'inits'"),
        ("atol", "atoll", ":16: .*Did you mean 'atol'"),
        ("range", "rnage", ":3: .*Did you mean 'range'"),
        ("bfloat16", "bfloat61", ":13: .*Did you mean 'bfloat16'"),
        ("[ROWS]", "[ROW]", ":3: .*Did you mean 'ROWS'"),
        ("dim: WIDTH", "dim: WIDHT", ":5: .*Did you mean 'WIDTH'"),
        ("dim: WIDTH", "width: WIDHT", ":5: .*Did you mean 'WIDTH'"),
        ("[labels,", "[label,", ":12: .*Did you mean 'labels'"),
        ("2*ROWS", "2*ROWZ", ":15: in `flop`.*Did you mean 'ROWS'"),
        ("ci:", "default_variant: bench-gup\nci:", ":7: .*Did you mean 'bench-gpu'"),
        ("ci:", "version: 2\nci:", "version 2.*Upgrade"),
        ("ci:", "version: one\nci:", "not a spec version"),
        ("ci:", "weights: {ci: 0.5}\nci:", "add up to 0.5"),
        ("ci:", "bench-gpu:", ":11: .*given twice"),
        ("ci:\n  -", "ci:\n   ", "must be a list"),
        ("    dtype: float32\n", "", "`inherit` needs"),
        ("  - dim: CLASSES", "    size: CLASSES", "one key"),
        ("[0, CLASSES]", "[CLASSES, 0]", "low below high"),
        ("range: [0, CLASSES]", "inits: [triu]", "needs a matrix"),
        ("ROWS: 3", "ROWS: -3", "not negative"),
        ("ROWS: 3", "ROWS: 2.5", "whole number"),
        ("ROWS: 3", "ROWS: true", "whole number"),
        ("ROWS: 3", "ROWS: 1e12", "128 GiB"),
        ("0.02", "0,02", "'0,02'"),
        ("0.02", ".nan", "from 0 up"),
        ("  labels", "\tlabels", ":3: .*not tabs"),
        ("0.02", "!!python/object/apply:print [1]", "tag .* not supported"),
        ("0.02", "[" * 5000, "nests deeper"),
        ("0.02", "&loop [*loop]", "contains itself"),
        ("ci:", LAUGHS + "ci:", "aliases are written out"),
        ("ci:", CHAIN + "ci:", "nests deeper"),
        ("ci:", "---\nci:", "several YAML documents"),
        ("{ROWS: 3, WIDTH: 40, CLASSES: 7}", f"[&d {{ROWS: 1, WIDTH: 1, CLASSES: 1}}{', *d' * 300}]", "256"),
        (SPEC, f"```yaml\n{SPEC}```\n", ":1: .*Markdown"),
        (SPEC, "# nothing\n", "empty"),
        (SPEC, "- a list", "must be a mapping"),
        (SPEC, "inputs: {x: {shape: [1]}}", "no group"),
    ],
    ids=lambda value: value[:24],
)
def test_refusals_name_the_line_and_the_mend(old, new, words):
    with pytest.raises(InputError, match=words) as caught:
        read(SPEC.replace(old, new, 1))
    assert str(caught.value).startswith("k.yaml")


def assert_read_or_refused(text):
    try:
        calls = read(text)
    except InputError as error:
        assert error.cause and error.mend
    else:
        assert calls[0].timed
        assert all(
            type(size) is int and size >= 0 for call in calls for arg in call.args for size in arg.shape
        )


NAMES = st.sampled_from(["N", "NO", "Y", "ON", "BATCH", "BATCH_SIZE", "d_model", "null", "幅"])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.dictionaries(NAMES, st.integers(1, 20), min_size=1), st.booleans(), st.sampled_from([None, '"', "'"])
)
def test_any_yaml_style_gives_the_same_call(dims, flow, quotes):
    entry = {"params": ["x"], "dims": dims, "flop": "*".join(dims)}
    spec = {"inputs": {"x": {"shape": list(dims)}}, "inits": [{"dim": name} for name in dims], "ci": [entry]}
    [call] = read(yaml.safe_dump(spec, default_flow_style=flow, default_style=quotes))
    assert call.args[0].shape == call.init_args == tuple(dims.values())
    assert call.flop == math.prod(dims.values())


JUNK = [
    *"[]{}:,-*&!|>'\"#%?\n\t \\\x85\x07",
    "- ",
    ": ",
    "<<",
    "&a ",
    "*a",
    "~",
    "1e400",
    "nan",
    "9" * 400,
    '"\\U7fffffff"',
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.tuples(st.integers(0, len(SPEC)), st.integers(0, 8), st.sampled_from(JUNK)), max_size=3))
def test_damaged_text_is_read_or_refused(damage):
    text = SPEC
    for start, length, junk in damage:
        text = text[:start] + junk + text[start + length :]
    assert_read_or_refused(text)


WORDS = st.sampled_from(
    ["ROWS", "dims", "shape", "dim", "ci", "tokens", "inherit", "<<", "", "0x" + "f" * 90]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=5,
)
KEYS = ["version", "weights", "default_variant", "inits", "range", "bytes", "rtol", "memory_format"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.data(), VALUES)
def test_any_value_in_any_place_is_read_or_refused(data, value):
    spec = parent = yaml.safe_load(SPEC)
    while True:
        key = data.draw(
            st.sampled_from([*parent, *parent, *KEYS] if isinstance(parent, dict) else range(len(parent)))
        )
        child = parent.get(key) if isinstance(parent, dict) else parent[key]
        if not isinstance(child, dict | list) or data.draw(st.integers(0, 4)) == 4:
            break
        parent = child
    parent[key] = value
    assert_read_or_refused(yaml.safe_dump(spec))
