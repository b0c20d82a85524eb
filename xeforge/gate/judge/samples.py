"""Results of which only a sample of the programs has written a part. The rest holds poison."""

import torch

from xeforge.gate.judge.expecting import Expectation
from xeforge.gate.judge.measuring import is_stored, is_written
from xeforge.gate.verdict import reject
from xeforge.runtime.inside.running import ends_in_only_launch

_SAME_WORK = 0.99  # two samples that share so much of what they write ran the same programs


def completed(results: dict[str, torch.Tensor], expectation: Expectation) -> dict[str, torch.Tensor] | None:
    """With the original's elements wherever the sample wrote none. None if the two cannot be compared.

    Other tiles, or another numbering of programs, make a sample do other work. That is harmless where one
    launch only stores its tiles, but not where a later step reads them.
    """
    trace, expected = expectation.original.trace, expectation.results
    ours = {name: values for name, values in results.items() if name in expected}
    if len(trace.launches) == 1 and not any(each.kind in ("compute", "library") for each in trace.operators):
        # A later cast turns poison into NaN of another kind, which cannot be told from one that was stored.
        is_done = is_stored if ends_in_only_launch(trace) else is_written
        done = {name: is_done(values) for name, values in ours.items()}
        if not any(each.any() for each in done.values()):
            raise reject("numerics", "unwritten", "the sampled programs write nothing")
        if not _shared(done, expectation):
            return None
    else:
        written = {name: is_written(values) for name, values in ours.items()}
        counts = (
            sum(int(each.sum()) for each in written.values()),
            sum(e.truth.numel() for e in expected.values()),
        )
        if _shared(written, expectation) < _SAME_WORK * max(counts):
            return None
        done = {name: is_stored(values) for name, values in ours.items()}
    theirs = expectation.original.results
    return theirs | {
        name: torch.where(done[name].reshape(values.shape), values, theirs[name])
        for name, values in ours.items()
    }


def _shared(done: dict[str, torch.Tensor], expectation: Expectation) -> int:
    return sum(int(expectation.results[name].picked(each).sum()) for name, each in done.items())
