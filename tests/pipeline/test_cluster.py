"""--ray, on a real cluster that listens on loopback alone."""

import os
import secrets
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pipeline import samples
from tests.support import ROOT
from xeforge import UsageError
from xeforge.runtime.cluster import open_cluster

LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture
def cluster(tmp_path_factory):
    """Its address, and the folder in which its workers keep their scratch."""
    home, port = tmp_path_factory.mktemp("node"), free_port()
    # Without this file Ray asks the clouds' metadata servers where it is, even with usage reporting off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables = {"HOME": str(home), "TMPDIR": str(home), "RAY_TMPDIR": "/tmp", "PYTHONPATH": paths}
    options = "--head --block --num-cpus=2 --num-gpus=0 --disable-usage-stats --include-dashboard=false"
    command = [Path(sys.executable).with_name("ray"), "start", *options.split(), f"--port={port}"]
    head = subprocess.Popen(
        [*command, "--node-ip-address=127.0.0.1", "--object-store-memory=100000000"],
        env=os.environ | LOOPBACK | variables | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        assert any("Ray runtime started" in line for line in head.stdout)
        yield f"127.0.0.1:{port}", home
    finally:
        head.terminate()
        head.communicate(timeout=120)


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


@pytest.mark.system
def test_every_kernel_is_ported_once_though_a_worker_is_killed(cluster, tmp_path):
    address, home = cluster
    names = ["a", "b", "c"]
    for name in names:
        samples.write(tmp_path / "in" / f"{name}.py", samples.TWO_STEPS)
    arguments = ["port", tmp_path / "in", "--out", tmp_path / "out", "--stages", "fusion", "--ray", address]
    port = samples.start(*arguments, **LOOPBACK)

    def judges_at_work():
        return [folder for folder in home.glob("xeforge-run-*/job0-judge") if any(folder.glob("modules/*"))]

    samples.wait_until(lambda: judges_at_work() or port.poll() is not None)
    assert port.poll() is None, port.communicate()
    os.kill(parent_of(samples.processes_under(judges_at_work()[0])[0]), signal.SIGKILL)
    output, errors = port.communicate(timeout=600)

    assert port.returncode == 0, output + errors
    lines = (tmp_path / "out" / "speedups.csv").read_text().splitlines()[1:]
    assert [line.split(",")[:3] for line in lines] == [[name, "arc-b70", "ported"] for name in names]
    assert all("fusion" in row["stages"] for row in samples.rows(tmp_path / "out").values())
    samples.wait_until(lambda: not samples.processes_under(home / "xeforge-run-"))


@pytest.mark.parametrize("address", ["127.0.0.1:{port}", "ray://127.0.0.1:{port}", "127.0.0.1", "[::1"])
def test_an_address_with_no_cluster_is_a_wrong_call(address):
    with pytest.raises(UsageError, match="HOST:6379"), open_cluster(address.format(port=free_port())):
        pass
