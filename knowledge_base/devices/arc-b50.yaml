version: 1
name: arc-b50
title: Intel Arc Pro B50
vendor: xpu
family: xe2
product: "B50"
pci_ids: [0xE212]
ocloc_name: bmg-g21
cores: 16
l2_bytes: 18 MiB  # unconfirmed: no figure was found, so this is the whole die's, an upper bound
memory_bytes: 16 GiB
bandwidth: 224 GB
tflops:
  float16: 85.2  # derived: 2048 a clock a core at 2.6 GHz
  bfloat16: 85.2
  float32: 42.6  # derived: tf32 at half of fp16
  float8: 85.2  # widened to fp16
  int8: 170.4  # derived: twice fp16
  vector: 10.65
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
  intel/compute-runtime, shared/source/dll/devices/devices_base.inl and hw_info_bmg.cpp (ids, limits)
