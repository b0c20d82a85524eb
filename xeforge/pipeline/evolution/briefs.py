"""What the search asks of a model, and what it has learnt so far."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xeforge.knowledge import Stage
from xeforge.llm import Brief
from xeforge.pipeline.candidates import Candidate
from xeforge.pipeline.evolution.directive import Directive, aims
from xeforge.pipeline.evolution.population import Birth
from xeforge.pipeline.evolution.search import Step
from xeforge.pipeline.evolution.settings import EVOLVE

STAGE = Stage(
    number=10,
    name=EVOLVE,
    purpose="Search on from the stages' result.",
    instruction="Any kind of change is welcome.",
    topics=("portability",),
)

_DIFF = "Make one small change, as edits, to the launch that costs most. Any kind is welcome; consider this: "
_REWRITE = (
    "Write another design, as a whole file. It is kept beside the current one, so it need not be faster at "
    "once. "
)
_FREE_REWRITE = "Choose a division of the work that <lessons> does not mention."
_CROSSOVER = (
    "Bring into <code> what <other_candidate> does better. Their designs differ thus: {differences}. "
    "By {evidence}, <other_candidate> is {ratio:.2f} times as fast as <code>."
)
_MOST_FAILURES, _MOST_GAINS, _MOST_LOSSES = 4, 3, 3
_CLEAR = 1.03


def for_diff(brief: Brief, stages: Sequence[Stage], step: Step[Any]) -> Brief:
    stage = step.random.choice(stages or [STAGE])
    return _tasked(brief, _DIFF + stage.instruction, stage.topics)


def for_rewrite(brief: Brief, now: Directive, step: Step[Any]) -> Brief:
    """It aims at an empty cell of the archive, if one lies next door."""
    nearby = aims(now, brief.context.device)
    empty = [aim for aim in nearby if aim.directive not in step.occupied]
    if not empty:
        return _tasked(brief, _REWRITE + _FREE_REWRITE, ("algebra", "scheduling"))
    aim = step.random.choice(empty)
    return _tasked(brief, _REWRITE + aim.instruction, aim.topics)


def for_crossover(brief: Brief, mate: Candidate, step: Step[Any], is_measured: bool) -> Brief:
    assert step.mate
    choices = zip(Directive._fields, step.parent.cell, step.mate.cell, strict=True)
    instruction = _CROSSOVER.format(
        differences="; ".join(
            f"{name}: {own} here, {other} there" for name, own, other in choices if own != other
        ),
        evidence="measurement" if is_measured else "an estimate",
        ratio=step.mate.fitness / step.parent.fitness,
    )
    return replace(_tasked(brief, instruction, ()), mate=mate.source)


def lessons(births: Sequence[Birth], is_measured: bool) -> tuple[str, ...]:
    """The commonest faults with the latest case of each, then the changes that gained and lost most."""
    failed = [(each.failure, each.summary) for each in births if each.failure]
    latest = {failure.kind: f"{summary} Refused: {failure.detail}" for failure, summary in failed}
    counts = Counter(failure.kind for failure, _ in failed).most_common(_MOST_FAILURES)
    ratios = sorted((each.fitness / each.parent_fitness, each.summary) for each in births if each.fitness)
    gains = [each for each in reversed(ratios) if each[0] > _CLEAR][:_MOST_GAINS]
    losses = [each for each in ratios if each[0] < 1 / _CLEAR][:_MOST_LOSSES]
    evidence = "measured" if is_measured else "estimated"
    return (
        *(f"{count} failed with {kind}. The latest: {latest[kind]}" for kind, count in counts),
        *(
            f"{ratio:.2f} times its parent's speed, {evidence}: {summary}"
            for ratio, summary in gains + losses
        ),
    )


def _tasked(brief: Brief, instruction: str, topics: tuple[str, ...]) -> Brief:
    stage = STAGE.model_copy(update={"instruction": instruction, "topics": (*topics, *STAGE.topics)})
    return replace(brief, stage=stage)
