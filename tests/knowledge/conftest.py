import pytest

from xeforge.knowledge import load_knowledge


@pytest.fixture(scope="session")
def knowledge():
    return load_knowledge()
