import pytest

from tests.rewrites.chains import MULTIPLY, PRODUCT, program
from tests.rewrites.products import changed
from tests.rewrites.support import assert_same_results, randn, rewritten, traced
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
    assert "contiguous" not in result
    assert_same_results(source, result, A, B)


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
