import contextlib

import pytest
import torch

from tests.rewrites.block_pointer_kernels import CHUNKED, WITH_HELPERS, random_kernel
from tests.rewrites.compiling import compiled
from tests.rewrites.support import HEADER
from tests.support import load_source
from xeforge.rewrites.block_pointers import migrate_block_pointers
from xeforge.runtime.inside.block_pointers import emulation, has_block_pointers, with_block_pointers

KERNELS = {"chunked": CHUNKED, "helpers": WITH_HELPERS} | {seed: random_kernel(seed) for seed in range(5)}
MAKE = "tl.make_block_ptr(x, (n,), (s,), ({},), (4,), (0,))"


def result_of(source, surroundings=contextlib.nullcontext):
    torch.manual_seed(0)
    with surroundings():
        return load_source(source).run()


def migrated(source):
    migration = migrate_block_pointers(source)
    assert migration.refusals == ()
    assert not any(word in migration.source for word in ("make_block_ptr", "advance", "boundary_check"))
    return migration.source


def kernel(*lines, name="kernel"):
    return f"\n\n@triton.jit\ndef {name}(x, y, n, s, k):\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize("name", KERNELS)
def test_the_migration_and_the_emulation_compute_what_block_pointers_do(name):
    expected = result_of(KERNELS[name], with_block_pointers)
    torch.testing.assert_close(result_of(migrated(KERNELS[name])), expected, rtol=0, atol=0)
    if has_block_pointers():
        torch.testing.assert_close(result_of(KERNELS[name], emulation), expected, rtol=0, atol=0)


@pytest.mark.skipif(has_block_pointers(), reason="this Triton has block pointers")
def test_the_emulation_ends_with_the_originals_call():
    result_of(CHUNKED, with_block_pointers)
    with pytest.raises(Exception, match="Block pointers have been removed"):
        result_of(CHUNKED)


def test_the_result_reads_as_ordinary_masked_code_and_keeps_comments():
    result = migrated(CHUNKED)
    assert (
        "        # keys arrive transposed\n"
        "        k_rows = i_k * BK + tl.arange(0, BK)[:, None]\n"
        "        k_cols = i_t * BT + tl.arange(0, BT)[None, :]\n"
        "        p_k = k + (bos * H + i_h) * K + k_rows + k_cols.to(tl.int64) * (H * K)\n"
    ) in result
    assert "b_k = tl.load(p_k, mask=(k_rows < K) & (k_cols < T), other=0.0)" in result
    assert "# V" in result
    assert "# six columns" in migrated(WITH_HELPERS)
    assert migrate_block_pointers(result).source == result


@pytest.mark.parametrize(
    ("offset", "guarded"),
    [("tl.program_id(0) * 4", False), ("n // 2", False), ("k", True), ("n - 4", True), ("tl.load(y)", True)],
)
def test_the_lower_bound_is_left_out_only_where_it_cannot_be_crossed(offset, guarded):
    source = HEADER + kernel(f"p = {MAKE.format(offset)}", "tl.store(p, 1.0, boundary_check=(0,))")
    assert ("p_index >= 0" in migrated(source)) == guarded


def test_offsets_beyond_32_bits_do_not_wrap():
    source = HEADER + kernel(
        "x -= tl.cast(s, tl.int64) * 16",
        f"p = {MAKE.format(8)}",
        "p = tl.advance(p, (8,))",
        "tl.store(y + tl.arange(0, 4), tl.load(p, boundary_check=(0,)))",
    )
    y = torch.ones(4)
    load_source(migrated(source)).kernel[(1,)](torch.tensor([5.0]), y, 17, 2**29, 0)
    assert y.tolist() == [5, 0, 0, 0]


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        ([f"p = {MAKE.format(0)}", "elsewhere(p)"], 9, "passed to `elsewhere`"),
        (["tl.load(x, boundary_check=(0,))"], 8, "not made in this file"),
        ([f"return {MAKE.format(0)}"], 8, "caller in another file"),
        ([f"pair = ({MAKE.format(0)}, 1)"], 8, "kept in a tuple"),
        ([f"tl.load({MAKE.format(0)}, boundary_check=k)"], 8, "no constant"),
        (["p = tl.make_block_ptr(x, n, s, k, k, k)"], 8, "number of this block pointer's axes"),
        ([f"while tl.sum(tl.load({MAKE.format(0)})) > 0:", "    pass"], 8, "in a condition"),
    ],
)
def test_a_kernel_that_cannot_be_migrated_is_named_and_left_whole(lines, line, cause):
    refused = HEADER + kernel(*lines, f"tl.store({MAKE.format(4)}, 0.0)")
    migration = migrate_block_pointers(refused + kernel(f"tl.store({MAKE.format(0)}, 0.0)", name="other"))
    [refusal] = migration.refusals
    assert refusal.line == line
    assert cause in refusal.reason
    assert migration.source.startswith(refused)
    assert "make_block_ptr" not in migration.source.removeprefix(refused)


@pytest.mark.system
def test_the_emulation_and_the_migration_compile():
    """The compiler is stricter than the interpreter about what a loop or a branch may change."""
    originals = [CHUNKED, WITH_HELPERS, KERNELS[0], KERNELS[1]]
    built = compiled(
        [[source, True] for source in originals] + [[migrated(each), False] for each in originals]
    )
    assert all(texts and not any("make_tensor_ptr" in text for text in texts) for texts in built)
