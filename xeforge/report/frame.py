"""A result as a pandas frame."""

import pandas

from xeforge.pipeline.results import Outcome

_GAINS = ("speedup", "estimated_speedup")
_COLUMNS = ("kernel", "stage", "rule", *_GAINS, "reason")


def changes_frame(outcome: Outcome) -> pandas.DataFrame:
    """As in the CSV, a measured gain and an estimated one never share a column."""
    row = outcome.row
    gains = [name for name in _GAINS if getattr(row, name)]
    changes = [
        {"kernel": row.kernel, "stage": change.stage, "rule": change.rule, "reason": change.reason}
        | dict.fromkeys(gains if change is step.changes[-1] else (), step.speedup)
        for step in outcome.account.steps
        for change in step.changes
    ]
    return pandas.DataFrame(changes, columns=_COLUMNS).astype(dict.fromkeys(_GAINS, float))
