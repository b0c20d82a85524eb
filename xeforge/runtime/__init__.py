"""Runs code in worker processes. Only the `inside` package imports torch or Triton."""
