"""Compile a result's kernels for an H100 without one. Run as a script, since tests interpret kernels.

Standard input: a JSON list of [source, constructor arguments, input shapes, dtype].
Standard output: for each, a list of [kernel, shared bytes, whether its folds are sound].
"""

import itertools
import json
import re
import sys
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from tests.support import load_source


def folds_are_sound(ttgir):
    """Triton 3.6 takes the lanes and warps of each dimension to be neighbours, or else folds wrongly."""
    for name in set(re.findall(r"\}\) : \(tensor<\w+, (#linear\d*)>", ttgir)):
        for bases in re.search(rf"{name} = .*lane = (.*), warp = (.*), block", ttgir).groups():
            dims = [basis.index(max(basis)) for basis in json.loads(bases) if any(basis)]
            if len(list(itertools.groupby(dims))) > len(set(dims)):
                return False
    return True


def compile_launches(source, init_args, shapes, dtype):
    built, run = [], JITFunction.run

    def only_compile(kernel, *args, grid, warmup, **kwargs):
        binary = run(kernel, *args, grid=grid, warmup=True, **kwargs)
        built.append([binary.name, binary.metadata.shared, folds_are_sound(binary.asm["ttgir"])])

    with mock.patch("torch.cuda.is_available", return_value=True):
        module = load_source(source.replace('in ("xpu", "cuda")', '== "meta"'))
    with torch.device("meta"), torch.no_grad(), mock.patch.object(JITFunction, "run", only_compile):
        model = module.Model(*init_args).to(dtype).eval()
        model._original_forward = None
        model(*(torch.empty(shape, dtype=dtype) for shape in shapes))
    return built


if __name__ == "__main__":
    driver = mock.Mock()
    driver.get_current_target.return_value = GPUTarget("cuda", 90, 32)
    driver.get_current_device.return_value = 0
    triton.runtime.driver.set_active(driver)
    jobs = json.load(sys.stdin)
    print(json.dumps([compile_launches(*job[:3], getattr(torch, job[3])) for job in jobs]))
