"""Results of which only a sample of the programs has written a part. The rest holds poison, or a fill."""

from dataclasses import dataclass

import torch

from xeforge.gate.judge.expecting import Expectation
from xeforge.gate.judge.measuring import is_stored, is_written
from xeforge.gate.verdict import reject
from xeforge.runtime.inside.footprints import PARTIAL, STORED, UNTOUCHED
from xeforge.runtime.inside.running import ends_in_only_launch, shows_poison

_SAME_WORK = 0.99  # two samples that share so much of what they write ran the same programs

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Completed:
    results: Tensors  # with the original's elements wherever the two samples cannot be compared
    is_conclusive: bool  # if not, the rest can refuse a candidate but not pass it


def completed(
    results: Tensors, footprints: Tensors, is_retiled: bool, expectation: Expectation
) -> Completed | None:
    """None if nothing can be compared.

    Other tiles, or another numbering of programs, make a sample do other work. That is harmless where one
    launch only stores its tiles, but not where a later step reads them, or other programs add to them.
    """
    theirs = expectation.original.results
    ours = {
        name: each for name, each in results.items() if name in expectation.results and shows_poison(each)
    }
    if (results and not ours) or (done := _done(ours, expectation)) is None:
        return None
    marks = {
        name: (_marks(footprints, name, each), _marks(expectation.original.footprints, name, each))
        for name, each in done.items()
    }
    is_conclusive = True
    if is_retiled or any(_is_renumbered(*pair) for pair in marks.values()):
        done = {name: done[name] & (own == other) & (own != PARTIAL) for name, (own, other) in marks.items()}
        stored = {name: done[name] & (own == STORED) for name, (own, _) in marks.items()}
        has_partial = any((each == PARTIAL).any() for pair in marks.values() for each in pair)
        is_conclusive = _shared(stored, expectation) > 0 and not has_partial
    whole = {
        name: torch.where(done[name].reshape(each.shape), each, theirs[name]) for name, each in ours.items()
    }
    return Completed(theirs | whole, is_conclusive)


def _done(ours: Tensors, expectation: Expectation) -> Tensors | None:
    """The elements that hold a value, if enough of them do in the original too."""
    trace = expectation.original.trace
    if len(trace.launches) == 1 and not any(each.kind in ("compute", "library") for each in trace.operators):
        # A later cast turns poison into NaN of another kind, which cannot be told from one that was stored.
        is_done = is_stored if ends_in_only_launch(trace) else is_written
        done = {name: is_done(values) for name, values in ours.items()}
        if not any(each.any() for each in done.values()):
            raise reject("numerics", "unwritten", "the sampled programs write nothing")
        return done if _shared(done, expectation) else None
    written = {name: is_written(values) for name, values in ours.items()}
    counts = (
        sum(int(each.sum()) for each in written.values()),
        sum(each.truth.numel() for each in expectation.results.values() if shows_poison(each.original)),
    )
    if _shared(written, expectation) < _SAME_WORK * max(counts):
        return None
    return {name: is_stored(values) for name, values in ours.items()}


def _marks(footprints: Tensors, name: str, done: torch.Tensor) -> torch.Tensor:
    """Without a footprint, whatever holds a value was stored."""
    return footprints[name].reshape(-1) if name in footprints else done.to(torch.uint8) * STORED


def _is_renumbered(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    """Each wrote where the other did not. A sample that only writes less, or more, has a wrong mask."""
    own, other = ours != UNTOUCHED, theirs != UNTOUCHED
    return bool((own & ~other).any() and (other & ~own).any())


def _shared(done: Tensors, expectation: Expectation) -> int:
    return sum(int(expectation.results[name].picked(each).sum()) for name, each in done.items())
