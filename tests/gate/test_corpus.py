import pytest

from tests.gate.right import RIGHT
from tests.gate.support import outcome, verdict_on
from tests.gate.wrong import WRONG


# In the order of their originals, so that parallel test processes each probe few of them.
@pytest.mark.parametrize("candidate", sorted([*WRONG, *RIGHT], key=lambda each: each.original), ids=str)
def test_verdict(candidate, gate_for):
    verdict = verdict_on(gate_for(candidate.original), candidate.edits)
    assert outcome(verdict) == candidate.rejection, verdict.reason
