import functools

import torch
import triton
import triton.language as tl


def input_guard(function):
    """Makes tensors contiguous, and their device current."""

    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        args = [arg.contiguous() if isinstance(arg, torch.Tensor) else arg for arg in args]
        with torch.cuda.device(args[0].device.index):
            return function(*args, **kwargs)

    return wrapper


@functools.cache
def has_large_shared_memory(index=0):
    return torch.cuda.get_device_properties(index).major >= 8


@triton.jit
def safe_exp(x):
    return tl.exp(tl.where(x <= 0, x, float("-inf")))
