import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xeforge.problem import WeightPair, pairings

REFERENCE = {
    "scale": (1, 8),
    "gemm.weight": (8, 4),
    "gemm.bias": (8,),
    "bn.weight": (8,),
    "bn.bias": (8,),
    "bn.running_mean": (8,),
    "bn.running_var": (8,),
    "bn.num_batches_tracked": (),
}


def spelt(pairing):
    return " ".join(pair.kernel + ".T" * pair.transposed for pair in pairing)


def ranked(kernel, reference):
    return [spelt(pairing) for pairing in pairings(kernel, reference)]


@pytest.mark.parametrize(
    "expected",
    [
        "scale weight bias bn_weight bn_bias running_mean running_var",
        "scale weight_t.T bias bn_weight bn_bias bn_running_mean bn_running_var",
        "scale W b gamma beta mean var",
        "outScale fcWeight.T fcBias normWeight normBias mu variance",
    ],
)
def test_names_decide_whatever_the_order(expected):
    scale, matrix, *vectors = expected.split()
    shape = (4, 8) if matrix.endswith(".T") else (8, 4)
    kernel = {**dict.fromkeys(reversed(vectors), (8,)), matrix.removesuffix(".T"): shape, scale: (8,)}
    assert ranked(kernel, REFERENCE)[0] == expected


def test_the_same_names_pair_as_they_are():
    assert next(pairings(REFERENCE, REFERENCE)) == tuple(
        WeightPair(name, name) for name in list(REFERENCE)[:-1]
    )


def test_position_decides_where_names_say_nothing():
    assert ranked({"p": (8,), "q": (8,)}, {"a": (8,), "c": (8,)}) == ["p q", "q p"]


def test_a_misleading_name_costs_one_more_try():
    assert "extra bias" in ranked({"bias": (8,), "extra": (8,)}, {"bias": (8,), "linear.bias": (8,)})[:2]


def test_squares_are_tried_both_ways():
    reference = {f"linear{n}.weight": (8, 8) for n in (1, 2, 3)}
    found = ranked({f"weight{n}": (8, 8) for n in (3, 1, 2)}, reference)
    assert found[:2] == ["weight1 weight2 weight3", "weight1.T weight2.T weight3.T"]
    assert "weight1 weight2.T weight3" in found[:8]
    assert ranked({"weight_t": (8, 8)}, {"fc.weight": (8, 8)}) == ["weight_t.T", "weight_t"]


def test_flattened_filters_and_spare_entries():
    assert ranked({"cache": (3,), "w": (16, 27)}, {"conv.weight": (16, 3, 3, 3)}) == ["w"]
    assert ranked({"w": (27, 16)}, {"conv.weight": (16, 3, 3, 3)}) == ["w.T"]


def test_no_weights_and_no_partner():
    assert list(pairings({}, {})) == list(pairings({"table": (4,)}, {})) == [()]
    assert list(pairings({"bias": (8,)}, {"a": (8,), "b": (8,)})) == []


def test_a_deep_model_stays_bounded():
    reference = {
        f"layers.{n}.{kind}": (8, 8)[: len(kind) // 3] for n in range(30) for kind in ("weight", "bias")
    }
    kernel = {name.replace(".", "_"): shape for name, shape in reference.items()}
    found = ranked(kernel, reference)
    assert (len(found), found[0]) == (48, " ".join(kernel))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(
        st.sampled_from([(), (1,), (4,), (4, 1), (2, 2), (4, 4), (2, 8), (8, 2), (4, 2, 2)]), max_size=7
    ),
    st.data(),
)
def test_every_pairing_is_complete_and_new(shapes, data):
    reference = {f"r{index}": shape for index, shape in enumerate(shapes)}
    kernel = {f"k{index}": shape for index, shape in enumerate(data.draw(st.permutations([*shapes, (4,)])))}
    found = list(pairings(kernel, reference))
    assert 1 <= len(found) == len(set(found)) <= 48
    for pairing in found:
        assert [pair.reference for pair in pairing] == list(reference)
        assert len({pair.kernel for pair in pairing}) == len(pairing)
        assert all(len(kernel[pair.kernel]) == 2 for pair in pairing if pair.transposed)
