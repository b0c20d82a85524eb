"""The README's chart is that of the measured CSVs."""

import runpy

from tests.support import ROOT


def test_the_stored_chart_is_current():
    drawn = runpy.run_path(ROOT / "benchmarks" / "chart.py")["chart"]()
    assert drawn == (ROOT / "reports" / "speedups-h100.svg").read_text(), "run python benchmarks/chart.py"
