from dataclasses import replace

from benchmarks import model_gain
from xeforge.pipeline.results import Account, Change, Outcome, Row, Step
from xeforge.pipeline.run_folder import open_folder


def test_the_gain_is_over_the_kernels_that_both_runs_timed(tmp_path, capsys):
    by_model = Account(steps=(Step((Change("fusion", "model", "One launch."),), ""),))
    for side, speedups in {"rules": {"a": 1.5, "b": 2}, "model": {"a": 6, "b": 2, "c": 9}}.items():
        with open_folder(tmp_path / side) as folder:
            for name, speedup in speedups.items():
                outcome = Outcome(Row(name, "h100", "improved", "measured", speedup=speedup))
                folder.store(replace(outcome, account=by_model) if speedup > 2 else outcome, None, tmp_path)
    model_gain.main([str(tmp_path / "gain.csv"), "--runs", str(tmp_path / "rules"), str(tmp_path / "model")])
    assert capsys.readouterr().out.splitlines() == [
        "The result holds an answer for 2 of 3 kernels.",
        "Over the 2 timed in both runs, the gain is 2.00x, from 1.00x to 4.00x.",
    ]
