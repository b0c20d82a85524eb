"""What the tests of every source rule need."""

import torch

from tests.support import load_source
from xeforge.knowledge import load_knowledge
from xeforge.proposal import Context

KNOWLEDGE = load_knowledge()
HEADER = "import torch\nimport triton\nimport triton.language as tl\n"


def context(device="h100", traces=(), precision="keep"):
    return Context(KNOWLEDGE.device(device), KNOWLEDGE, "3.6.0", tuple(traces), precision)


def rewritten(rule, source, given=None):
    """The result of a rule that must fire, and must then find nothing more."""
    given = given or context()
    proposal = rule(source, given)
    assert proposal is not None, "the rule did not fire"
    assert rule(proposal.result, given) is None, "the rule fired twice"
    return proposal.result


def assert_same_results(before, after, *arguments, entry="run", **tolerance):
    """Both files return the same from `entry`, and leave the same in its arguments."""
    outcomes = []
    for source in (before, after):
        copies = [each.clone() if isinstance(each, torch.Tensor) else each for each in arguments]
        result = getattr(load_source(source), entry)(*copies)
        outcomes.append((result, [each for each in copies if isinstance(each, torch.Tensor)]))
    torch.testing.assert_close(outcomes[1], outcomes[0], **tolerance)


def randn(*shape, dtype=torch.float32, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed + sum(shape))).to(dtype)
