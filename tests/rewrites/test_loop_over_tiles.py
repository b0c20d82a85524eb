import os
import subprocess
import sys

import pytest
from hypothesis import given, settings

from tests.rewrites.products import (
    BATCHED,
    STYLES,
    Style,
    assert_same_product,
    changed,
    operands,
    product,
    seen,
    whole_numbers,
)
from tests.rewrites.support import assert_same_results, context, rewritten, trace_of, traced
from tests.support import ROOT
from xeforge.rewrites.accumulate_in_dot import accumulate_in_dot
from xeforge.rewrites.group_tiles import group_tiles
from xeforge.rewrites.loop_over_tiles import loop_over_tiles
from xeforge.rewrites.use_descriptors import use_descriptors

NINE_TILES = (33, 68, 20)  # more than two rounds for the four programs that run on a CPU
COMPILE = """
import sys, triton
from triton.backends.compiler import GPUTarget
from tests.support import load_source

kernel = load_source(sys.stdin.read()).multiply
for fits in (True, False):
    constants = dict(TR=64, TC=64, TD=32, GROUP_M=8, USE_DESCRIPTORS=fits)
    types = dict.fromkeys(kernel.arg_names, "i32") | dict.fromkeys("XWY", "*fp16")
    source = triton.compiler.ASTSource(kernel, types | dict.fromkeys(constants, "constexpr"), constants)
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    print(compiled.asm["ttgir"].count("async_tma_copy_global_to_local"))
"""


@settings(derandomize=True, deadline=None, max_examples=4)
@given(STYLES)
def test_few_programs_compute_every_tile_in_any_style(style):
    before = product(style)
    after = rewritten(loop_over_tiles, before)
    assert trace_of(after, *operands(*NINE_TILES)).launches[0].grid == (4,)
    assert_same_product(before, after, *NINE_TILES)


def test_descriptors_are_made_once_and_other_tiles_stay_right():
    before = after = product(Style(order="turned", loop="while", edges="wrapped", bumped=True))
    for rule in (group_tiles, use_descriptors, loop_over_tiles):
        after = rewritten(rule, after, seen(after))
    assert after.rindex("make_tensor_descriptor") < after.index("flatten=True")
    assert_same_product(before, after, *NINE_TILES)
    assert_same_product(before, changed(changed(after, "TC=32", "TC=16"), "TR=16", "TR=32"), 33, 35, 3)


def test_each_entry_of_a_batch_has_its_own_loop():
    a, b = whole_numbers(2, 33, 16), whole_numbers(2, 17, 16)
    after = rewritten(loop_over_tiles, rewritten(use_descriptors, BATCHED, traced(BATCHED, a, b)))
    assert trace_of(after, a, b).launches[0].grid == (4, 2)
    assert_same_results(BATCHED, after, a, b)


def test_a_grouped_plane_keeps_its_order():
    ids = "tl.program_id(0), tl.program_id(1), tl.num_programs(0), tl.num_programs(1)"
    before = changed(
        product(), "i = tl.program_id(0)\n    j = tl.program_id(1)", f"i, j = tl.swizzle2d({ids}, 2)"
    )
    assert group_tiles(before, context()) is None
    assert_same_product(before, rewritten(loop_over_tiles, before), 33, 40, 4)


@pytest.mark.parametrize("start", [" + c[None, :]", "\n    total += c[None, :]"])
def test_a_bias_is_added_after_the_products(start):
    before = changed(product(), "dtype=tl.float32)", f"dtype=tl.float32){start}")
    after = rewritten(loop_over_tiles, before)
    assert after.index("tl.dot") < after.index("total += c[None, :]")
    assert_same_product(before, after, 17, 33, 20)


def test_the_compiler_prefetches_blocks_across_tiles():
    """The interpreter accepts much that the compiler refuses, or compiles to a slow loop."""
    source = product(Style(order="by rows", loop="while", edges="wrapped", bumped=True, wide=True))
    source = changed(source, "dtype=tl.float32)", "dtype=tl.float32) + c[None, :]")
    for rule in (group_tiles, use_descriptors, loop_over_tiles, accumulate_in_dot):
        source = rewritten(rule, source, seen(source))
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-c", COMPILE]
    done = subprocess.run(command, input=source, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    blocks, masked = map(int, done.stdout.split())
    assert blocks > 2  # two loads a round, and more to fill the pipeline
    assert masked == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("tl.zeros((TR, TC),", "tl.full((TR, TC), 1.0,", id="a sum that cannot start at zero"),
        pytest.param(
            "    d = tl.arange", "    if i > j:\n        return\n    d = tl.arange", id="an early return"
        ),
        pytest.param("    d = tl.arange", "    tl.atomic_cas(Y, 0, 1)\n    d = tl.arange", id="a lock"),
        pytest.param("triton.cdiv(rows, 16)", "3", id="a grid that is not the tiles"),
    ],
)
def test_it_leaves_what_a_loop_would_change(old, new):
    assert loop_over_tiles(changed(product(), old, new), context()) is None
