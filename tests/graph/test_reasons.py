"""What a rule tells the user is true of the plan."""

import pytest

from tests.graph.support import context, module_source, plain_subject
from xeforge.graph import GRAPH_RULES


@pytest.mark.parametrize(
    ("first", "opening"),
    [
        ("x", "Fused the operators, so"),
        ("self.fc(x)", "Fused the operators between library calls, so"),
        ("x.cumsum(1)", "Fused the operators between library calls, so"),
    ],
)
def test_fusion_speaks_of_library_calls_only_where_there_is_one(first, opening):
    source = module_source(f"({first} * 2).tanh().softmax(1)", "self.fc = nn.Linear(64, 64)")
    plan = plain_subject(source, (), [(32, 64)]).plan
    assert GRAPH_RULES["choose_segments"](plan, context())[0].reason.startswith(opening)
