version: 1
name: arc-b70
title: Intel Arc Pro B70
vendor: xpu
family: xe2
product: "B70"
pci_ids: [0xE223]
ocloc_name: bmg-g31
cores: 32
l2_bytes: 24 MiB  # unconfirmed: from a single driver report
memory_bytes: 32 GiB
bandwidth: 608 GB
tflops:
  float16: 183.5  # derived: 2048 a clock a core at 2.8 GHz
  bfloat16: 183.5
  float32: 92  # derived: tf32 at half of fp16
  float8: 183.5  # widened to fp16
  int8: 367  # derived: twice fp16
  vector: 22.94
has_fp64: true
has_block_io: true
has_matrix_units: true
shared_bytes: 128 KiB
max_warps: 64
max_work_items: 1024
min_dot_n: 16
warp_register_bytes: 16 KiB
core_register_bytes: 512 KiB  # derived
source: >-
  zolotukhin/zinc, docs/INTEL_GPU_REFERENCE.md (cores, memory, bandwidth, fp32);
  intel/compute-runtime, shared/source/dll/devices/devices_base.inl and hw_info_bmg.cpp (ids, limits);
  https://github.com/intel/torch-xpu-ops/issues/4201
