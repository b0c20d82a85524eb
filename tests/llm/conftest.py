import os

import pytest


@pytest.fixture(autouse=True)
def no_model_in_environment(monkeypatch):
    """Keeps a developer's own model and keys out of these tests."""
    for name in list(os.environ):
        if name.startswith(("XEFORGE_API", "XEFORGE_M", "OPENAI_")):
            monkeypatch.delenv(name)
