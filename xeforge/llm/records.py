"""What comes of asking a model."""

from dataclasses import dataclass, field

from xeforge.proposal import Proposal


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost_usd: float | None = None  # None when no call had a price
    replayed: int = 0  # answers taken from a recording; they are no calls

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Usage(
            self.calls + other.calls,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            sum(costs) if costs else None,
            self.replayed + other.replayed,
        )


@dataclass(frozen=True)
class Turn:
    """A question's place among those about one kernel and task."""

    sample: int = 0
    repairs: int = 0


FIRST = Turn()


@dataclass(frozen=True)
class Attempt:
    """With neither a proposal nor a failure, the model found nothing to do."""

    proposal: Proposal[str] | None
    failure: str | None
    usage: Usage
    repairable: bool = False  # the failure lies in the reply, so telling the model may mend it
    turn: Turn = field(default=FIRST, compare=False)
    stands_alone: bool = False  # it was recorded for other code, so it holds none of the brief's changes
