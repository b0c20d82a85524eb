"""Compiles what a file's `run()` launches, for an H100 and without one. A script, since tests interpret.

Standard input: a JSON list of [source, whether block pointers are emulated].
Standard output: for each, the Triton IR of its launches. With `--whole`, they are built to machine code.
"""

import contextlib
import json
import os
import subprocess
import sys
from unittest import mock

from tests.support import ROOT, load_source


def compiled(jobs, *flags):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.rewrites.compiling", *flags]
    done = subprocess.run(
        command, input=json.dumps(jobs), env=environment, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _main():
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.backends.nvidia.compiler import CUDABackend
    from triton.runtime.jit import JITFunction

    from xeforge.runtime.inside.block_pointers import emulation

    driver = mock.Mock()
    driver.get_current_target.return_value = GPUTarget("cuda", 90, 32)
    driver.get_current_device.return_value = 0
    triton.runtime.driver.set_active(driver)
    run, add_stages, texts = JITFunction.run, CUDABackend.add_stages, []

    def only_compile(kernel, *args, grid, warmup, **kwargs):
        with contextlib.suppress(StopIteration):
            run(kernel, *args, grid=grid, warmup=True, **kwargs)

    def note_ir(backend, stages, *rest):
        add_stages(backend, stages, *rest)
        lower = stages["ttgir"]

        def noted(module, metadata):
            texts[-1].append(str(module))
            if "--whole" not in sys.argv:
                raise StopIteration
            return lower(module, metadata)

        stages["ttgir"] = noted

    JITFunction.run, CUDABackend.add_stages = only_compile, note_ir
    os.environ["TRITON_ALWAYS_COMPILE"] = "1"
    for source, emulated in json.load(sys.stdin):
        texts.append([])
        with emulation() if emulated else contextlib.nullcontext():
            load_source(source).run()
    print(json.dumps(texts))


if __name__ == "__main__":
    _main()
