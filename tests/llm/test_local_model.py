"""A whole run with a real model that is too small to write kernels."""

import os
import socket
import subprocess
import time

import pytest

import xeforge
from tests.llm.support import SOURCE

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"

pytestmark = [
    pytest.mark.local_model,
    pytest.mark.skipif(os.environ.get("XEFORGE_LOCAL_MODEL") != "1", reason="set XEFORGE_LOCAL_MODEL=1"),
]


@pytest.fixture
def api_base(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    program = os.environ.get("XEFORGE_TRANSFORMERS", "transformers")
    options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    log = tmp_path / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen([program, "serve", NAME, *options], stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 600
        while not _listening(port):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()
    assert 'POST /v1/chat/completions HTTP/1.1" 200' in log.read_text()


def _listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_a_run_survives_a_model_that_cannot_write_kernels(api_base, tmp_path, monkeypatch):
    monkeypatch.setenv("XEFORGE_MAX_TOKENS", "100")
    path = tmp_path / "double.py"
    path.write_text(f"{SOURCE}\n\ndef get_inputs():\n    return [torch.rand(37, 50)]\n")
    result = xeforge.refine(
        path, device="arc-b70", model=f"openai/{NAME}", api_base=api_base, stages=["dtype"]
    )
    assert result.status in ("ported", "unchanged")
    assert result.model_calls >= 1
