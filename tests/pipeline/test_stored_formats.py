"""Run folders that users have stored must open in every later release. Never edit these samples."""

from tests.pipeline.samples import write
from xeforge.facts import Config
from xeforge.pipeline.results import Snapshot
from xeforge.pipeline.run_folder import RunFolder, open_folder

VERSION_1 = """{
 "version": 1, "key": "key", "input_uri": "file:///kernels/k.py",
 "source_sha256": "9e26bf369911c45c243c684147b23fc9e1dcfcf257d299a1c632016a6fcd33f4",
 "outcome": {
  "row": {
   "kernel": "k", "device": "h100", "status": "improved", "evidence": "measured", "original_ms": 0.5,
   "ported_ms": 0.25, "eager_ms": null, "compile_ms": null, "speedup": 2.0, "speedup_vs_eager": null,
   "speedup_vs_compile": null, "estimated_speedup": null, "max_error": 0.0004, "stages": ["fusion"],
   "uses_library": false, "model_calls": 0, "cost_usd": null, "seconds": 30.0, "note": "",
   "compile_check": "exact", "algebraic": false, "model_tokens": 0
  },
  "source": null,
  "stages": [{
   "name": "fusion", "summary": "One launch.",
   "changes": [{"stage": "fusion", "rule": "model", "reason": "One launch.", "knowledge": ["fuse-epilogue"]}],
   "refusals": [{"rule": "model", "check": "numerics", "kind": "wrong_values", "reason": "output[0] is 1"}]
  }],
  "finalists": [{"source": "x = 1", "changes": []}],
  "is_settled": true
 }
}"""

CONFIRMED = VERSION_1.replace('"is_settled": true', '"is_settled": true, "hindsight": {"lag": 1.25}').replace(
    '"changes": []}',
    """"changes": [], "speedup": 1.5, "certain": false, "flops": 8.0, "is_algebraic": true,
    "idle_kernels": ["fold"], "plan_configs": {"product": [{"tiles": {"BLOCK_M": 64}, "num_warps": 8}]}}""",
)


def test_a_version_1_record_opens(tmp_path):
    write(tmp_path / "kernels" / "k.py", "x = 1\n")
    write(tmp_path / "records" / "k.json", VERSION_1)
    with open_folder(tmp_path) as folder:
        row, outcome = folder.finished_row("k", "key"), folder.outcome("k")
    assert (outcome.finalists, outcome.hindsight) == ((Snapshot("x = 1", ()),), None)
    assert (row.status, row.speedup, row.stages) == ("improved", 2.0, ("fusion",))


def test_a_confirmed_record_opens_whole(tmp_path):
    write(tmp_path / "records" / "k.json", CONFIRMED)
    outcome = RunFolder(tmp_path).outcome("k")
    configs = {"product": (Config({"BLOCK_M": 64}, num_warps=8),)}
    assert outcome.finalists == (Snapshot("x = 1", (), 1.5, False, 8.0, True, ("fold",), configs),)
    assert outcome.hindsight.lag == 1.25
