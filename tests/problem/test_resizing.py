import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from tests.support import SUITE, load_source
from xeforge.problem import Call, Constant, TensorSpec, discover, is_small, load_problem, resize
from xeforge.problem.resizing import BUDGET

STYLES = ["ragged", "aligned", "tiny"]


def call(*args, init=None, names=()):
    args = [TensorSpec(arg, "float16") if isinstance(arg, tuple) else arg for arg in args]
    return Call("bench", "Model", tuple(args), init, timed=True, flop=1.0, mem_bytes=1.0, init_names=names)


def first(original, style):
    return next(resize(original, style))


def shapes(small):
    return [arg.shape for arg in small.args if isinstance(arg, TensorSpec)]


@pytest.mark.parametrize(
    ("style", "m", "k", "n"), [("ragged", 67, 131, 261), ("aligned", 80, 144, 272), ("tiny", 1, 3, 4)]
)
def test_a_product(style, m, k, n):
    small = first(call((1024, 2048), (2048, 4096), Constant([4096, 0.5, True, -1])), style)
    assert shapes(small) == [(m, k), (k, n)]
    assert small.args[2] == Constant([n, 0.5, True, -1])
    assert (small.name, small.timed, small.flop, small.mem_bytes, small.init_args) == (
        style,
        False,
        None,
        None,
        None,
    )


def test_equal_sizes_part_first_where_the_spec_names_them_differently():
    x = TensorSpec((1024, 8192), "float16", axis_names=("BATCH", "IN"))
    named = replace(call(x, init=(8192, 8192, (8192, 1)), names=("IN", "OUT", "BIAS")), dims=(("OUT", 8192),))
    apart, together, *_, last = resize(named, "ragged")
    assert (shapes(apart), apart.init_args, apart.dims) == (
        [(67, 131)],
        (131, 261, (261, 1)),
        (("OUT", 261),),
    )
    assert together.init_args[0] == together.init_args[1] == shapes(together)[0][1]
    assert last.init_args == named.init_args
    assert shapes(last)[0][0] < 1024


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("groups", [8, 16, 256])
def test_groups_still_divide_their_channels(style, groups):
    for small in resize(call((1024, 8192), init=(8192, 4096, groups)), style):
        _, channels, count = small.init_args
        assert channels % count == 0
        assert channels > count


def test_aligned_keeps_a_groups_width_and_some_ragged_guess_does_too():
    original = call((1024, 8192), init=(8192, 8192, 256))
    _, features, groups = first(original, "aligned").init_args
    assert features == 32 * groups
    assert any(is_small(g) and g.init_args[1] == 32 * g.init_args[2] for g in resize(original, "ragged"))


def test_attention_keeps_its_heads_and_offers_the_same_head_width():
    guesses = list(resize(call((4, 32, 4096, 128), (4, 16, 4096, 128)), "ragged"))
    (_, heads, length, _), (_, key_heads, _, _) = shapes(guesses[0])
    assert heads % key_heads == 0
    assert length > 64
    assert any(is_small(guess) and shapes(guess)[0][-1] == 128 for guess in guesses)


def test_indices_stay_inside_their_table():
    tokens, octets = TensorSpec((4096,), "int64", (1, 50000)), TensorSpec((4096,), "uint8", (0, 256))
    small = first(call(tokens, octets, init=({"rows": 50000}, 768)), "ragged")
    assert small.args[0].range == (1, small.init_args[0]["rows"]) != tokens.range
    assert small.args[1].range == (0, 256)


@pytest.mark.parametrize(
    ("high", "axis_names", "follows"), [(4998, (), True), (4998, ("N",), False), (4000, (), False)]
)
def test_a_drawn_range_may_stop_just_short_of_its_table(high, axis_names, follows):
    tokens = TensorSpec((4096,), "int64", (0, high), axis_names=axis_names)
    small = first(call(tokens, init=(5000, 384)), "ragged")
    assert small.args[0].range == (0, small.init_args[0] if follows else high)


def test_is_small_counts_the_likely_weights():
    assert is_small(call((37, 75), init=(75, 83)))
    assert not is_small(call((2, 8192), init=(8192, 8192)))
    assert not is_small(call((1024, 1024)))
    assert not is_small(replace(call(), args_from_file=True))


