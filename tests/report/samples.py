"""Outcomes with made-up figures, to show and never to publish."""

from dataclasses import replace

from xeforge.pipeline.results import (
    Account,
    Change,
    Citation,
    Compiled,
    Outcome,
    Refusal,
    Rival,
    Roof,
    Row,
    StageReport,
    Step,
    Work,
)
from xeforge.pipeline.run_folder import open_folder
from xeforge.report import write_reports


def outcome(name, speedup=2.0, evidence="measured", words="Fuse the two launches."):
    """`words` stands wherever a user or a model can put text."""
    change = Change("fusion", "model", words, (words,))
    row = Row(name, "h100", "ported", evidence, max_error=1e-4, stages=("fusion",), note=words)
    if evidence == "measured":
        times = {"original_ms": 1.0, "ported_ms": 1 / speedup, "eager_ms": 0.8, "compile_ms": 0.6}
        gains = {"speedup": speedup, "speedup_vs_eager": 0.8 * speedup, "speedup_vs_compile": 0.6 * speedup}
        row = replace(row, status="improved", compile_check="exact", **times, **gains)
    else:
        row = replace(row, estimated_speedup=speedup, compile_check="not run")
    turned_down = (Refusal("model", "numerics", words, words),), (Rival("model", words, 0.9),)
    account = Account(
        "NVIDIA H100",
        steps=(Step((change,), f"@@ -1 +1 @@\n-old = 1\n+# {words}", speedup),),
        citations=(Citation(words, words, words),),
        cases=(words,),
        builds=(Compiled(words, words, {"spill_bytes": 48, "dpas": 16}),),
        before=Work(2, 4_000_000, 1e11),
        after=Work(1, 2_000_000, 1e11),
        roof=Roof("float16", 8e14, 3e12),
    )
    return Outcome(row, "x = 1\n", (StageReport("fusion", words, (change,), *turned_down),), account=account)


def failure(name, words="it is not valid Python"):
    return Outcome(Row(name, "h100", "failed", note=words))


def run_folder(path, outcomes):
    with open_folder(path) as folder:
        for each in outcomes:
            folder.store(each, "key", path / "inputs" / "k.py")
        write_reports(folder)
    return path
