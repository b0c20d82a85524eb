version: 1
name: max-1550
title: Intel Data Center GPU Max 1550 (one stack)
vendor: xpu
family: xe-hpc
product: "1550"
pci_ids: [0x0BD5, 0x0BD6]
ocloc_name: pvc
cores: 64  # a card appears as two such devices
l2_bytes: 192 MiB  # as the driver reports it
memory_bytes: 64 GiB
bandwidth: 1638.4 GB  # derived: half of the card's
tflops:
  float16: 419.43
  bfloat16: 419.43
  float32: 210  # derived: tf32 at half of fp16
  float8: 419.43  # widened to fp16
  int8: 838.9  # derived: twice fp16
  vector: 26.2  # derived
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
  intel/intel-xpu-backend-for-triton, benchmarks/gpu_info.json;
  intel/compute-runtime, shared/source/dll/devices/devices_base.inl and hw_info_pvc.cpp (ids, limits);
  https://github.com/intel/torch-xpu-ops/issues/3888
