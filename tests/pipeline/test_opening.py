"""What a port leaves out from the start, and how it says so."""

import pytest

from tests.pipeline import samples
from xeforge.pipeline.opening import open_trials
from xeforge.problem import Input, load_problem

FUNCTION = """\
import torch


def twice(x):
    return x.relu() * 2


def get_inputs():
    return [torch.randn(8, 16)]
"""
OBJECT_ARGUMENT = samples.PYTORCH_ONLY.replace("scale):", "scale, act=None):").replace(
    "[2048, 4096, 0.5]", "[2048, 4096, 0.5, nn.GELU()]"
)


@pytest.fixture
def opened(run, lab, tmp_path):
    return lambda source: open_trials(
        load_problem(Input("k", samples.write(tmp_path / "k.py", source))), run, lab
    )


def test_a_reference_that_cannot_be_captured_is_told_why(opened):
    opening = opened(OBJECT_ARGUMENT)
    assert opening.generated is None
    assert "not used for rewriting: get_init_inputs() gives more" in " ".join(opening.notes)


def test_a_function_of_pytorch_alone_is_its_own_reference(opened):
    assert opened(FUNCTION).generated.plan.interface.is_function


def test_rules_leave_a_kernel_alone_if_no_case_takes_one_of_its_launches(opened):
    branch = (
        "        if x.dim() == 7:\n            scale_kernel[(1,)](x, out, 1, BLOCK=2)\n        return out"
    )
    opening = opened(samples.PORTABLE.replace("        return out", branch))
    assert opening.trials.context().frozen == {"scale_kernel"}
    assert "no case runs launches scale_kernel" in " ".join(opening.notes)