def accepted(original, style, build):
    for small in filter(is_small, resize(original, style)):
        try:
            with torch.device("meta"):
                build(*small.init_args).eval()(*(torch.empty(shape) for shape in shapes(small)))
        except (RuntimeError, ValueError):
            continue
        return small
    return None


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("shape", "init", "build"),
    [
        ((128, 64, 128, 128), (64, 128, 3), nn.Conv2d),
        ((256, 3, 224, 224), (3, 96, 11, 4), nn.Conv2d),
        (
            (128, 3, 16, 32, 32),
            (3, 16, 3, 2),
            lambda i, o, k, p: nn.Sequential(nn.Conv3d(i, o, k), *[nn.MaxPool3d(p)] * 2),
        ),
        (
            (32, 32, 16, 32, 32),
            (32, 64, 3, 8),
            lambda i, o, k, g: nn.Sequential(nn.ConvTranspose3d(i, o, k), nn.GroupNorm(g, o)),
        ),
        ((16, 64, 256, 256), ((64, 256, 256),), nn.LayerNorm),
    ],
)
def test_some_small_guess_suits_common_layers(style, shape, init, build):
    assert accepted(call(shape, init=init), style, build)


def image_call(shapes, **inits):
    """A call whose dims are named as a spec names them."""
    names = [("BATCH", "IN_CHANNELS", "D", "H", "W"), ("BATCH", "OUT_CHANNELS", "OD", "OH", "OW")]
    tensors = [
        TensorSpec(shape, "float16", axis_names=axes) for shape, axes in zip(shapes, names, strict=False)
    ]
    return call(*tensors, init=tuple(inits.values()), names=tuple(inits))


@pytest.mark.parametrize("style", STYLES)
def test_a_residual_and_a_norm_follow_the_upsampled_image_and_stay_small(style):
    tensors = [(32, 32, 16, 32, 32), (32, 64, 32, 64, 64)]
    small = first(image_call(tensors, IN_CHANNELS=32, OUT_CHANNELS=64, STRIDE=2, NORM_WIDTH=64), style)
    x, y = shapes(small)
    assert y[2:] == tuple(2 * size for size in x[2:])
    assert small.init_args == (x[1], y[1], 2, y[-1])
    assert math.prod(y) <= 2 * BUDGET  # the bound of is_small


def test_a_few_channels_become_awkward_but_colours_stay():
    for channels, ragged in ((8, {3, 5, 7}), (3, {3})):
        original = image_call([(128, channels, 16, 64, 64)], IN_CHANNELS=channels, OUT_CHANNELS=64)
        assert first(original, "ragged").init_args[0] in ragged
        assert first(original, "aligned").init_args[0] == channels


@pytest.mark.parametrize(("channels", "groups"), [(16, 4), (32, 8), (64, 16), (128, 8)])
def test_grouped_channels_are_awkward_when_ragged_and_whole_when_aligned(channels, groups):
    original = image_call([(128, 8, 16, 64, 64)], IN_CHANNELS=8, OUT_CHANNELS=channels, NUM_GROUPS=groups)
    _, ragged, count = first(original, "ragged").init_args
    assert ragged % 2 == 1
    assert ragged % count == 0
    _, aligned, count = first(original, "aligned").init_args
    assert aligned % 16 == aligned % count == 0


def test_a_wider_filter_gets_a_smaller_image():
    calls = [image_call([(16, 3, 64, 64, 64)], IN_CHANNELS=3, KERNEL_SIZE=size) for size in (1, 5)]
    narrow, wide = (math.prod(shapes(first(each, "ragged"))[0]) for each in calls)
    assert 4 * wide < narrow


def test_the_least_image_leaves_room_for_two_pools():
    original = image_call([(128, 3, 16, 32, 32)], IN_CHANNELS=3, KERNEL_SIZE=3, POOL_SIZE=2)
    assert all((size - 2) // 2 // 2 >= 1 for size in shapes(first(original, "tiny"))[0][2:])


def test_every_reference_of_the_suite_accepts_a_small_guess():
    for item in discover([SUITE]):
        problem = load_problem(item)
        original = replace(problem.calls[0], init_args=problem.calls[0].init_args or ())
        model = load_source(problem.reference.source).Model
        for style in STYLES:
            small = accepted(original, style, model)
            assert small, (item.name, style)
            if "Conv" in item.name:  # later guesses have equal axes or even channels
                assert small == first(original, style), (item.name, style)


NUMBERS = st.sampled_from([0, 1, 2, 3, 8, 9, 12, 16, 64, 100, 768, 1021, 4096, 2**31])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.lists(NUMBERS, max_size=5).map(tuple), max_size=3),
    st.lists(NUMBERS | st.just(0.5), max_size=5).map(tuple),
    st.sampled_from(STYLES),
)
def test_guesses_are_few_and_only_shrink(tensors, init, style):
    guesses = list(resize(call(*tensors, init=init), style))
    assert 1 <= len(guesses) <= 6
    assert [is_small(guess) for guess in guesses] == sorted(map(is_small, guesses), reverse=True)
    for guess in guesses:
        for old, new in zip([*tensors, init], [*shapes(guess), guess.init_args], strict=True):
            assert all(b == a or 1 <= b < a for a, b in zip(old, new, strict=True))
            assert math.prod(new) <= math.prod(old)
