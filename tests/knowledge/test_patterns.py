"""Each pattern's example gives the same result before and after, on the interpreter."""

import pytest
import torch

from tests.support import load_source
from xeforge.knowledge import load_knowledge

PATTERNS = {pattern.id: pattern for pattern in load_knowledge().patterns}
TOLERANCES = {"float32": 1e-5, "float16": 2e-3}


def assert_agree(pattern, inputs):
    before = load_source(pattern.before).run(*(tensor.clone() for tensor in inputs))
    after = load_source(pattern.after).run(*(tensor.clone() for tensor in inputs))
    assert before.std() > 0
    tolerance = TOLERANCES[pattern.dtype]
    torch.testing.assert_close(after, before, rtol=tolerance, atol=tolerance)
    assert after.stride() == before.stride()


def random_inputs(shapes, dtype):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(getattr(torch, dtype)) for shape in shapes]


@pytest.fixture(autouse=True)
def poisoned_memory(monkeypatch):
    """Otherwise `after` could be handed the memory that holds `before`'s right answer."""
    empty_like, new_empty = torch.empty_like, torch.Tensor.new_empty

    def poison(tensor):
        return tensor.fill_(torch.nan) if tensor.is_floating_point() else tensor

    monkeypatch.setattr(torch, "empty_like", lambda *args, **kwargs: poison(empty_like(*args, **kwargs)))
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda *args, **kwargs: poison(new_empty(*args, **kwargs)))


@pytest.mark.parametrize("name", PATTERNS)
def test_before_and_after_agree(name):
    pattern = PATTERNS[name]
    assert_agree(pattern, random_inputs(pattern.inputs, pattern.dtype))


def test_descriptors_fall_back_on_an_unaligned_pitch():
    assert_agree(PATTERNS["tensor-descriptors"], random_inputs([(7, 13), (5, 13)], "float16"))


def test_online_softmax_survives_a_masked_first_block():
    [x] = random_inputs([(3, 70)], "float32")
    x[:, :40] = -torch.inf
    assert_agree(PATTERNS["online-softmax"], [x])


def test_the_cheap_erf_is_as_accurate_as_its_text_says():
    x = torch.cat([torch.linspace(-10, 10, 4001), torch.tensor([-65504.0, -100.0, 100.0, 65504.0])])
    cheap = load_source(PATTERNS["cheap-erf-for-16-bit-outputs"].after).run(x)
    torch.testing.assert_close(cheap.double(), torch.nn.functional.gelu(x.double()), rtol=0, atol=1e-5)


def test_a_prompt_shows_the_change_and_not_the_whole_example():
    assert PATTERNS["accumulate-in-dot"].as_prompt().splitlines()[1:] == [
        "```diff",
        "          w = tl.load(w_ptr + rows * K + k + lanes, mask=k + lanes < K, other=0.0)",
        "-         acc += tl.dot(x, w.T)",
        "+         acc = tl.dot(x, w.T, acc)",
        "```",
    ]
