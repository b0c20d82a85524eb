"""Ports and optimises Triton kernels for Intel GPUs.

The public interface is what this module exports, and the `xeforge` command. Everything else may change.
"""

from xeforge.api import Result, refine
from xeforge.errors import InputError, UsageError, XeforgeError

__all__ = ["InputError", "Result", "UsageError", "XeforgeError", "refine"]
