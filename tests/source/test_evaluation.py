import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xeforge.source.affine import block_of
from xeforge.source.evaluation import analyse
from xeforge.source.file import SourceFile
from xeforge.source.padding import is_discarded
from xeforge.source.spelling import Speller

START = """\
import triton
import triton.language as T

@triton.jit
def lanes(size):
    return T.arange(0, size)

@triton.jit
def kernel(p, q, M, N, s, B: T.constexpr, C: T.constexpr):
    i = T.program_id(0) * B + T.arange(0, B)
    j = lanes(C)
"""


def flow_of(body):
    file = SourceFile(START + textwrap.indent(textwrap.dedent(body), "    ") + "\n")
    return file, analyse(file, file.kernels["kernel"])


def layout(body):
    """The last load's pointer, and the start, stride and extent of each axis."""
    file, flow = flow_of(body)
    load = flow.loads[-1]
    spell = Speller(flow.scopes[file.statement_of(load.call)], "T").spell
    if (block := block_of(load)) is None:
        return None
    axes = [
        (spell(each.start), spell(each.stride), each.extent and spell(each.extent)) for each in block.spans
    ]
    return load.pointer, *axes


ROWS = ("T.program_id(0) * B", "s", "M")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("T.load(p + i * s, i < M)", ("p", ROWS)),
        ("T.load(s * i.to(T.int64) + q, mask=M - 1 >= i)", ("q", ROWS)),
        ("T.load(p + T.max_contiguous(i % M, B) * s)", ("p", ROWS)),
        ("T.load(p + i[:, None] * s + j[None, :], (i < M)[:, None])", ("p", ROWS, ("0", "1", None))),
        ("T.load(T.trans(p + i[:, None] * s + j[None, :]), i < M)", ("p", ("0", "1", None), ROWS)),
        ("T.load(p + j, (j < M) & (j < N))", ("p", ("0", "1", "T.minimum(M, N)"))),
        ("for k in range(0, N, C):\n    T.load(p + j, j < N - k)\n    p += C", ("p", ("k", "1", "N"))),
        ("d = T.make_tensor_descriptor(q, [M, N], [s, 1], [B, C])\nd.load([T.program_id(0) * B, 0])",
         ("q", ROWS, ("0", "1", "N"))),
        ("T.load(p + i // 2)", None),
        ("T.load(p + i, (i < M) | (i < N))", None),
        ("T.load(p + T.load(q + i))", None),
        ("for k in range(N):\n    T.load(p + i)\n    i *= 2", None),
        ("if M > N:\n    i += 1\nT.load(p + i)", None),
    ],
)  # fmt: skip
def test_an_access_is_seen_as_a_block(body, expected):
    assert layout(body) == expected


def test_pointers_that_nested_loops_move_add_up():
    body = """
        for a in range(M):
            r = p + j
            n = 0
            while n < N:
                T.load(r, n + j < N)
                r += C
                n += C
            p += s
    """
    file, flow = flow_of(body)
    [load] = flow.loads
    scope = flow.scopes[file.statement_of(load.call)]
    assert layout(body) == ("p", ("n", "1", "N"))
    assert Speller(scope).spell(block_of(load).base) == "p"
    assert Speller(scope).spell(load.offset.keeping(lambda term: not term.lanes)) in (
        "a * s + n",
        "n + a * s",
    )
    assert [Speller(scope).spell(loop.rounds) for loop in load.loops] == ["M", "tl.cdiv(N, C)"]


def test_a_call_that_cannot_be_followed_is_admitted():
    assert flow_of("T.store(p + i, T.load(q + i))")[1].complete
    assert not flow_of("elsewhere(p)")[1].complete


@pytest.mark.parametrize(
    ("use", "discarded"),
    [
        ("T.store(q + i, T.sum(x, 1), i < M)", True),
        ("T.store(q + j, T.sum(T.where(i[:, None] < M, x, 0.0), 0))", True),
        ("T.atomic_add(q + i[None, :] + j[:, None], T.exp(x).T, i[None, :] < M)", True),
        ("T.store(q + i, T.sum(x, 1), i < N)", False),
        ("T.store(q + j, T.sum(x, 0))", False),
        ("T.store(q + i, T.sum(T.cumsum(x, 0, reverse=True), 1), i < M)", False),
        ("T.store(q + j[:, None] + j[None, :], T.dot(x.T, x))", False),
        ("y = x * 0.5\nfor _ in range(N):\n    T.store(q + i, T.sum(y, 1))\n    y = x", False),
        ("if T.max(x) > 0:\n    T.store(q, 1)", False),
    ],
)
def test_lanes_past_the_end_are_followed_to_the_writes(use, discarded):
    _, flow = flow_of("x = T.load(p + (i % M)[:, None] * s + j[None, :])\n" + use)
    rows = block_of(flow.loads[0]).spans[0]
    assert is_discarded(flow, flow.loads[0], rows, rows.extent) is discarded


def formulas(parts):
    arithmetic = st.builds("({} {} {})".format, parts, st.sampled_from("+-*"), parts)
    division = st.builds(
        "(({0}) * ({0}) {1} {2})".format, parts, st.sampled_from(["//", "%"]), st.sampled_from("BC")
    )
    return arithmetic | division | st.builds("(({0} * {0} + B - 1) // B)".format, parts)


FORMULAS = st.recursive(st.sampled_from(["M", "N", "B", "1", "3"]), formulas, max_leaves=4)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(FORMULAS, FORMULAS, st.integers(1, 50), st.integers(1, 50))
def test_values_and_their_spelling_agree_with_python(first, second, m, n):
    _, flow = flow_of(f"u = {first}\nv = u * s + {second}\nT.load(p + v)")
    scope = flow.scopes[flow.kernel.body[-1]]
    numbers = {"M": m, "N": n, "B": 4, "C": 7, "s": 5}
    numbers["u"] = eval(first, dict(numbers))
    expected = eval(f"u * s + {second}", dict(numbers))
    assert scope["v"].evaluate(numbers) == expected
    text = Speller({name: value for name, value in scope.items() if name != "v"}, "triton").spell(scope["v"])
    assert eval(text.replace("triton.", ""), numbers | {"cdiv": lambda a, b: (a + b - 1) // b}) == expected
