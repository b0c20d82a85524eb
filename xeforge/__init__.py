"""Ports and optimises Triton kernels for Intel GPUs."""
