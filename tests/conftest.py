import os

import pytest
import torch

HAS_GPU = torch.cuda.is_available() or torch.xpu.is_available()

# Kernels that tests load into their own process run on Triton's interpreter.
os.environ["TRITON_INTERPRET"] = "1"
# Intel's compiler takes seconds a kernel, so only the tests that ask for it get it.
os.environ["XEFORGE_INTEL_TOOLS"] = "none"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a GPU")
