version: 1
name: arc-b60
title: Intel Arc Pro B60
vendor: xpu
family: xe2
product: "B60"
pci_ids: [0xE211]
ocloc_name: bmg-g21
cores: 20
l2_bytes: 18 MiB
memory_bytes: 24 GiB
bandwidth: 456 GB
tflops:
  float16: 98.3  # derived: 2048 a clock a core at 2.4 GHz
  bfloat16: 98.3
  float32: 49.2  # derived: tf32 at half of fp16
  float8: 98.3  # widened to fp16
  int8: 196.6  # derived: twice fp16
  vector: 12.28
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
  https://github.com/intel/torch-xpu-ops/issues/5193
