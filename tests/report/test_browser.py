"""The page in headless Chromium."""

import functools
import http.server
import json
import os
import shutil
import subprocess
import threading

import pytest

from tests.report.samples import failure, outcome, run_folder
from tests.report.test_reports import Page

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
)
# It uses the report from a page around it, so the report is tested as it was written.
READER = """<link rel="icon" href="data:,"><iframe src="report.html" width="1200"></iframe><pre></pre><script>
onload = async () => {
  const view = frames[0], page = view.document, seen = {};
  const names = () => [...page.querySelectorAll("#table tbody tr:not([hidden]) a")].map((a) => a.textContent);
  const press = (text) => [...page.querySelectorAll("th button")].find((b) => b.textContent == text).click();
  const look = (name) => view.getComputedStyle(page.querySelector(name));
  press("Speedup"); seen.fastest = names();
  press("Speedup"); seen.slowest = names();
  press("Kernel"); seen.named = names();
  page.querySelector("#filter").value = "FAIL";
  page.querySelector("#filter").dispatchEvent(new Event("input")); seen.filtered = names();
  const moved = new Promise((done) => view.addEventListener("hashchange", done));
  page.querySelector("#table a").click();
  await moved;
  seen.opened = [...page.querySelectorAll(".kernel[open] > summary b")].map((b) => b.textContent);
  seen.looks = [look(".ratio.measured"), look(".ratio.estimated")].map((s) => [s.color, s.fontStyle]);
  seen.spills = page.documentElement.scrollWidth > view.innerWidth;
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""


@pytest.mark.system
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_page_sorts_filters_and_opens_and_requests_nothing(tmp_path):
    words = '<img src="picture.png">' * 20
    outcomes = [outcome("k2", 10.0, words=words), outcome("k10", 9.0), outcome("k1", 50.0, "estimated")]
    folder = run_folder(tmp_path / "out", [*outcomes, failure("k3", words)])
    (folder / "reader.html").write_text(READER)
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/reader.html"
        line = [CHROMIUM, *FLAGS, f"--user-data-dir={tmp_path / 'profile'}", "--virtual-time-budget=5000"]
        shown = subprocess.run([*line, "--dump-dom", url], capture_output=True, text=True, timeout=300)
        server.shutdown()

    seen = json.loads(Page(shown.stdout).text)
    assert (seen["fastest"], seen["slowest"]) == (["k2", "k10", "k1", "k3"], ["k10", "k2", "k1", "k3"])
    assert (seen["named"], seen["filtered"], seen["opened"]) == (["k1", "k2", "k3", "k10"], ["k3"], ["k1"])
    assert all(measured != estimated for measured, estimated in zip(*seen["looks"], strict=True))
    assert not seen["spills"]
    assert requests == ["/reader.html", "/report.html"]
