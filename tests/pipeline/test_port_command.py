"""`xeforge port` on one folder of ordinary and awkward inputs."""

import json
import shutil

import pytest
import torch

from tests.pipeline.samples import PORTABLE, PYTORCH_ONLY, TWO_STEPS, rows, write, xeforge
from tests.support import load_source
from xeforge.report.table import COLUMNS

CONTRACT = (
    "kernel,device,status,evidence,original_ms,ported_ms,eager_ms,compile_ms,speedup,speedup_vs_eager,"
    "speedup_vs_compile,estimated_speedup,max_error,stages,uses_library,model_calls,cost_usd,seconds,note"
)
OPTIONS = ("--device", "arc-b70", "--stages", "fusion,xpu_specific", "--jobs", "1")


@pytest.fixture(scope="module")
def ported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("port")
    inputs, out = folder / "my kernels", folder / "out"
    write(inputs / "a" / "steps.py", TWO_STEPS)
    (inputs / "ядра").mkdir()
    (inputs / "ядра" / "steps.py").write_bytes(TWO_STEPS.replace("\n", "\r\n").encode("utf-16"))
    write(inputs / "mlp.py", PYTORCH_ONLY)
    write(inputs / "=broken.py", "def forward(:\n")
    write(inputs / "crashes.py", PORTABLE.replace("x = x.contiguous()", "import os; os.abort()"))
    write(inputs / "constant.py", PORTABLE.replace("x * 3.0", "x * 0.0"))
    write(inputs / "half_done.py", PORTABLE.replace("out, x.numel(), BLOCK", "out, x.numel() // 2, BLOCK"))
    before = {path: path.read_bytes() for path in inputs.rglob("*") if path.is_file()}
    result = xeforge("port", inputs, "--out", out, *OPTIONS)
    assert {path: path.read_bytes() for path in inputs.rglob("*") if path.is_file()} == before
    return inputs, out, result


def test_the_csv_has_the_contracts_columns_and_a_row_for_each_input(ported):
    _, out, result = ported
    assert result.returncode == 1, result.stderr
    assert ",".join(COLUMNS).startswith(CONTRACT)
    assert {name: row["status"] for name, row in rows(out).items()} == {
        "a/steps": "ported",
        "ядра/steps": "ported",
        "mlp": "ported",
        "'=broken": "failed",
        "crashes": "failed",
        "constant": "unchanged",
        "half_done": "failed",
    }


def test_nothing_is_shown_as_measured_without_the_card(ported):
    row = rows(ported[1])["a/steps"]
    assert (row["evidence"], row["compile_check"]) == ("estimated", "not run")
    assert {row[name] for name in row if name.endswith("_ms") or name.startswith("speedup")} == {""}
    assert float(row["estimated_speedup"]) == pytest.approx(2, rel=0.05)
    assert row["stages"].split(";")[:2] == ["portability", "fusion"]


def test_each_failure_names_its_cause_and_earns_nothing(ported):
    found = rows(ported[1])
    assert "=broken.py:1" in found["'=broken"]["note"]
    assert "died" in found["crashes"]["note"]
    assert "never written" in found["half_done"]["note"]
    assert "does not depend on its input" in found["constant"]["note"]
    assert found["constant"]["estimated_speedup"] == ""
    assert not (ported[1] / "kernels" / "half_done.py").exists()


def test_a_file_saved_as_utf16_with_crlf_gives_the_same_result(ported):
    kernels = ported[1] / "kernels"
    assert (kernels / "a" / "steps.py").read_bytes() == (kernels / "ядра" / "steps.py").read_bytes()


def test_the_result_is_a_plain_file_that_runs_on_the_cpu(ported):
    source = (ported[1] / "kernels" / "a" / "steps.py").read_text()
    x = torch.randn(5, 777)
    torch.testing.assert_close(load_source(source).Model()(x), torch.relu(3 * x))
    assert source.count("@triton.jit") == 1
    assert "import xeforge" not in source


def test_a_pytorch_only_file_gets_triton_and_keeps_its_library_gemm(ported):
    source = (ported[1] / "kernels" / "mlp.py").read_text()
    ours, theirs = load_source(source).Model(9, 20, -2.0), load_source(PYTORCH_ONLY).Model(9, 20, -2.0)
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(7, 9)
    with torch.no_grad():
        torch.testing.assert_close(ours.eval()(x), theirs(x))
    assert "@triton.jit" in source
    assert rows(ported[1])["mlp"]["uses_library"] == "true"


def test_the_record_reports_each_selected_stage(ported):
    record = json.loads((ported[1] / "records" / "a" / "steps.json").read_text())
    summaries = {stage["name"]: stage["summary"] for stage in record["outcome"]["stages"]}
    assert list(summaries) == ["fusion", "xpu_tuning"]
    assert "launch" in summaries["fusion"]
    assert record["version"] == 1


def test_a_second_run_redoes_only_what_changed(ported, tmp_path):
    inputs, out = (shutil.copytree(folder, tmp_path / folder.name) for folder in ported[:2])
    (inputs / "crashes.py").unlink()
    write(inputs / "constant.py", PORTABLE.replace("x * 3.0", "x * 0.0 + 1.0"))
    result = xeforge("port", inputs, "--out", out, *OPTIONS)
    resumed = {line.split()[1] for line in result.stdout.splitlines() if "(resumed)" in line}
    assert resumed == {"a/steps:", "ядра/steps:", "mlp:", "half_done:"}
    assert rows(out)["mlp"] == rows(ported[1])["mlp"]
    assert "+ 1.0" in (out / "kernels" / "constant.py").read_text()
