import json

from tests.pipeline.samples import TWO_STEPS, write, xeforge


def check(tmp_path, candidate):
    files = write(tmp_path / "k.py", TWO_STEPS), write(tmp_path / "new.py", candidate)
    result = xeforge("check", *files, "--no-speed", "--json")
    return result.returncode, json.loads(result.stdout)


def test_a_right_candidate_is_accepted(tmp_path):
    status, verdict = check(tmp_path, "print('noise')\n" + TWO_STEPS.replace("x * 3.0", "x + x + x"))
    assert (status, verdict["accepted"], "check" in verdict) == (0, True, False)


def test_a_wrong_candidate_is_rejected_with_its_check_and_reason(tmp_path):
    status, verdict = check(tmp_path, TWO_STEPS.replace("tl.maximum(x, 0.0)", "x"))
    assert (status, verdict["accepted"], verdict["check"]) == (1, False, "numerics")
    assert "output[" in verdict["reason"]


def test_doctor_runs_a_kernel():
    result = xeforge("doctor")
    assert (result.returncode, "runs rightly" in result.stdout) == (0, True), result.stdout + result.stderr
