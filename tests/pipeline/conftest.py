import contextlib

import pytest

from xeforge.pipeline.run import open_run
from xeforge.pipeline.settings import Settings


@pytest.fixture(scope="session")
def run():
    with open_run(Settings(device="arc-b70")) as opened:
        yield opened


@pytest.fixture(scope="session")
def lab(run):
    with contextlib.closing(run.lab()) as opened:
        opened.start()
        yield opened
