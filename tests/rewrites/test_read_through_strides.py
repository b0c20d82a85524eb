import pytest
import torch

from tests.rewrites.chains import MULTIPLY, PRODUCT, program
from tests.rewrites.products import changed
from tests.rewrites.support import assert_same_results, randn, rewritten, trace_of, traced
from xeforge.rewrites.read_through_strides import read_through_strides

A, B = randn(19, 21), randn(35, 21)
COPY = "b = b.t().contiguous()"
DENSE = program(PRODUCT, run=[COPY, MULTIPLY, "return c"])
STRIDED = (
    DENSE.replace("scm, scn, BM", "scm, scn, sbk, sbn, BM")
    .replace("ks[:, None] * N + cols[None, :]", "ks[:, None] * sbk + cols[None, :] * sbn")
    .replace("*c.stride()", "*c.stride(), *b.stride()")
)
IN_PLACE = changed(DENSE, "    c = torch.empty((M, N), dtype=a.dtype)\n", "").replace(
    COPY, f"c = torch.ones((32, 32))\n    {COPY}"
)


@pytest.mark.parametrize("source", [DENSE, STRIDED], ids=["new strides", "its own strides"])
def test_a_transposed_weight_is_read_where_it_lies(source):
    result = rewritten(read_through_strides, source, traced(source, A, B))
    assert "b = _within_32_bits(b.t())" in result
    assert_same_results(source, result, A, B)


@pytest.mark.parametrize(
    ("body", "is_harmless"),
    [
        ("if n > 8:\n        return 2\n    return min(n, 1)", True),
        ("B.zero_()", False),
        ("B[0] = n", False),
        ("return choose(n - 1) if n > 0 else 0", False),
    ],
)
def test_a_function_that_only_picks_a_size_may_run_in_between(body, is_harmless):
    source = changed(DENSE, COPY, f"{COPY}\n    size = choose(len(a))")
    source += f"\n\nB = torch.ones(2)\n\n\ndef choose(n):\n    {body}\n"
    assert (read_through_strides(source, traced(source, A, B)) is not None) == is_harmless


@pytest.mark.parametrize(("gap", "is_copied"), [(2**25, False), (2**26, True)])
def test_a_view_that_32_bits_cannot_span_is_still_copied(gap, is_copied):
    result = rewritten(read_through_strides, DENSE, traced(DENSE, A, B))
    [launch] = trace_of(result, A, torch.empty(35, gap, device="meta")[:, :21]).launches
    assert launch.tensors["B"].strides == ((35, 1) if is_copied else (1, gap))


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        (DENSE, COPY, "b = b.contiguous()"),
        (DENSE, COPY, f"{COPY}\n    b.mul_(2)"),
        (DENSE, COPY, "w = b\n    b = w.t().contiguous()\n    w.zero_()"),
        (DENSE, "return c", "return c, b"),
        (DENSE, "torch.empty((M, N), dtype=a.dtype)", "a"),
        (IN_PLACE, "b.t()", "c.t()"),
        (DENSE, "N = b.shape[1]", "N = b.shape[1] // 2"),
        (DENSE, "(ks[:, None] < K) & (cols[None, :] < N)", "ks[:, None] < K"),
        (STRIDED, " * sbn", ""),
        (STRIDED, "cols[None, :] * scn", "cols[None, :] * sbn"),
        (STRIDED, "ks[:, None] * sbk + cols[None, :] * sbn", "(ks[:, None] * N + cols[None, :]) * sbn"),
    ],
    ids=range(11),
)
def test_a_copy_that_is_free_or_may_matter_stays(source, old, new):
    source = changed(source, old, new)
    assert read_through_strides(source, traced(source, A, B)) is None
