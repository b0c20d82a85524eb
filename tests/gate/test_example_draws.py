"""Arguments that are drawn after an example's kind."""

import pytest
import torch

from xeforge.runtime.inside.draws import draw_argument, spec_like


@pytest.mark.parametrize(
    ("example", "drawn"),
    [
        ([0, 3, -100, -100], {0, 1, 2, 3, -100}),
        ([0, 2, 255], {0, 1, 2, 255}),
        ([253, 254, 255], {253, 254, 255}),
        ([2, 4], {2, 3, 4}),
        ([-3, -1, 1], {-3, -2, -1, 0, 1}),
        ([-100], {-100}),
    ],
)
def test_integers_keep_to_the_examples_range_and_marker(example, drawn):
    spec = spec_like(torch.tensor(example * 100))
    assert set(draw_argument(spec, "normal", 0, 0, torch.device("cpu")).tolist()) == drawn
