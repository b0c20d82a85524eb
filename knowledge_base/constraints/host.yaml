# The Python around the kernels. Only lint reads these; each text follows a sentence about one place.
version: 1
constraints:
  - id: invalid-python
    text: Nothing else in the file was checked.
    mend: Make it a readable file of valid Python.
    lint: error
    source: derived

  - id: vendor-device
    text: PyTorch raises an error where that vendor's GPU is absent.
    mend: Use an input's device, or torch.accelerator.current_accelerator().
    lint: error
    source: pytorch/pytorch, torch/accelerator/__init__.py

  - id: vendor-guard
    text: The kernel is then refused or skipped on a GPU that could run it.
    mend: Accept any GPU, or give each vendor a branch.
    lint: error
    source: pytorch/pytorch, torch/xpu/__init__.py

  - id: vendor-call
    text: On another vendor's GPU it raises an error or does nothing.
    mend: Call the module of the device in use. Keep device guards, or the launch goes to the wrong card.
    lint: error
    source: pytorch/pytorch, torch/xpu/__init__.py; https://github.com/bitsandbytes-foundation/bitsandbytes/pull/1691

  - id: vendor-property
    text: Other vendors' GPUs have their properties under other names, or lack them.
    mend: >-
      Choose by the device's type. On XPU the cores are gpu_subslice_count, the L2 is last_level_cache_size
      and shared memory is local_mem_size.
    lint: error
    source: pytorch/pytorch, torch/xpu/__init__.py

  - id: capability-check
    text: Intel GPUs have none, and the query of the same name gives a dictionary.
    mend: Ask on NVIDIA's GPUs alone, and take the path for capability 8.0 elsewhere.
    lint: error
    source: pytorch/pytorch, torch/xpu/__init__.py

  - id: vendor-autocast
    text: Elsewhere the inputs silently keep another type.
    mend: Use torch.amp, and give it the type of the device in use.
    lint: error
    source: https://github.com/unslothai/unsloth/pull/2620

  - id: visible-devices
    devices: {vendor: xpu}
    text: Intel's driver ignores it.
    mend: Set ZE_AFFINITY_MASK as well.
    lint: warning
    source: https://github.com/intel/intel-xpu-backend-for-triton/issues/6659

  - id: no-fork-after-start
    devices: {vendor: xpu}
    text: A process that is forked after XPU has started cannot use it.
    mend: Use the start method "spawn".
    lint: warning
    source: pytorch/pytorch, torch/xpu/__init__.py

  - id: no-ipex
    text: intel_extension_for_pytorch ended with PyTorch 2.8, and PyTorch has provided torch.xpu since 2.5.
    mend: Remove the import, and use torch.xpu and torch.compile.
    lint: error
    source: pytorch/pytorch, torch/xpu/__init__.py
